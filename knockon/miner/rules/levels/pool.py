"""All episodes of a history in one place, so that any item's can be laid out by any of their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from knockon.engine import Partitions
from knockon.engine.arrays import Array, Integers
from knockon.miner.rules.background.episodes import episode_gap
from knockon.miner.rules.lists import Lists
from knockon.miner.rules.parameters import DAY, Times
from knockon.miner.rules.summarise.catalog import Catalog
from knockon.miner.rules.summarise.days import Day
from knockon.miner.rules.summarise.onsets import Onsets, merged, waits
from knockon.reading import Period

MAX_POOLED_EVENTS = 20_000_000  # of the latest days


@dataclass(frozen=True)
class Pool:
    """A row for each episode, in order of time."""

    times: Times
    series: Array
    gaps: list[int]  # for each kind, how soon after the last a start is a repeat
    by_series: Lists  # each one's rows

    def rows_of(self, codes: Integers) -> Integers:
        """The rows of these series, in order."""
        return np.sort(self.by_series.take(codes).values).astype(np.int64)


def first_pooled_day(periods: Sequence[Period]) -> int:
    """The place of the first of the latest days that fit in the pool together. One day always fits."""
    totals = np.cumsum([period.rows for period in reversed(periods)])
    return len(periods) - max(1, int(totals.searchsorted(MAX_POOLED_EVENTS, "right")))


def gather_pool(days: Partitions[Day], catalog: Catalog, window: int) -> Partitions[Pool]:
    """A single partition, since any kind may explain any other."""
    return days.shuffle(_onsets, partial(_join, catalog.kinds, window), 1)


def _onsets(day: Day) -> list[Onsets]:
    return [day()]


def _join(kinds: Array, window: int, days: list[Onsets]) -> Pool:
    times, series = merged(days)
    kind, waited = kinds[series], np.minimum(waits(times, series), DAY)
    by_kind = Lists.by_code(kind, kinds.max() + 1)
    gaps = [episode_gap(waited[by_kind.of(each)].cumsum(), window) for each in range(kinds.max() + 1)]
    opens = waited > np.array(gaps)[kind]
    bounds, rows = Lists.by_code(series := series[opens], len(kinds))
    return Pool(times[opens], series, gaps, Lists(bounds, rows.astype(np.int32)))
