"""How often each series started, summed over the days, and the agents' local filter."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from knockon.core.events import SEVERITIES
from knockon.engine.arrays import Flags, Integers
from knockon.miner.rules.parameters import Keys, Times
from knockon.sources.label_maps import label_counts
from knockon.sources.ordering import differs

BY_SEVERITY = slice(len(SEVERITIES))
SLOTS, EPISODES, HOLDS = range(len(SEVERITIES), len(SEVERITIES) + 3)


class SeriesCounts(NamedTuple):
    """A row for each series, in the order of the keys."""

    names: pa.Table  # host, event and labels
    keys: Keys
    totals: Integers  # the columns BY_SEVERITY, SLOTS, EPISODES and HOLDS
    first: Times
    last: Times

    def where(self, kept: Flags) -> "SeriesCounts":
        return SeriesCounts._make([self.names.filter(kept), *(column[kept] for column in self[1:])])

    def may_be_held(self, min_count: int) -> Flags:
        """The series that an agent holds back: those only ever `info`, and in too few slots.

        Labelled ones are left in. They are mostly short-lived pods', which count towards their service.
        """
        only_info = self.totals[:, SEVERITIES.index("info")] == self.totals[:, BY_SEVERITY].sum(axis=1)
        unlabelled = label_counts(self.names["labels"].combine_chunks()) == 0
        held: Flags = only_info & unlabelled & (self.totals[:, SLOTS] < min_count)
        return held


def add_up(days: Iterable[SeriesCounts]) -> SeriesCounts:
    """The counts of all the days. Days wait until they outweigh the sum, so that churn stays linear."""
    waiting: list[SeriesCounts] = []
    for day in days:
        waiting.append(day)
        if sum(len(each.keys) for each in waiting) > 4 * len(waiting[0].keys):
            waiting = [_merge(waiting)]
    return _merge(waiting) if len(waiting) > 1 else waiting[0]


def _merge(parts: list[SeriesCounts]) -> SeriesCounts:
    names, keys, totals, first, last = zip(*parts, strict=True)
    # A stable sort merges runs that are in order already, as each part's keys are.
    every = np.concatenate(keys)
    order = np.argsort(every, kind="stable")
    starts = np.flatnonzero(differs(every[order])[: len(order)])
    columns = (
        function.reduceat(np.concatenate(column)[order], starts)
        for function, column in ((np.add, totals), (np.minimum, first), (np.maximum, last))
    )
    return SeriesCounts(pa.concat_tables(names).take(order[starts]), every[order[starts]], *columns)
