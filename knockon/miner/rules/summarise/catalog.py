"""The first stage: count every item, and apply the agents' local filter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockon.core.events import SEVERITIES, Item, Severity
from knockon.engine.arrays import Flags, Integers
from knockon.miner.rules.parameters import EPISODE_GAP, FILTER_SLOT, Keys
from knockon.miner.rules.summarise.days import DayHandle


@dataclass(frozen=True)
class Catalog:
    """A row for each item, in the order of the keys. An item's row number is its code."""

    names: dict[int, str]
    keys: Keys
    hosts: Keys
    kinds: Keys
    counts: Integers  # columns: the starts at each severity, the slots with a start, the episodes

    @cached_property
    def starts(self) -> Integers:
        starts: Integers = self.counts[:, : len(SEVERITIES)].sum(axis=1)
        return starts

    @property
    def slots(self) -> Integers:
        return self.counts[:, -2]

    @property
    def episodes(self) -> Integers:
        return self.counts[:, -1]

    def where(self, kept: Flags) -> "Catalog":
        return Catalog(self.names, self.keys[kept], self.hosts[kept], self.kinds[kept], self.counts[kept])

    def filtered(self, min_count: int) -> "Catalog":
        """Without the items that an agent may be holding: those only ever `info`, and in too few slots."""
        return self.where(
            (self.counts[:, SEVERITIES.index("info")] < self.starts) | (self.slots >= min_count)
        )

    def item(self, code: int) -> Item:
        return Item(host=self.names[int(self.hosts[code])], event=self.names[int(self.kinds[code])])

    def severity(self, codes: int | Flags) -> Severity:
        starts = np.atleast_2d(self.counts[codes, : len(SEVERITIES)]).sum(axis=0)
        return SEVERITIES[max(range(len(SEVERITIES)), key=lambda level: (starts[level], level))]


def count_day(handle: DayHandle) -> Catalog:
    day = handle.load()
    starts = day.starts
    slots = starts._replace(times=starts.times // FILTER_SLOT)
    counts = [
        day.severities,
        slots.total(slots.opens_episode(0)),
        starts.total(starts.opens_episode(EPISODE_GAP)),
    ]
    return Catalog(day.names, day.keys, day.hosts, day.kinds, np.column_stack(counts))


def merge(one: Catalog, other: Catalog) -> Catalog:
    keys, first, code = np.unique(
        np.concatenate([one.keys, other.keys]), return_index=True, return_inverse=True
    )
    counts = np.zeros((len(keys), one.counts.shape[1]), np.int64)
    counts[code[: len(one.keys)]] = one.counts
    counts[code[len(one.keys) :]] += other.counts
    hosts, kinds = np.concatenate([one.hosts, other.hosts]), np.concatenate([one.kinds, other.kinds])
    return Catalog(one.names | other.names, keys, hosts[first], kinds[first], counts)
