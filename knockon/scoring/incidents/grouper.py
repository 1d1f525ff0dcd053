"""Putting each new alert with the incidents that likely share its fault."""

from collections.abc import Iterable, Sequence
from operator import attrgetter, itemgetter

from knockon.core.alerts import Evidence
from knockon.scoring.incidents.grouping import (
    closeness,
    company,
    estates,
    lull,
    repeats,
    rules,
    same_kind,
    size,
)
from knockon.scoring.incidents.grouping.closeness import LEAST_CLOSENESS, PEAK, REACH_S, lag_density
from knockon.scoring.incidents.grouping.corrections import Corrections
from knockon.scoring.incidents.grouping.hidden_pages import HiddenPages
from knockon.scoring.incidents.grouping.pair import GroupingEvidence, Pair
from knockon.scoring.incidents.grouping.seen_together import SeenTogether
from knockon.scoring.incidents.grouping.separate_systems import SeparateSystems
from knockon.scoring.incidents.groups import Group, Member, Presence, Thing
from knockon.scoring.incidents.lifecycle import Incidents
from knockon.scoring.predictions.links import RuleLink

MOST_EXPLAINED = 200
"""Past this many events, an incident keeps no sentences on why each joined."""

_MOST_RECENT = 32  # incidents on one thing
_LEAST_STRENGTH_S = LEAST_CLOSENESS / PEAK  # a thing that is busier than this joins nothing


class Grouper:
    def __init__(self, incidents: Incidents) -> None:
        self.corrections, self.seen_together, self.hidden_pages = Corrections(), SeenTogether(), HiddenPages()
        self.explains = True  # whether to keep sentences
        self._incidents = incidents
        self._evidence: Sequence[GroupingEvidence] = (
            closeness,
            company,
            size,
            same_kind,
            lull,
            rules,
            repeats,
            estates,
            SeparateSystems(incidents.profiles.systems),
            self.hidden_pages,
            self.seen_together,
            self.corrections,
        )
        self._scorers = [each.log_odds for each in self._evidence]

    def assign(self, new: Member, links: Sequence[RuleLink], now: float) -> None:
        """Merge a new alert's own incident with each for which the evidence adds up, the likeliest first."""
        pairs: dict[Group, Pair] = {}
        telling = self._find_close(new, pairs)
        if self.corrections.together:
            self._find_corrected(new, pairs)
        if (repeat := self._find_repeat(new, pairs)) and repeat.old.group.incident.flapping:
            # What flaps is always near something, and would chain one fault to the next.
            pairs, telling = {repeat.old.group: repeat}, []
        if links:
            links = self._best(new, links)
            self._find_linked(new, links, pairs)
        for pair in (
            sorted(pairs.values(), key=self._log_odds, reverse=True) if len(pairs) > 1 else pairs.values()
        ):
            if self._incidents.can_merge(new.group, pair.old.group):
                if (odds := self._log_odds(pair)) > 0:
                    self._join(pair, now)
                elif odds > company.log_odds(
                    pair
                ):  # Or else an alert that was once left alone always would be.
                    new.group.accompanied = pair.old.group.accompanied = True
        for pair in pairs.values():
            self.seen_together.learn(pair)
        for link in links:
            self._incidents.note_link(link)
        for thing in telling:
            _note_presence(thing, new)

    def _log_odds(self, pair: Pair) -> float:
        return sum([score(pair) for score in self._scorers])

    def _join(self, pair: Pair, now: float) -> None:
        one, other = pair.new.group, pair.old.group
        why: tuple[str, ...] = ()
        if self.explains and len(one.members) + len(other.members) <= MOST_EXPLAINED:
            scored = sorted(((each.log_odds(pair), each) for each in self._evidence), key=itemgetter(0))
            why = tuple(
                each.sentence(pair) for odds, each in reversed(scored) if odds > 0.5 or each is scored[-1][1]
            )
        incident = self._incidents.merge(one, other, now).incident
        if why and pair.link is None:
            incident.evidence = incident.evidence or []
            incident.evidence.append(Evidence(pair.new.event, why=why))

    def _find_close(self, new: Member, pairs: dict[Group, Pair]) -> list[Thing]:
        """Pair it with each incident on one of its things. Returns those that are quiet enough to tell."""
        time, telling = new.event.time, []
        for thing in new.profile.things:
            if (strength_s := thing.rate.count(time)) >= _LEAST_STRENGTH_S:
                telling.append(thing)
                if thing.recent:
                    _pair_on(thing, strength_s, new, pairs)
        return telling

    def _find_corrected(self, new: Member, pairs: dict[Group, Pair]) -> None:
        for name in self.corrections.partners(new):
            thing = self._incidents.profiles.things.get(("place", name))
            for each in thing.recent if thing else ():
                old = each.member
                if old.group.incident.resolved_at is None and abs(old.onset - new.onset) <= REACH_S:
                    pairs.setdefault(old.group, Pair(new, old, 0.0)).old = old

    def _find_repeat(self, new: Member, pairs: dict[Group, Pair]) -> Pair | None:
        latest = self._incidents.latest
        old = latest.get(new.profile.fingerprint)
        if old is None or new.onset >= old.onset:
            latest[new.profile.fingerprint] = new
        if old and repeats.is_repeat(new, old) and self._incidents.take_repeat(old, new):
            pair = pairs.setdefault(old.group, Pair(new, old, 0.0))
            pair.old, pair.repeat = old, True
            return pair
        return None

    def _best(self, new: Member, links: Iterable[RuleLink]) -> list[RuleLink]:
        """Each effect has one cause: the one that explains it best, or that explained it first."""
        best: dict[Member, RuleLink] = {}
        for link in sorted(links, key=attrgetter("log_odds")):
            effect = new if link.effect is new.event else self._incidents.find(link.effect)
            if effect and not effect.explained:
                best[effect] = link
        return list(best.values())

    def _find_linked(self, new: Member, links: Iterable[RuleLink], pairs: dict[Group, Pair]) -> None:
        for link in links:
            for event in link.causes if link.effect is new.event else (link.effect, *link.causes):
                old = self._incidents.find(event)
                if old and old is not new and old.group.incident.resolved_at is None:
                    pair = pairs.setdefault(old.group, Pair(new, old, 0.0))
                    if pair.link is None or link.log_odds > pair.link.log_odds:
                        pair.link = link


def _pair_on(thing: Thing, strength_s: float, new: Member, pairs: dict[Group, Pair]) -> None:
    onset, stale = new.onset, False
    for each in thing.recent:
        group = each.member.group
        if group.incident.resolved_at is not None:
            stale = True
            continue
        lag_s = onset - each.last if onset > each.last else each.first - onset if onset < each.first else 0.0
        if lag_s > REACH_S or (close := strength_s * lag_density(lag_s)) < LEAST_CLOSENESS:
            continue
        if (pair := pairs.get(group)) is None or close > pair.closeness:
            pairs[group] = Pair(new, each.member, close, thing)
    if stale:
        thing.recent = [each for each in thing.recent if each.member.group.incident.resolved_at is None]


def _note_presence(thing: Thing, new: Member) -> None:
    """Its incident's spans on the thing become one, as far as they are within reach of it."""
    first = last = new.onset
    group, recent = new.group, []
    for each in thing.recent:
        if each.member.group is group and each.first - REACH_S <= first and last <= each.last + REACH_S:
            first, last = each.first if each.first < first else first, each.last if each.last > last else last
        else:
            recent.append(each)
    recent.append(Presence(first, last, new))
    thing.recent = recent if len(recent) <= _MOST_RECENT else recent[1:]
