"""All episodes of a history in one place, so that any item's can be laid out by any of their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from knockon.engine import Partitions
from knockon.engine.arrays import Array, Integers, bounds_of, expand
from knockon.miner.rules.background.episodes import episode_gap
from knockon.miner.rules.parameters import DAY, SECOND, Times
from knockon.miner.rules.summarise.catalog import Catalog
from knockon.miner.rules.summarise.days import DayHandle
from knockon.miner.rules.time_lists import find, sorted_together
from knockon.reading import Period

MAX_POOLED_EVENTS = 20_000_000  # of the latest days


class _DayEvents(NamedTuple):
    start: int
    offsets: Array
    series: Array


@dataclass(frozen=True)
class Pool:
    """A row for each episode, in order of time."""

    times: Times
    series: Array
    gaps: list[int]  # for each kind, how soon after the last a start is a repeat
    by_series: Array  # the rows of each series in turn
    series_bounds: Integers

    def rows_of(self, codes: Integers) -> Integers:
        """The rows of these series, in order."""
        owner, nth = expand(self.series_bounds[codes + 1] - self.series_bounds[codes])
        return np.sort(self.by_series[self.series_bounds[codes][owner] + nth]).astype(np.int64)


def first_pooled_day(periods: Sequence[Period]) -> int:
    """The start of the first of the latest days that fit in the pool together. One day always fits."""
    totals = np.cumsum([period.rows for period in reversed(periods)])
    return round(periods[-max(1, int(totals.searchsorted(MAX_POOLED_EVENTS, "right")))].start * SECOND)


def gather_pool(days: Partitions[DayHandle], since: int, catalog: Catalog, window: int) -> Partitions[Pool]:
    """A single partition, since any kind may explain any other."""
    return days.shuffle(_in_order, partial(_join, catalog.kinds, window), 1, since, catalog.keys)


def _in_order(handle: DayHandle, since: int, keys: Array) -> list[_DayEvents | None]:
    if handle.start < since:
        return [None]
    starts = handle.load().starts.only(keys)
    offsets, series = sorted_together(starts.times, find(keys, starts.keys)[0][starts.owners])
    return [_DayEvents(handle.start, offsets.astype(np.int32), series.astype(np.int32))]


def _join(kinds: Array, window: int, pieces: list[_DayEvents | None]) -> Pool:
    times = np.concatenate([day.offsets.astype(np.int64) + day.start for day in pieces if day])
    series = np.concatenate([day.series for day in pieces if day])
    if (np.diff(times) < 0).any():  # an alert can begin on the day before it fires
        order = np.argsort(times, kind="stable")
        times, series = times[order], series[order]
    owner, rows = sorted_together(series.astype(np.int64), np.arange(len(times)))
    waits = np.where(np.diff(owner, prepend=-1), DAY, np.diff(times[rows], prepend=0))
    kind = kinds[owner]
    by_kind = waits[sorted_together(kind, np.arange(len(kind)))[1]]
    ends = np.bincount(kind, minlength=kinds.max() + 1).cumsum()
    gaps = [episode_gap(own.cumsum(), window) for own in np.split(by_kind, ends[:-1])]
    opens, kept = waits > np.array(gaps)[kind], np.zeros(len(times), np.bool_)
    kept[rows[opens]] = True
    bounds = bounds_of(np.bincount(owner[opens], minlength=len(kinds)))
    return Pool(times[kept], series[kept], gaps, bounds_of(kept)[rows[opens]].astype(np.int32), bounds)
