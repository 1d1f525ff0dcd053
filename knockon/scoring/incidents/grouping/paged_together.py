"""Critical alerts of these kinds usually begin together, or are well known to come without each other."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

from msgspec import Struct

from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.groups import Estates, Group, Member, Thing

K = TypeVar("K")

_NEAR_S = 240.0  # two onsets this close are a meeting
_NEAR_IF_HELD_S = 720.0  # or this close, for an alert that does not say how long it was held
_EPISODE_S = 600.0  # alerts of one kind, or meetings of two, closer than this count once
_SELDOM = 0.25  # of the rarer kind's episodes: fewer meetings than this count against
_PRIOR = 0.5  # meetings
_WEIGHT = 3.0
_MOST_LOG_ODDS = 4.0
_LEAST_USUAL = 2  # meetings
_CLEAR_LEAD_S = 45.0
_LEAST_LEAD = 0.25  # of the usual one
_STORM = 50  # alerts of one kind in a minute
_MOST_RECENT = 6  # kinds
_MOST_LOOKED_AT = 32  # of an incident's alerts
_MOST_COUNTS = 20_000


class Episodes(Struct, array_like=True, gc=False):
    count: int
    last: float
    first: float = 0.0  # of a kind: when its latest episode began
    lead_s: float = 0.0  # of a meeting: the sum, over episodes, of how far the first kind was ahead

    def before(self, onset: float) -> int:
        """Not counting the one that is under way."""
        return self.count - (onset - self.last <= _EPISODE_S)


class PagedTogether(Struct):
    """A kind counts apart in each estate. Meetings count however the alerts were grouped."""

    kinds: dict[str, Episodes] = {}
    meetings: dict[tuple[str, str], Episodes] = {}
    recent: dict[str, str] = {}  # the latest of `kinds`, each with its name alone

    def learn(self, new: Member, things: Mapping[str, Thing]) -> list[Member]:
        """Count a critical alert. Returns the alerts near it, found in `things`, that it usually has."""
        if new.kind.quiet_s < _NEAR_S:  # It meets everything by chance.
            return []
        own, onset, near_s, usual = _kind(new), new.onset, _near_s(new), []
        if new.kind.burst > _STORM and own in self.kinds and abs(onset - self.kinds[own].last) < 1.0:
            return []  # Another of its kind has just done all this.
        if len(self.kinds) + len(self.meetings) > _MOST_COUNTS:
            self.kinds, self.meetings, self.recent = {}, {}, {}
        _count(self.kinds, own, onset)
        self.recent.pop(own, None)
        for other, name in self.recent.items():
            if abs(onset - self.kinds[other].last) > near_s:
                continue
            both = _both(own, other)
            met = _count(self.meetings, both, onset, self._lead_s(both)).before(onset)
            thing = things.get(name)
            if met >= _LEAST_USUAL and thing and self._odds(own, new.kind, other, thing, new) > 0:
                near = [each.member for each in thing.recent if abs(onset - each.member.onset) <= near_s]
                usual += [old for old in near if _kind(old) == other]
        self.recent[own] = new.event.event
        if len(self.recent) > _MOST_RECENT:
            del self.recent[next(iter(self.recent))]
        return usual

    def log_odds(self, pair: Pair) -> float:
        """The two incidents count by their most closely related kinds."""
        if not (pair.usual or (pair.both_page and pair.only_timing)) or pair.link:
            return 0.0
        theirs, new = _kinds(pair.old.group).items(), pair.new
        odds = [self._odds(*one, *other, new) for one in _kinds(new.group).items() for other in theirs]
        return max(odds, default=0.0)

    def sentence(self, pair: Pair) -> str:
        how_often = "often" if self.log_odds(pair) > 0 else "seldom"
        return f"Critical alerts of these kinds {how_often} begin together."

    def _odds(self, one: str, its: Thing, other: str, theirs: Thing, new: Member) -> float:
        if one == other or one not in self.kinds or other not in self.kinds:
            return 0.0
        onset = new.onset
        known = self.meetings.get(both := _both(one, other))
        met = known.before(onset) if known else 0
        episodes = max(min(self.kinds[one].before(onset), self.kinds[other].before(onset)), met)
        by_chance = -math.expm1(-2 * _near_s(new) / min(its.quiet_s, theirs.quiet_s))
        odds = _WEIGHT * math.log((met + _PRIOR) / ((_SELDOM + by_chance) * episodes + _PRIOR))
        usual_s = known.lead_s / known.count if known else 0.0
        if abs(usual_s) > _CLEAR_LEAD_S and self._lead_s(both) / usual_s < _LEAST_LEAD:
            odds = min(odds, 0.0)  # One is usually well ahead, and this time it is not.
        return min(max(odds, -_MOST_LOG_ODDS), _MOST_LOG_ODDS)

    def _lead_s(self, both: tuple[str, str]) -> float:
        return self.kinds[both[1]].first - self.kinds[both[0]].first


def _count(counts: dict[K, Episodes], key: K, onset: float, lead_s: float = 0.0) -> Episodes:
    if (known := counts.get(key)) is None:
        known = counts[key] = Episodes(1, onset, onset, lead_s)
    elif onset > known.last:
        if onset - known.last > _EPISODE_S:
            known.count, known.first, known.lead_s = known.count + 1, onset, known.lead_s + lead_s
        known.last = onset
    return known


def _near_s(member: Member) -> float:
    event = member.event
    return _NEAR_IF_HELD_S if event.onset is None and (event.lasting or event.end) else _NEAR_S


def _kind(member: Member) -> str:
    return _in_estates(member.event.event, member.location.estates)


@lru_cache(maxsize=4096)
def _in_estates(kind: str, estates: Estates) -> str:
    return " ".join([kind, *sorted(value for _, value in estates)])


def _kinds(group: Group) -> dict[str, Thing]:
    members = group.members[:_MOST_LOOKED_AT]
    return {_kind(each): each.kind for each in members if each.event.severity == "critical"}


def _both(one: str, other: str) -> tuple[str, str]:
    return (one, other) if one < other else (other, one)
