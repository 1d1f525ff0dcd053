"""Finding the open incidents whose alerts began close to a new one, on something that they share.

Every alert passes through these loops once for each of its things, so they are written for speed.
"""

from collections.abc import Callable, Iterable
from operator import attrgetter

from knockon.scoring.incidents.grouping.closeness import LEAST_CLOSENESS, PEAK, REACH_S, lag_density
from knockon.scoring.incidents.grouping.estates import separate_from
from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.groups import NO_ESTATES, Group, Member, Presence, Thing
from knockon.scoring.incidents.rates import Company, Level

_MOST_RECENT = 32  # incidents on one thing
_LEAST_STRENGTH_S = LEAST_CLOSENESS / PEAK  # a thing that is busier than this joins nothing
_LEAST_WIDE_STRENGTH_S = 3 * _LEAST_STRENGTH_S
_MOST_COUNTED = 2.5  # alerts of one burst; or a few storms would make a common kind look sociable
_CHANCE_MEETING = 0.05  # two alerts meet if they are closer than this share of the thing's usual gap

_factor: Callable[[Company], float] = attrgetter("factor")


def find_close(
    new: Member, pairs: dict[Group, Pair], companies: dict[tuple[Level, str], Company] | None
) -> list[Thing]:
    """Count the alert on each of its things, and pair it with the incidents there.

    With `companies`, it also counts whom the alert's kind meets. That does not depend on how alerts were
    grouped, so a past mistake does not feed itself.

    Returns the things that are quiet enough for its presence on them to say something.
    """
    onset, kind, telling = new.onset, new.event.event, []
    # A host whose clock is fast must not stop the counting for the others.
    time = new.event.time if new.event.time < new.group.opened_at else new.group.opened_at
    for thing, company in zip(new.things, new.company):  # noqa: B905
        prior = thing.prior
        surge = thing.count(time, prior.least_surge)
        quiet_s = thing.quiet_s
        strength_s = quiet_s + quiet_s * surge
        strength_s = prior.share * (strength_s if strength_s < prior.quiet_s else prior.quiet_s)
        if strength_s < (_LEAST_WIDE_STRENGTH_S if prior.is_wide else _LEAST_STRENGTH_S):
            continue
        telling.append(thing)
        if thing.burst <= _MOST_COUNTED and companies is not None:
            near_s = quiet_s * _CHANCE_MEETING if quiet_s * _CHANCE_MEETING < REACH_S else REACH_S
            met = -near_s <= onset - thing.last_onset <= near_s
            if met and (theirs := companies.get((thing.level, thing.last_kind))):
                theirs.met += 1.0
            company.count(time, met, near_s / quiet_s)
            thing.last_onset, thing.last_kind = onset, kind
        # The items of a mined storm go together only while it is under way.
        if thing.recent and (
            surge
            or prior.is_wide
            or (strength_s * company.factor >= _LEAST_STRENGTH_S and thing.level != "storm")
        ):
            _pair_on(thing, strength_s, surge > 0.0, company.factor, new, pairs)
    return telling


def note_presence(new: Member, things: Iterable[Thing]) -> None:
    """Its incident's spans on each thing become one, as far as they are in its estate and within reach."""
    group, estates, onset = new.group, new.location.estates, new.onset
    has_others = len(group.members) > 1
    for thing in things:
        recent, own = thing.recent, None
        for each in recent if has_others else ():
            if each.member.group is not group or each.estates is not estates:
                continue
            if not each.first - REACH_S <= onset <= each.last + REACH_S:
                continue
            if own is None:
                own, each.member = each, new
                if onset > each.last:
                    each.last = onset
                elif onset < each.first:
                    each.first = onset
            else:  # It is left from a merge.
                own.first, own.last = min(own.first, each.first), max(own.last, each.last)
                thing.recent = [other for other in thing.recent if other is not each]
        if own is None:
            recent.append(Presence(onset, onset, new, estates))
            while recent[0].member.group.incident.resolved_at is not None or len(recent) > _MOST_RECENT:
                del recent[0]


def _pair_on(
    thing: Thing, strength_s: float, surging: bool, company: float, new: Member, pairs: dict[Group, Pair]
) -> None:
    onset, is_wide = new.onset, thing.prior.is_wide
    apart = separate_from(NO_ESTATES if thing.prior.is_mined else new.location.estates)
    least = 1.0 if surging else 0.0  # It then no longer matters that such alerts usually come alone.
    for each in thing.recent:
        lag_s = onset - each.last if onset > each.last else each.first - onset if onset < each.first else 0.0
        if lag_s > REACH_S or apart[each.estates]:
            continue
        old = each.member
        pair = pairs.get(group := old.group)
        if group.incident.resolved_at is not None or (
            pair and is_wide and pair.closeness >= strength_s * PEAK
        ):
            continue
        close = strength_s * lag_density(lag_s)
        to_beat = pair.closeness * pair.company if pair else LEAST_CLOSENESS
        both = _company(new, thing) if is_wide else company
        if both > least and close * both >= to_beat:  # The other alert's company can only lower it.
            both = min(both, _company(old, thing))
        if both < least:
            both = least
        if close * both >= to_beat:
            pairs[group] = Pair(new, old, close, thing, is_wide, both)


def _company(member: Member, thing: Thing) -> float:
    if thing.prior.is_wide:  # Too much happens there to tell, so company anywhere counts.
        return max(map(_factor, member.company))
    return member.company[member.things.index(thing)].factor if thing in member.things else 1.0
