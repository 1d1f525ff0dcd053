"""Noticing that a storm which the miner knows is under way."""

import math
from collections import deque

from knockon.core.rules import Storm
from knockon.scoring.incidents.seen import Seen

_USUAL_SPAN_S, _LEAST_SPAN_S = 120, 30
_PEAK_LOAD = 2  # the busiest hour against the average
_QUORUM_SHARE, _LEAST_QUORUM = 0.75, 3  # of its items: this many starts are a storm, however busy they are
_PRIOR_S = 3600
_PRIOR_STARTS = 0.2  # of each item in that time, until the stream has shown its real rate


class StormWatch:
    """A storm is under way while far more of its items start within its span than their rate explains."""

    def __init__(self, storm: Storm, window_s: float) -> None:
        self.starts: deque[Seen] = deque()
        self.gathered: Seen | None = None  # the latest start that was put in the storm's incident
        self._span_s = min(max(1.25 * (storm.span_s or _USUAL_SPAN_S), _LEAST_SPAN_S), window_s)
        size = len(storm.items) if all(item.host for item in storm.items) else math.inf
        self._quorum = min(size, max(_QUORUM_SHARE * size, _LEAST_QUORUM))
        self._count = _PRIOR_STARTS * len(storm.items)
        self._since: float | None = None
        self._raging = False

    def companions(self, time: float) -> list[Seen]:
        """If a start at this time is part of a storm, the storm's starts since the last that was gathered."""
        if self._since is None:
            self._since = time
        starts = self.starts
        while starts and starts[0].time < time - self._span_s:
            starts.popleft()
        usual = _PEAK_LOAD * self._span_s * self._count / (_PRIOR_S + abs(time - self._since))
        needed = min(2 + usual + 4 * math.sqrt(usual), self._quorum)
        self._raging = len(starts) >= max(needed - 1, 1) and time >= starts[0].time - self._span_s
        if not self._raging:
            return []
        fresh = []
        for seen in reversed(starts):
            fresh.append(seen)
            if seen is self.gathered:
                break
        return fresh[::-1]

    def add(self, seen: Seen) -> None:
        """The start that `companions` was just asked about has been filed."""
        self._count += 1
        self.starts.append(seen)
        if self._raging:
            self.gathered = seen
