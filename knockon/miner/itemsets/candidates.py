"""Apriori's join, and what can be known of a candidate without counting it.

A candidate of k items is a row of k `subsets`: column j is the number, in the level below, of the
candidate without its j-th item. So the last column is its prefix.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockon.engine.kernels import kernel
from knockon.miner.itemsets.slot_sets import COUNT, FIRST, LAST, Array, Occurrences
from knockon.miner.itemsets.transactions import Transactions

NONE_IMPLIED = -1


@dataclass(frozen=True)
class Level:
    """The frequent itemsets of one size, sorted by their items."""

    items: Array
    subsets: Array
    tallies: Array
    implied: Array  # the position of an item that is active whenever the others all are

    def __len__(self) -> int:
        return len(self.items)

    @property
    def size(self) -> int:
        return int(self.items.shape[1])

    @property
    def counts(self) -> Array:
        return self.tallies[:, COUNT]

    @cached_property
    def keys(self) -> Array:
        """`prefix << 32 | last item`, which ascends."""
        return np.asarray(self.subsets[:, -1].astype(np.int64) << 32 | self.items[:, -1])


def join(level: Level, prefix_count: int, limit: int) -> Iterator[Array]:
    """Batches of the itemsets, one item larger, whose subsets are all in `level`."""
    children = np.concatenate([[0], np.bincount(level.subsets[:, -1], minlength=prefix_count).cumsum()])
    last_items = np.ascontiguousarray(level.items[:, -1])
    siblings = np.diff(children)
    room = min(max(limit, siblings.max()), int(siblings @ siblings) // 2)
    left = 0
    while left < len(level):
        subsets = np.empty((room, level.size + 1), np.int32)
        filled, left = _join(level.subsets, last_items, children, left, subsets)
        yield subsets[:filled]


def likely_pairs(transactions: Transactions, items: Level, min_count: int, limit: int) -> Iterator[Array]:
    """Batches of candidate pairs for sparse data, where nearly all that `join` gives never occur.

    If b is in a share of all a's transactions, it is in that share of them in at least one partition.
    So each partition proposes the pairs that reach the share there, and no frequent pair is missed.
    """
    codes = items.items[:, 0]
    shares = np.full(len(transactions.name_of), 2.0)
    shares[codes] = min_count / items.counts * (1 - 1e-12)
    number_of = np.full(len(shares), -1, np.int32)
    number_of[codes] = np.arange(len(codes))
    each = max(1, limit // len(transactions.partitions))
    item = 0
    while item < len(shares):
        proposals = list(transactions.partitions.stream(Occurrences.pairs_at_share, shares, item, each))
        item = min(next_item for _, next_item in proposals)
        pairs = np.sort(np.concatenate([pairs for pairs, _ in proposals]))
        pairs = pairs[(np.diff(pairs, prepend=-1) > 0) & (pairs >> 32 < item)]
        subsets = np.column_stack([number_of[pairs & 0xFFFFFFFF], number_of[pairs >> 32]])
        yield subsets[subsets[:, 0] >= 0]


@kernel
def _join(subsets: Array, last_items: Array, children: Array, left: int, joined: Array) -> tuple[int, int]:
    """Join itemsets from `left` on with their later siblings, until `joined` is full.

    The itemsets with prefix p are `children[p]:children[p + 1]`. Returns the rows filled and the next `left`.
    """
    size = subsets.shape[1]
    cursors, stops = np.empty(size, np.int64), np.empty(size, np.int64)
    filled = 0
    while left < len(subsets):
        siblings_end = children[subsets[left, size - 1] + 1]
        if filled + siblings_end - left - 1 > len(joined):
            break
        if siblings_end > left + 1:
            for drop in range(size - 1):
                cursors[drop], stops[drop] = children[subsets[left, drop]], children[subsets[left, drop] + 1]
        for right in range(left + 1, siblings_end):
            for drop in range(size - 1):
                cursor = cursors[drop]
                while cursor < stops[drop] and last_items[cursor] < last_items[right]:
                    cursor += 1
                cursors[drop] = joined[filled, drop] = cursor
                if cursor == stops[drop] or last_items[cursor] != last_items[right]:
                    break
            else:
                joined[filled, size - 1], joined[filled, size] = right, left
                filled += 1
        left += 1
    return filled, left


@kernel
def infer_or_prune(
    subsets: Array, below_tallies: Array, below_implied: Array, min_slots: int
) -> tuple[Array, Array, Array]:
    """Each candidate's tally and implied item as far as its subsets tell, and the rows left to count.

    An item implied within a subset is implied in the candidate, which then has the very slots of its
    subset without that item. A candidate whose subsets' lifetimes share fewer than `min_slots` is dropped.
    """
    tallies = np.empty((len(subsets), 3), np.int64)
    implied = np.full(len(subsets), NONE_IMPLIED, np.int8)
    to_count = np.empty(len(subsets), np.int64)
    waiting = 0
    for row in range(len(subsets)):
        first, last = -(2**61), 2**61
        for drop in range(subsets.shape[1] - 1, -1, -1):
            subset = subsets[row, drop]
            position = below_implied[subset]
            if position != NONE_IMPLIED:
                implied[row] = position + (position >= drop)
                for column in range(3):
                    tallies[row, column] = below_tallies[subsets[row, implied[row]], column]
                break
            first, last = max(first, below_tallies[subset, FIRST]), min(last, below_tallies[subset, LAST])
        else:
            tallies[row, COUNT] = 0
            to_count[waiting] = row
            waiting += last - first + 1 >= min_slots
    return tallies, implied, to_count[:waiting]


@kernel
def spell(subsets: Array, below_items: Array) -> Array:
    """The candidates' items: the prefix's, then the last of the sibling that it was joined with."""
    size = below_items.shape[1]
    items = np.empty((len(subsets), size + 1), np.int32)
    for row in range(len(subsets)):
        prefix = subsets[row, size]
        for position in range(size):
            items[row, position] = below_items[prefix, position]
        items[row, size] = below_items[subsets[row, size - 1], size - 1]
    return items


@kernel
def keep_at_least(
    min_count: int, subsets: Array, tallies: Array, implied: Array, below_tallies: Array
) -> int:
    """Move the frequent candidates to the front, noting newly found implied items. Returns their number."""
    kept = 0
    for row in range(len(subsets)):
        if tallies[row, COUNT] < min_count:
            continue
        if implied[row] == NONE_IMPLIED:
            for drop in range(subsets.shape[1]):
                if below_tallies[subsets[row, drop], COUNT] == tallies[row, COUNT]:
                    implied[row] = drop
        if kept < row:
            implied[kept] = implied[row]
            for drop in range(subsets.shape[1]):
                subsets[kept, drop] = subsets[row, drop]
            for column in range(3):
                tallies[kept, column] = tallies[row, column]
        kept += 1
    return kept
