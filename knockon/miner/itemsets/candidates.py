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
from knockon.engine.kernels import int64, kernel
from knockon.miner.itemsets.slot_sets import COUNT, FIRST, LAST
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
        if self.below is None:
            return self.last_items.reshape(-1, 1)
        return self.below.items_of(self.subsets, np.arange(len(self)))

    def items_of(self, candidates: Array, rows: Array) -> Array:
        """The items of some of the next level's candidates."""
        items = np.empty((len(rows), self.size + 1), np.int32)
        _items_of(candidates, rows, self.items, items)
        return items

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
    children = np.zeros(prefix_count + 1, np.uint32)
    joins, most_siblings = _children(level.subsets, children)
    start = 0
    if transactions.dense or joins * ROWS_PER_JOIN < level.counts.sum():
        while start < len(level):
            subsets = np.empty((min(max(limit, most_siblings), joins), level.size + 1), np.uint32)
            filled, start = _join(level.subsets, level.last_items, children, start, subsets)
            yield subsets[:filled]
    # In sparse data nearly all that a join gives never occurs, so the transactions propose instead.
    while start < len(level):
        proposals = transactions.extensions(level.items[start:], min_count, limit)
        done = min(rows for _, rows in proposals)
        keys = np.sort(np.concatenate([keys for keys, _ in proposals]))
        keys = keys[(np.diff(keys, prepend=-1) > 0) & (keys >> 32 < done)] + (start << 32)
        subsets = np.empty((len(keys), level.size + 1), np.uint32)
        yield subsets[: _find_subsets(keys, level.subsets, level.last_items, children, subsets)]
        start += done


@kernel
def _children(subsets: Array, children: Array) -> tuple[int, int]:
    """Write where each prefix's itemsets begin. Returns the pairs of siblings, and the most of one prefix."""
    for prefix in subsets[:, -1]:
        children[prefix + 1] += 1
    joins = most = 0
    for prefix in range(len(children) - 1):
        siblings = int64(children[prefix + 1])
        joins, most = joins + siblings * (siblings - 1) // 2, max(most, siblings)
        children[prefix + 1] += children[prefix]
    return joins, most


@kernel
def _find_subsets(keys: Array, subsets: Array, last_items: Array, children: Array, found: Array) -> int:
    """Write the candidates `itemset << 32 | added item` whose subsets are all frequent. Returns how many."""
    size = subsets.shape[1]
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
    return filled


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
    subsets: Array, below_tallies: Array, below_implied: Array, min_slots: int, tallies: Array, implied: Array
) -> Array:
    """Write each candidate's tally and implied item as far as its subsets tell; return the rows to count.

    An item implied within a subset is implied in the candidate, which then has the very slots of its
    subset without that item. A candidate whose subsets' lifetimes share fewer than `min_slots` is dropped.
    A row to count gets, for now, the count of its rarest subset and the item that this lacks.
    """
    to_count, waiting = np.empty(len(subsets), np.int64), 0
    for row in range(len(subsets)):
        least, first, last = 2**61, -(2**61), 2**61
        for drop in range(subsets.shape[1] - 1, -1, -1):
            subset = subsets[row, drop]
            position = below_implied[subset]
            if position != NONE_IMPLIED:
                implied[row] = position + (position >= drop)
                for column in range(3):
                    tallies[row, column] = below_tallies[subsets[row, implied[row]], column]
                break
            least = min(least, below_tallies[subset, COUNT] << 7 | drop)
            first, last = max(first, below_tallies[subset, FIRST]), min(last, below_tallies[subset, LAST])
        else:
            overlaps = last - first + 1 >= min_slots
            tallies[row, COUNT], implied[row], to_count[waiting] = (least >> 7) * overlaps, least & 127, row
            waiting += overlaps
    return to_count[:waiting]


@kernel
def _items_of(subsets: Array, rows: Array, below_items: Array, items: Array) -> None:
    """The candidates' items: the prefix's, then the last of the sibling that it was joined with."""
    size = below_items.shape[1]
    for at in range(len(rows)):
        row = np.uint64(rows[at])
        prefix = subsets[row, size]
        for position in range(size):
            items[at, position] = below_items[prefix, position]
        items[at, size] = below_items[subsets[row, size - 1], size - 1]


@kernel
def put_counted(rows: Array, counted: Array, tallies: Array, implied: Array) -> None:
    """Give these rows their tallies. An item stays implied if the count is that of the subset without it."""
    for at in range(len(rows)):
        row = np.uint64(rows[at])
        implied[row] = implied[row] if counted[at, COUNT] == tallies[row, COUNT] else NONE_IMPLIED
        for column in range(3):
            tallies[row, column] = counted[at, column]


@kernel
def keep_at_least(
    min_count: int, subsets: Array, tallies: Array, implied: Array, below_items: Array
) -> Array:
    """Move the frequent candidates to the front, and give their last items."""
    last_items, kept = np.empty(len(subsets), np.int32), 0
    for row in range(len(subsets)):
        if tallies[row, COUNT] < min_count:
            continue
        if kept < row:
            implied[kept] = implied[row]
            for drop in range(subsets.shape[1]):
                subsets[kept, drop] = subsets[row, drop]
            for column in range(3):
                tallies[kept, column] = tallies[row, column]
        last_items[kept] = below_items[subsets[row, subsets.shape[1] - 2]]
        kept += 1
    return last_items[:kept]
