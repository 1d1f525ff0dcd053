"""Noticing that a storm which the miner knows is under way."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable

from knockon.core.rules import Storm
from knockon.scoring.live.tracks import Seen

_USUAL_SPAN_S, _LEAST_SPAN_S = 120, 30
_PRIOR_S = 3600
_PRIOR_STARTS = 0.2  # of each item in that time, until the stream has shown its real rate


class StormWatch:
    """A storm is under way while far more of its items start within its span than their rate explains."""

    def __init__(self, storm: Storm, window_s: float) -> None:
        self.span_s = min(max(storm.span_s or _USUAL_SPAN_S, _LEAST_SPAN_S), window_s)
        self.starts: deque[Seen] = deque()
        self.gathered: Seen | None = None  # the latest start that was put in the storm's incident
        self._size = len(storm.items) if all(item.host for item in storm.items) else math.inf
        self._count = _PRIOR_STARTS * len(storm.items)
        self._since: float | None = None

    def companions(self, time: float) -> list[Seen]:
        """If a start at this time is part of a storm, the starts that it should be joined with."""
        if self._since is None:
            self._since = time
        self._count += 1
        starts = self.starts
        while starts and starts[0].time < time - self.span_s:
            starts.popleft()
        usual = self.span_s * self._count / (_PRIOR_S + abs(time - self._since))
        needed = min(2 + usual + 3.5 * math.sqrt(usual), self._size)
        if len(starts) + 1 < needed or (starts and time < starts[0].time - self.span_s):
            return []
        fresh = []
        for seen in reversed(starts):
            fresh.append(seen)
            if seen is self.gathered:
                break
        return fresh[::-1]


class Storms:
    def __init__(self, storms: Iterable[Storm], window_s: float) -> None:
        self.kinds: set[str] = set()
        self._watches: dict[tuple[str | None, str], list[StormWatch]] = defaultdict(list)
        for storm in storms:
            watch = StormWatch(storm, window_s)
            for item in set(storm.items):
                self._watches[item.host, item.event].append(watch)
                self.kinds.add(item.event)

    def watching(self, host: str, event: str) -> list[StormWatch]:
        return [*self._watches.get((host, event), ()), *self._watches.get((None, event), ())]
