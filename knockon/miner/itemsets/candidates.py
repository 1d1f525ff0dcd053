"""Apriori's join, and what can be known of a candidate without counting it.

A candidate of k items is a row of k `subsets`: column j is the number, in the level below, of the
candidate without its j-th item. So the last column is its prefix. The numbers are unsigned, which spares
the kernels a test for a negative index.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockon.engine.arrays import Array
from knockon.engine.kernels import kernel
from knockon.miner.itemsets.slot_sets import COUNT, FIRST, LAST, Occurrences
from knockon.miner.itemsets.transactions import Transactions

NONE_IMPLIED = -1
ROWS_PER_JOIN = 8  # a joined pair costs about as much as scanning this many transactions


@dataclass(frozen=True)
class ItemsetLevel:
    """The frequent itemsets of one size, sorted by their items."""

    below: "ItemsetLevel | None"
    last_items: Array
    subsets: Array
    tallies: Array
    implied: Array  # the position of an item that is active whenever the others all are

    def __len__(self) -> int:
        return len(self.subsets)

    @property
    def size(self) -> int:
        return int(self.subsets.shape[1])

    @cached_property
    def items(self) -> Array:
        """Spelt on demand: in dense data, the larger itemsets are all inferred and never counted."""
        return self.last_items.reshape(-1, 1) if self.below is None else self.below.items_of(self.subsets)

    def items_of(self, candidates: Array) -> Array:
        return _items_of(candidates, self.items)

    @property
    def counts(self) -> Array:
        return self.tallies[:, COUNT]

    @cached_property
    def keys(self) -> Array:
        """`prefix << 32 | last item`, which ascends."""
        return np.asarray(self.subsets[:, -1].astype(np.int64) << 32 | self.last_items)


def larger_itemsets(
    levels: list[ItemsetLevel], transactions: Transactions, min_count: int, limit: int
) -> Iterator[Array]:
    """Batches of about `limit` candidates for the next level, whose subsets are all in the last."""
    level, prefix_count = levels[-1], len(levels[-2]) if len(levels) > 1 else 1
    children, joins, most_siblings = _children(level.subsets, prefix_count)
    groups = _PrefixGroups(level, children)
    if transactions.dense or joins * ROWS_PER_JOIN < level.counts.sum():
        return groups.join(min(max(limit, most_siblings), joins))
    return groups.propose(transactions, min_count, limit)


@dataclass(frozen=True)
class _PrefixGroups:
    """A level whose itemsets with prefix p are `children[p]:children[p + 1]`."""

    level: ItemsetLevel
    children: Array

    def join(self, room: int) -> Iterator[Array]:
        left = 0
        while left < len(self.level):
            subsets = np.empty((room, self.level.size + 1), np.uint32)
            filled, left = _join(self.level.subsets, self.level.last_items, self.children, left, subsets)
            yield subsets[:filled]

    def propose(self, transactions: Transactions, min_count: int, limit: int) -> Iterator[Array]:
        """For sparse data, where nearly all that a join gives never occurs.

        A frequent itemset has at least an even share of the minimum count in some partition. So each
        partition proposes those that reach that share there, and none is missed.
        """
        partitions = transactions.partitions
        share, each = -(-min_count // len(partitions)), -(-limit // len(partitions))
        start = 0
        while start < len(self.level):
            proposals = list(partitions.stream(Occurrences.extensions, self.level.items[start:], share, each))
            done = min(rows for _, rows in proposals)
            keys = np.sort(np.concatenate([keys for keys, _ in proposals]))
            keys = keys[(np.diff(keys, prepend=-1) > 0) & (keys >> 32 < done)] + (start << 32)
            yield _find_subsets(keys, self.level.subsets, self.level.last_items, self.children)
            start += done


@kernel
def _children(subsets: Array, prefix_count: int) -> tuple[Array, int, int]:
    """Where each prefix's itemsets begin, how many pairs of siblings there are, and the largest family."""
    children = np.zeros(prefix_count + 1, np.uint32)
    for prefix in subsets[:, -1]:
        children[prefix + 1] += 1
    joins = most = np.int64(0)
    for prefix in range(prefix_count):
        siblings = np.int64(children[prefix + 1])
        joins, most = joins + siblings * (siblings - 1) // 2, max(most, siblings)
        children[prefix + 1] += children[prefix]
    return children, int(joins), int(most)


@kernel
def _find_subsets(keys: Array, subsets: Array, last_items: Array, children: Array) -> Array:
    """The candidates `itemset << 32 | added item` whose subsets are all frequent."""
    size = subsets.shape[1]
    found = np.empty((len(keys), size + 1), np.uint32)
    filled = 0
    for key in keys:
        itemset, item = key >> 32, key & 0xFFFFFFFF
        for drop in range(size):
            subset = subsets[itemset, drop]
            low, end = np.int64(children[subset]), np.int64(children[subset + 1])
            span = end - low
            while span > 1:
                low += (span >> 1) * (last_items[low + (span >> 1)] <= item)
                span -= span >> 1
            if low == end or last_items[low] != item:
                break
            found[filled, drop] = low
        else:
            found[filled, size] = itemset
            filled += 1
    return found[:filled]


@kernel
def _join(subsets: Array, last_items: Array, children: Array, left: int, joined: Array) -> tuple[int, int]:
    """Join itemsets from `left` on with their later siblings, until `joined` is full.

    Returns the rows filled and the next `left`.
    """
    size = subsets.shape[1]
    cursors, stops = np.empty(size, np.uint32), np.empty(size, np.uint32)
    filled = 0
    while left < len(subsets):
        siblings_end = children[subsets[left, size - 1] + 1]
        if filled + siblings_end - left - 1 > len(joined):
            break
        if siblings_end > left + 1:
            for drop in range(size - 1):
                cursors[drop], stops[drop] = children[subsets[left, drop]], children[subsets[left, drop] + 1]
        for right in range(left + 1, siblings_end):
            item = last_items[right]
            for drop in range(size - 1):
                cursor, stop = cursors[drop], stops[drop]
                while cursor < stop and last_items[cursor] < item:
                    cursor = np.uint32(cursor + 1)
                cursors[drop] = joined[filled, drop] = cursor
                if cursor == stop or last_items[cursor] != item:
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
def _items_of(subsets: Array, below_items: Array) -> Array:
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
def put_rows(tallies: Array, rows: Array, counted: Array) -> None:
    """`tallies[rows] = counted`, which numpy does slowly for such short rows."""
    for at, row in enumerate(rows):
        for column in range(3):
            tallies[row, column] = counted[at, column]


@kernel
def keep_at_least(
    min_count: int, subsets: Array, tallies: Array, implied: Array, below_tallies: Array, below_items: Array
) -> Array:
    """Move the frequent candidates to the front, noting newly found implied items. Gives their last items."""
    last_items, kept = np.empty(len(subsets), np.int32), 0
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
        last_items[kept] = below_items[subsets[kept, subsets.shape[1] - 2]]
        kept += 1
    return last_items[:kept]
