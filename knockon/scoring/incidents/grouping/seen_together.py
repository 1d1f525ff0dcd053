"""These two kinds of alert have begun together before, more often than their rates explain."""

import math

from msgspec import Struct

from knockon.scoring.incidents.grouping.pair import Pair

_NEAR_S = 180.0
_EPISODE_S = 600.0  # meetings closer than this count once
_PRIOR = 0.5  # meetings
_SELDOM = 0.15  # of its episodes: as often as unrelated faults coincide
_MOST_LOG_ODDS = 2.5
_MOST_PAIRS = 20_000


class Meetings(Struct, array_like=True, gc=False):
    count: int
    last: float


class SeenTogether(Struct):
    """It counts kinds that met whether or not they were grouped, so a past mistake does not feed itself."""

    meetings: dict[tuple[str, str], Meetings] = {}

    def learn(self, pair: Pair) -> None:
        onset = pair.new.onset
        if not (-_NEAR_S <= onset - pair.old.onset <= _NEAR_S or pair.same_place):
            return
        if (known := self.meetings.get(kinds := _kinds(pair))) is None:
            if len(self.meetings) >= _MOST_PAIRS:
                by_count = sorted(self.meetings.items(), key=lambda item: (item[1].count, item[1].last))
                self.meetings = dict(by_count[_MOST_PAIRS // 2 :])
            self.meetings[kinds] = Meetings(1, onset)
        elif onset > known.last:
            known.count += onset - known.last > _EPISODE_S
            known.last = onset

    def log_odds(self, pair: Pair) -> float:
        before = self._count(pair)
        if not before or pair.explained:
            return 0.0
        only_timing = pair.thing is None or pair.only_timing
        if only_timing and pair.both_page:  # `PagedTogether` judges those.
            return 0.0
        one, other = pair.new.kind, pair.old.kind
        rarer, commoner = (one, other) if one.episodes < other.episodes else (other, one)
        by_chance = rarer.episodes * -math.expm1(-2 * _NEAR_S / commoner.quiet_s)
        if only_timing and "critical" in (pair.new.group.incident.severity, pair.old.group.incident.severity):
            by_chance += _SELDOM * rarer.episodes
        odds = math.log((before + _PRIOR) / (by_chance + _PRIOR))
        return min(max(odds, 0.0), _MOST_LOG_ODDS)

    def sentence(self, pair: Pair) -> str:
        count = self._count(pair)
        return f"Such alerts began together {'once' if count == 1 else f'{count:,} times'} before."

    def _count(self, pair: Pair) -> int:
        """Not counting this episode."""
        known = self.meetings.get(_kinds(pair))
        return known.count - (pair.new.onset - known.last <= _EPISODE_S) if known else 0


def _kinds(pair: Pair) -> tuple[str, str]:
    one, other = pair.new.event.event, pair.old.event.event
    return (one, other) if one < other else (other, one)
