"""How often each series started, summed over the days, and the agents' local filter."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from knockon.core.events import SEVERITIES
from knockon.engine.arrays import Flags, Integers
from knockon.miner.rules.parameters import EPISODE_GAP, FILTER_SLOT, Keys, Times
from knockon.miner.rules.summarise.days import DayHandle
from knockon.sources.label_maps import label_counts

BY_SEVERITY = slice(len(SEVERITIES))
SLOTS, EPISODES, HOLDS = range(len(SEVERITIES), len(SEVERITIES) + 3)


class SeriesCounts(NamedTuple):
    """A row for each series, in the order of the keys."""

    series: pa.Table  # host, event and labels
    keys: Keys
    kinds: Keys
    totals: Integers  # the columns BY_SEVERITY, SLOTS, EPISODES and HOLDS
    first: Times
    last: Times

    def where(self, kept: Flags) -> "SeriesCounts":
        return SeriesCounts(
            self.series.filter(kept),
            self.keys[kept],
            self.kinds[kept],
            self.totals[kept],
            self.first[kept],
            self.last[kept],
        )

    def may_be_held(self, min_count: int) -> Flags:
        """The series that an agent holds back: those only ever `info`, and in too few slots.

        Labelled ones are left in. They are mostly short-lived pods', which count towards their service.
        """
        only_info = self.totals[:, SEVERITIES.index("info")] == self.totals[:, BY_SEVERITY].sum(axis=1)
        unlabelled = label_counts(self.series["labels"].combine_chunks()) == 0
        held: Flags = only_info & unlabelled & (self.totals[:, SLOTS] < min_count)
        return held


def count_day(handle: DayHandle) -> SeriesCounts:
    day = handle.load()
    starts = day.starts
    slots = starts._replace(times=starts.times // FILTER_SLOT)
    totals = [
        day.severities,
        slots.total(slots.opens_episode(0)),
        starts.total(starts.opens_episode(EPISODE_GAP)),
        day.holds,
    ]
    first, last = (starts.times[ends] + day.start for ends in (starts.bounds[:-1], starts.bounds[1:] - 1))
    return SeriesCounts(day.series, day.keys, day.kinds, np.column_stack(totals), first, last)


def add_up(days: Iterable[SeriesCounts]) -> SeriesCounts:
    """The counts of all the days. Days wait until they outweigh the sum, so that churn stays linear."""
    waiting: list[SeriesCounts] = []
    for day in days:
        waiting.append(day)
        if sum(len(each.keys) for each in waiting) > 4 * len(waiting[0].keys):
            waiting = [_merge(waiting)]
    return _merge(waiting)


def _merge(parts: list[SeriesCounts]) -> SeriesCounts:
    keys, example, code = np.unique(
        np.concatenate([part.keys for part in parts]), return_index=True, return_inverse=True
    )
    totals = np.zeros((len(keys), HOLDS + 1), np.int64)
    kinds, first, last = (
        np.concatenate(columns)[example]
        for columns in zip(*((part.kinds, part.first, part.last) for part in parts), strict=True)
    )
    ends = np.cumsum([len(part.keys) for part in parts])
    for part, codes in zip(parts, np.split(code, ends[:-1]), strict=True):
        totals[codes] += part.totals
        first[codes], last[codes] = np.minimum(first[codes], part.first), np.maximum(last[codes], part.last)
    series = pa.concat_tables(part.series for part in parts).take(example)
    return SeriesCounts(series, keys, kinds, totals, first, last)
