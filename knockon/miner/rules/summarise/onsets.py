"""A day's onsets in order of time, which is the form in which every later stage takes the events."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Array, Flags, Integers
from knockon.engine.kernels import kernel
from knockon.miner.rules.parameters import Times

_LONG_AGO = -(2**62)


class Onsets(NamedTuple):
    """Of the events that fired on the day that begins at `start`."""

    start: int
    offsets: Array  # from `start`, in 32 bits; an alert can begin on an earlier day
    series: Array  # each one's code, in 32 bits

    @property
    def times(self) -> Times:
        return self.offsets.astype(np.int64) + self.start

    def where(self, kept: Flags | Integers) -> "Onsets":
        return Onsets(self.start, self.offsets[kept], self.series[kept])

    def renumbered(self, codes: Integers) -> "Onsets":
        """With each series' new code, and without those whose code is -1."""
        series = codes.astype(np.int32)[self.series]
        return self._replace(series=series).where(series >= 0)


def merged(days: Sequence[Onsets]) -> tuple[Times, Array]:
    """The times and the series of several days, in order of time."""
    times, series = np.concatenate([day.times for day in days]), np.concatenate([day.series for day in days])
    if (times[1:] < times[:-1]).any():
        order = np.argsort(times, kind="stable")
        return times[order], series[order]
    return times, series


def waits(times: Times, series: Array, rest: int = -1) -> Integers:
    """For each of the ordered times, how long it is since its series last started.

    A start within `rest` of the last one that counted does not count as the last.

    >>> waits(np.array([0, 1, 4, 8]), np.array([0, 1, 0, 0]), rest=5)[2:].tolist()
    [4, 8]
    """
    found, latest = np.empty(len(times), np.int64), np.full(series.max(initial=0) + 1, _LONG_AGO)
    _waits(times, series.astype(np.int32, copy=False), rest, latest, found)
    return found


@kernel
def _waits(times: Times, series: Array, rest: int, latest: Times, found: Integers) -> None:
    for at in range(len(times)):
        found[at] = times[at] - latest[series[at]]
        if found[at] > rest:
            latest[series[at]] = times[at]
