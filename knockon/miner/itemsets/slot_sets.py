"""The slots in which each item of one partition is active, and the counting of itemsets in them.

`itemsets` is a matrix of item codes, one itemset a row, each row ascending and the rows sorted.
A tally is a row (count, first slot, last slot).
"""

import numpy as np
from numba import uint64

from knockon.engine.arrays import Array
from knockon.engine.kernels import int64, kernel
from knockon.miner.itemsets.intrinsics import (
    BLOCK_WORDS,
    STEP_WORDS,
    common_bits,
    leading_zeros,
    popcount,
    prefetch,
    trailing_zeros,
)
from knockon.miner.itemsets.rows import END_OF_ROW, TransactionRows, invert, set_bits

COUNT, FIRST, LAST = range(3)
_ROWS_AHEAD = 8  # An item's transactions lie far apart, and prefetching them halves the time to scan them.
ALL_TIME = np.empty((0, 2), np.int64)


class Bitsets:
    """One bit for each item and transaction: the quick form for dense data."""

    def __init__(self, rows: TransactionRows, recode: Array, item_count: int) -> None:
        steps = -(-len(rows) // (64 * STEP_WORDS))
        blocks = max(1, -(-steps * STEP_WORDS // BLOCK_WORDS))
        self.slots = rows.slots
        self.bits = np.zeros((blocks, max(1, item_count), -(-steps // blocks) * STEP_WORDS), np.uint64)
        set_bits(rows.offsets, rows.codes, recode, self.bits)

    def tally(self, itemsets: Array, windows: Array) -> Array:
        tallies = np.zeros((len(itemsets), 3), np.int64)
        own_column = np.arange(self.bits.shape[1], dtype=np.int32)
        width = self.bits.shape[2] * 64
        for number, block in enumerate(self.bits):
            slots = self.slots[number * width : (number + 1) * width]
            _tally(block, own_column, slots, itemsets, windows, tallies)
        return tallies


class Occurrences:
    """Where each item stands in the transactions: the quick, small form for sparse data.

    Item i's occurrences are `starts[i]:starts[i + 1]` of `slots`, and of `places`, which point into
    `items`: the transactions, each ascending and closed by END_OF_ROW.
    """

    def __init__(self, rows: TransactionRows, recode: Array, item_count: int) -> None:
        self.starts, transactions, self.places, self.items = invert(
            rows.offsets, rows.codes, recode, item_count
        )
        self.slots = rows.slots.take(transactions)

    def tally(self, itemsets: Array, windows: Array) -> Array:
        tallies = np.zeros((len(itemsets), 3), np.int64)
        column_of = np.zeros(len(self.starts), np.int32)
        _tally_projected(
            self.starts, self.slots, self.places, self.items, itemsets, windows, column_of, tallies
        )
        return tallies

    def extensions(self, part: slice, itemsets: Array, min_count: int, limit: int) -> tuple[Array, int]:
        """Each `row << 32 | item` where a later item joins that row's itemset `min_count` times here.

        The part chooses among the first items. Stops after about `limit`, and also returns the rows done.
        """
        found, together = np.empty(limit + len(self.starts), np.int64), np.zeros(len(self.starts), np.int64)
        lists, scratch = (self.starts, self.places, self.items), (np.zeros_like(together, np.int32), together)
        filled, rows = _extensions(*lists, itemsets, part.start, part.step, min_count, limit, found, *scratch)
        return found[:filled], rows


@kernel
def merge_tallies(earlier: Array, later: Array) -> Array:
    """The tallies of two stretches of time as those of both, written over the earlier."""
    for row in range(len(earlier)):
        if not earlier[row, COUNT]:
            earlier[row, FIRST] = later[row, FIRST]
        if later[row, COUNT]:
            earlier[row, LAST] = later[row, LAST]
        earlier[row, COUNT] += later[row, COUNT]
    return earlier


@kernel
def _extensions(
    starts: Array,
    places: Array,
    items: Array,
    itemsets: Array,
    part: int,
    parts: int,
    min_count: int,
    limit: int,
    found: Array,
    column_of: Array,
    together: Array,
) -> tuple[int, int]:
    # Each itemset counts up from its own zero, past all earlier counts, so that none needs clearing.
    row = filled = zero = int64(0)
    while row < len(itemsets) and filled < limit:
        begin, rarest = row, itemsets[row, 0]
        if rarest % parts != part:
            row += 1
            continue
        end, columns = _assign_columns(itemsets, begin, column_of)
        own_places = places[starts[rarest] : starts[rarest + 1]]
        bits = _project(own_places, items, column_of, columns)
        while row < end and filled < limit:
            last_item = itemsets[row, -1]
            for word in range((len(own_places) + 63) >> 6):
                active = ~uint64(0)
                for position in range(itemsets.shape[1]):
                    active &= bits[column_of[itemsets[row, position]], word]
                while active:
                    at = word * 64 + trailing_zeros(active)
                    prefetch(items, own_places[min(at + _ROWS_AHEAD, len(own_places) - 1)])
                    place = uint64(own_places[at])
                    active &= active - uint64(1)
                    while items[place] != last_item:
                        place += uint64(1)
                    while items[place + uint64(1)] != END_OF_ROW:
                        place += uint64(1)
                        item = np.uint32(items[place])
                        together[item] = max(together[item], zero) + 1
                        if together[item] == zero + min_count:
                            found[filled] = row << 32 | item
                            filled += 1
            zero += len(own_places)
            row += 1
        _clear_columns(itemsets, begin, end, column_of)
    return filled, row


@kernel
def _tally_projected(
    starts: Array,
    slots: Array,
    places: Array,
    items: Array,
    itemsets: Array,
    windows: Array,
    column_of: Array,
    tallies: Array,
) -> None:
    """Tally the itemsets that share a first (rarest) item on bitsets of that item's transactions alone."""
    begin = int64(0)
    while begin < len(itemsets):
        rarest = itemsets[begin, 0]
        end, columns = _assign_columns(itemsets, begin, column_of)
        run = slice(begin, end)
        for first in range(starts[rarest], starts[rarest + 1], BLOCK_WORDS * 64):
            stop = min(first + BLOCK_WORDS * 64, starts[rarest + 1])
            bits = _project(places[first:stop], items, column_of, columns)
            _tally(bits, column_of, slots[first:stop], itemsets[run], windows[run], tallies[run])
        _clear_columns(itemsets, begin, end, column_of)
        begin = end


@kernel(no_cpython_wrapper=True)
def _assign_columns(itemsets: Array, begin: int, column_of: Array) -> tuple[int, int]:
    """Number the items of the rows that start like row `begin`, from 1. Returns the next row and number."""
    end, columns = begin, 1
    while end < len(itemsets) and itemsets[end, 0] == itemsets[begin, 0]:
        for position in range(itemsets.shape[1]):
            if not column_of[itemsets[end, position]]:
                column_of[itemsets[end, position]] = columns
                columns += 1
        end += 1
    return end, columns


@kernel(no_cpython_wrapper=True)
def _clear_columns(itemsets: Array, begin: int, end: int, column_of: Array) -> None:
    for row in range(begin, end):
        for position in range(itemsets.shape[1]):
            column_of[itemsets[row, position]] = 0


@kernel(no_cpython_wrapper=True)
def _project(places: Array, items: Array, column_of: Array, columns: int) -> Array:
    """Bitsets over one item's occurrences. Column 1 is that item, and column 0 takes the unwanted ones."""
    bits = np.zeros((columns, -(-len(places) // (64 * STEP_WORDS)) * STEP_WORDS), np.uint64)
    for row in range(0, len(places), 64):
        bits[1, row >> 6] = ~uint64(0) >> uint64(max(0, row + 64 - len(places)))
    for row in range(len(places) if columns > 2 else 0):
        prefetch(items, places[min(row + _ROWS_AHEAD, len(places) - 1)])
        place, bit = uint64(places[row] + 1), uint64(1) << uint64(row & 63)
        while items[place] != END_OF_ROW:
            bits[np.uint32(column_of[np.uint32(items[place])]), row >> 6] |= bit
            place += uint64(1)
    return bits


@kernel
def _tally(
    bits: Array, column_of: Array, slots: Array, itemsets: Array, windows: Array, tallies: Array
) -> None:
    """Add to `tallies`. Bit j of `bits[column_of[item]]` says whether the item is active in `slots[j]`.

    With `windows` (first and last slot, one row an itemset), count only within them and give no lifetime.
    """
    last_item, words = itemsets.shape[1] - 1, bits.shape[1]
    prefixes = np.empty((last_item + 1, words), np.uint64)  # row d: where the first d items are all active
    prefixes[0] = ~uint64(0)
    for row in range(len(itemsets)):
        shared = 0
        while row and shared < last_item and itemsets[row, shared] == itemsets[row - 1, shared]:
            shared += 1
        for depth in range(shared, last_item):
            column = column_of[itemsets[row, depth]]
            for word in range(words):
                prefixes[depth + 1, word] = prefixes[depth, word] & bits[column, word]
        column = column_of[itemsets[row, last_item]]
        if len(windows):
            begin, end = _bisect(slots, windows[row, 0]), _bisect(slots, windows[row, 1] + 1)
            tallies[row, COUNT] += _count_between(prefixes[last_item], bits[column], begin, end)
            continue
        count = common_bits(prefixes, last_item, bits, column)
        if not count:
            continue
        if not tallies[row, COUNT]:
            word = 0
            while not prefixes[last_item, word] & bits[column, word]:
                word += 1
            both = prefixes[last_item, word] & bits[column, word]
            tallies[row, FIRST] = slots[word * 64 + trailing_zeros(both)]
        word = (len(slots) - 1) >> 6
        while not prefixes[last_item, word] & bits[column, word]:
            word -= 1
        both = prefixes[last_item, word] & bits[column, word]
        tallies[row, LAST] = slots[word * 64 + 63 - leading_zeros(both)]
        tallies[row, COUNT] += count


@kernel(no_cpython_wrapper=True)
def _bisect(slots: Array, slot: int) -> int:
    """`np.searchsorted`, which takes numba seconds to compile."""
    low, high = 0, len(slots)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if slots[middle] < slot else (low, middle)
    return low


@kernel(no_cpython_wrapper=True)
def _count_between(left: Array, right: Array, begin: int, end: int) -> int:
    """How many of the bits `begin:end` both sets have."""
    count = 0
    for word in range(uint64(begin >> 6), uint64(end >> 6)):
        count += popcount(left[word] & right[word])
    for edge, sign in ((begin, -1), (end, 1)):
        if edge & 63:
            count += sign * popcount((left[edge >> 6] & right[edge >> 6]) << uint64(64 - (edge & 63)))
    return count
