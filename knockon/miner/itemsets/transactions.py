"""The paper's first two stages: filter out rare items, and merge the rest into transactions."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from knockon.core.errors import InputError
from knockon.engine import Engine, Partitions
from knockon.engine.arrays import Array
from knockon.miner.itemsets.rows import TransactionRows
from knockon.miner.itemsets.slot_sets import ALL_TIME, Bitsets, Occurrences, merge_tallies

BYTES_PER_ITEM = 40  # an item in one transaction: its code, and its entries in slot sets being built
MIN_SHARE = 8  # of the minimum count, for each partition
MIN_SHARED_ITEMSETS = 10_000  # fewer are counted sooner than handed to other threads


@dataclass(frozen=True)
class MinCount:
    """What makes an itemset frequent: a count, or a share of all slots."""

    count: int | None
    support: float | None

    def __post_init__(self) -> None:
        if (self.count is None) == (self.support is None):
            raise InputError("give either --min-count or --min-support")
        if self.count is not None and not 1 <= self.count < 2**62:
            raise InputError(f"--min-count must be 1 or more, not {self.count}")
        if self.support is not None and not 0 < self.support <= 1:
            raise InputError(f"--min-support must be above 0 and at most 1, not {self.support}")

    def of(self, slot_count: int) -> int:
        # In decimal, since 0.07 * 100 is above 7 in binary.
        return max(1, math.ceil(self.count or Decimal(str(self.support)) * slot_count))


@dataclass(frozen=True)
class Transactions:
    """Slot sets held by an engine, in time order. Items are coded from the rarest up."""

    partitions: Partitions[Any]
    dense: bool
    workers: int  # the engine's slots
    names: pa.Array  # in the order in which people expect them
    name_of: Array  # an item's place in `names`
    slot_count: int  # empty slots too
    slot_us: int | None = None  # None where slots are line numbers

    def tally(self, itemsets: Array, windows: Array = ALL_TIME) -> Array:
        """Count the itemsets in every partition (map), and add up (reduce)."""
        form = Bitsets if self.dense else Occurrences
        if len(self.partitions) > 1 or len(itemsets) < MIN_SHARED_ITEMSETS:
            return self.partitions.reduce(form.tally, merge_tallies, itemsets, windows)
        return np.concatenate(list(self.partitions.in_parts(_tally_part, self.workers, itemsets, windows)))

    def extensions(self, itemsets: Array, min_count: int, limit: int) -> list[tuple[Array, int]]:
        """What `Occurrences.extensions` gives for each worker. Together they have every frequent one.

        A frequent itemset has at least an even share of the minimum count in some partition.
        """
        if (count := len(self.partitions)) == 1:
            each = -(-limit // self.workers)
            return list(
                self.partitions.in_parts(Occurrences.extensions, self.workers, itemsets, min_count, each)
            )
        share, each = -(-min_count // count), -(-limit // count)
        return list(self.partitions.stream(Occurrences.extensions, slice(0, None, 1), itemsets, share, each))


def _tally_part(slot_sets: Bitsets | Occurrences, part: slice, itemsets: Array, windows: Array) -> Array:
    rows = slice(len(itemsets) * part.start // part.step, len(itemsets) * (part.start + 1) // part.step)
    return slot_sets.tally(itemsets[rows], windows[rows])


def splits_by_time(engine: Engine, min_count: int) -> bool:
    """Whether each worker takes a stretch of time. If not, they share the itemsets of one partition.

    At a low count, a stretch's share of it would be reached by too many itemsets that are not frequent.
    """
    return engine.machines > 1 or min_count >= MIN_SHARE * engine.slots


def keep_frequent(counts: Array, min_count: int) -> tuple[Array, Array]:
    """The old codes of the items that reach the count, rarest first, and each old code's new one or -1."""
    kept = np.flatnonzero(counts >= min_count)
    kept = kept[np.argsort(counts[kept], kind="stable")]
    recode = np.full(len(counts), -1, np.int32)
    recode[kept] = np.arange(len(kept))
    return kept, recode


def index_rows(
    rows: Partitions[TransactionRows], recode: Array, counts: Array, row_count: int
) -> tuple[Partitions[Any], bool]:
    """Each partition's slot sets, in the form that suits the kept items' counts, and whether it is dense."""
    dense = bitsets_are_quicker(counts, row_count)
    return rows.map(Bitsets if dense else Occurrences, recode, len(counts)), dense


def bitsets_are_quicker(counts: Array, row_count: int) -> bool:
    """Compare the costs of counting pairs, in units of one word of two bitsets."""
    occurrences = float(counts.sum())
    by_bitsets = len(counts) ** 2 / 2 * row_count / 64
    by_occurrences = occurrences * (100 + 6 * occurrences / max(1, row_count))
    return by_bitsets <= by_occurrences


def in_name_order(names: pa.Array) -> tuple[pa.Array, Array]:
    """The names sorted, whole numbers by value, and where each went."""
    values = names.to_pylist()
    if all(isinstance(value, str) and value.isdecimal() for value in values):
        values = [(len(value), value) for value in values]
    order = np.array(sorted(range(len(values)), key=values.__getitem__), np.int32)
    return names.take(order), np.argsort(order).astype(np.int32)
