"""The paper's third stage: level-wise Apriori with lifetime pruning."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from knockon.core.progress import Progress, no_progress
from knockon.engine.arrays import Array
from knockon.miner.itemsets import candidates
from knockon.miner.itemsets.budget import OverBudget, batch_rows, count_that_fits, itemset_bytes
from knockon.miner.itemsets.candidates import NONE_IMPLIED, ItemsetLevel
from knockon.miner.itemsets.slot_sets import COUNT
from knockon.miner.itemsets.transactions import Transactions

ANY_SIZE = 127  # never reached: such an itemset has 2 ** 127 frequent subsets


@dataclass
class Apriori:
    """One search for the itemsets that reach `min_count`, within `budget` bytes."""

    transactions: Transactions
    min_count: int
    budget: int
    max_size: int = ANY_SIZE
    closed: bool = False  # takes one level past `max_size`, to tell which itemsets are closed
    progress: Progress = no_progress

    def levels(self) -> list[ItemsetLevel]:
        """The frequent itemsets of each size, smallest first."""
        levels = [self._frequent_items()]
        while levels[-1] and len(levels) < self.max_size + self.closed:
            self.progress(f"counting itemsets of {len(levels) + 1} items", 0, 0)
            limit = batch_rows(self.budget, len(levels) + 1, self.transactions.workers)
            batches = candidates.larger_itemsets(levels, self.transactions, self.min_count, limit)
            levels.append(self._gather((self._frequent(batch, levels[-1]) for batch in batches), levels))
        return levels

    def wanted(self, levels: list[ItemsetLevel], level: ItemsetLevel) -> Array:
        """Which of a level's itemsets to report: all, or those with no superset of the same count."""
        wanted = np.ones(len(level), bool)
        if self.closed and level:
            above = levels[level.size]
            for subsets in above.subsets.T:
                wanted[subsets[level.counts[subsets] == above.counts]] = False
        return wanted

    def _frequent_items(self) -> ItemsetLevel:
        items = np.arange(len(self.transactions.name_of), dtype=np.int32).reshape(-1, 1)
        tallies = self.transactions.tally(items)
        frequent = tallies[:, COUNT] >= self.min_count
        kept = items[frequent, 0]
        subsets, implied = np.zeros((len(kept), 1), np.uint32), np.full(len(kept), NONE_IMPLIED, np.int8)
        return ItemsetLevel(None, kept, subsets, tallies[frequent], implied)

    def _frequent(self, subsets: Array, below: ItemsetLevel) -> ItemsetLevel:
        tallies, implied = np.empty((len(subsets), 3), np.int64), np.empty(len(subsets), np.int8)
        unknown = candidates.infer_or_prune(
            subsets, below.tallies, below.implied, self.min_count, tallies, implied
        )
        if len(unknown):
            counted = self.transactions.tally(below.items_of(subsets, unknown))
            candidates.put_counted(unknown, counted, tallies, implied)
        last_items = candidates.keep_at_least(self.min_count, subsets, tallies, implied, below.last_items)
        arrays = (array[: len(last_items)] for array in (last_items, subsets, tallies, implied))
        # A view would keep the memory of every dropped candidate.
        return ItemsetLevel(below, *(map(np.copy, arrays) if 2 * len(last_items) < len(subsets) else arrays))

    def _gather(self, batches: Iterator[ItemsetLevel], levels: list[ItemsetLevel]) -> ItemsetLevel:
        used = sum(len(level) * itemset_bytes(level.size) for level in levels)
        parts = []
        for part in batches:
            parts.append(part)
            used += len(part) * itemset_bytes(part.size)
            if used > self.budget:
                raise self._over_budget(levels)
        if len(parts) == 1:
            return parts[0]
        columns = zip(
            *((part.last_items, part.subsets, part.tallies, part.implied) for part in parts), strict=True
        )
        return ItemsetLevel(levels[-1], *map(np.concatenate, columns))

    def _over_budget(self, levels: list[ItemsetLevel]) -> OverBudget:
        count = count_that_fits([level.counts for level in levels], self.budget, self.max_size + self.closed)
        advice = f"--min-count {count} is sure to fit"
        if size := len(levels) - self.closed:
            advice += f", and so is --max-size {size}"
        return OverBudget(f"The itemsets of {len(levels) + 1} items", self.budget, f"{advice}. Use that")
