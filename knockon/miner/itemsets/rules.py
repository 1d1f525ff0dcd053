"""The paper's fourth stage: rules from the frequent itemsets, with both confidences."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from knockon.engine.arrays import Array
from knockon.miner.itemsets.candidates import ItemsetLevel
from knockon.miner.itemsets.slot_sets import COUNT, FIRST, LAST
from knockon.miner.itemsets.transactions import Transactions

ConfidenceOver = Literal["lifetime", "all"]

BATCH_RULES = 1 << 18


@dataclass(frozen=True)
class Rules:
    """Rules whose sides all have the same sizes."""

    antecedents: Array
    consequents: Array
    tallies: Array
    confidence: Array
    lifetime_confidence: Array
    lift: Array

    @classmethod
    def none(cls) -> "Rules":
        items, shares = np.empty((0, 1), np.int32), np.empty(0)
        return cls(items, items, np.empty((0, 3), np.int64), shares, shares, shares)


@dataclass(frozen=True)
class RuleFinder:
    transactions: Transactions
    levels: list[ItemsetLevel]
    min_confidence: float
    over: ConfidenceOver
    max_consequent: int

    def rules(self, level: ItemsetLevel, itemsets: Array) -> Iterator[Rules]:
        """The confident ways to split these itemsets of a level."""
        movable = np.full(len(itemsets), level.size)
        return self._move_an_item(level, itemsets, itemsets, movable, np.empty((len(itemsets), 0), np.int32))

    def _move_an_item(
        self, level: ItemsetLevel, wholes: Array, antecedents: Array, movable: Array, consequents: Array
    ) -> Iterator[Rules]:
        """Move one of each antecedent's first `movable` items to its consequent, so no split comes twice.

        That can only lower either confidence, so only confident rules go on to larger consequents.
        """
        size = level.size - consequents.shape[1]
        if size == 1 or consequents.shape[1] == self.max_consequent:
            return
        above, below = self.levels[size - 1], self.levels[size - 2]
        step = BATCH_RULES // size
        for start in range(0, len(wholes), step):
            rows, moved = np.nonzero(np.arange(size) < movable[start : start + step, None])
            rows += start
            smaller = above.subsets[antecedents[rows], moved]
            tallies = level.tallies.take(wholes[rows], 0)
            kept, in_lifetime = self._confident(tallies, below, smaller)
            rows, moved, smaller, tallies = rows[kept], moved[kept], smaller[kept], tallies[kept]
            larger = np.column_stack([above.items[antecedents[rows], moved], consequents[rows]])
            confidence = tallies[:, COUNT] / below.counts[smaller]
            lift = confidence * self.transactions.slot_count / self._counts(larger)
            yield Rules(below.items[smaller], larger, tallies, confidence, in_lifetime, lift)
            yield from self._move_an_item(level, wholes[rows], smaller, moved, larger)

    def _confident(self, tallies: Array, level: ItemsetLevel, antecedents: Array) -> tuple[Array, Array]:
        """The rows that reach the confidence, and their lifetime confidence."""
        rows = np.arange(len(tallies))
        if self.over == "all":
            rows = rows[tallies[:, COUNT] / level.counts[antecedents] >= self.min_confidence]
        in_lifetime = tallies[rows, COUNT] / self._counts_within(tallies[rows], level, antecedents[rows])
        confident = in_lifetime >= self.min_confidence
        return rows[confident], in_lifetime[confident]

    def _counts_within(self, tallies: Array, level: ItemsetLevel, antecedents: Array) -> Array:
        """Each antecedent's count within its whole itemset's lifetime, from the stored slot sets."""
        own = level.tallies.take(antecedents, 0)
        counts: Array = own[:, COUNT]
        longer = np.flatnonzero((own[:, FIRST] < tallies[:, FIRST]) | (own[:, LAST] > tallies[:, LAST]))
        if len(longer):
            longer = longer[np.argsort(antecedents[longer], kind="stable")]
            windows = np.ascontiguousarray(tallies[longer, FIRST:])
            counts[longer] = self.transactions.tally(level.items[antecedents[longer]], windows)[:, COUNT]
        return counts

    def _counts(self, itemsets: Array) -> Array:
        """Look the itemsets up, one item further in each level."""
        numbers = np.zeros(len(itemsets), np.int64)
        for level, items in zip(self.levels, itemsets.T, strict=False):
            numbers = np.searchsorted(level.keys, numbers << 32 | items)
        counts: Array = self.levels[itemsets.shape[1] - 1].counts[numbers]
        return counts
