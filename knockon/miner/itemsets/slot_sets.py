"""The slots in which each item of one partition is active, and the counting of itemsets in them.

`itemsets` is a matrix of item codes, one itemset a row, each row ascending and the rows sorted.
A tally is a row (count, first slot, last slot).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import intrinsic
from numpy.typing import NDArray

from knockon.engine.kernels import kernel

Array = NDArray[Any]

COUNT, FIRST, LAST = range(3)
EMPTY_TALLY = np.array([0, 2**62, -(2**62)])
ALL_TIME = np.empty((0, 2), np.int64)
BLOCK_WORDS = 256  # so that the bitsets in use stay in the processor's cache
END_OF_ROW = -1


@dataclass(frozen=True)
class Rows:
    """Transactions: `codes[offsets[i]:offsets[i + 1]]` are active in `slots[i]`, which ascend."""

    slots: Array
    offsets: Array
    codes: Array

    def __len__(self) -> int:
        return len(self.slots)


class Bitsets:
    """One bit for each item and transaction: the quick form for dense data."""

    def __init__(self, rows: Rows, recode: Array, item_count: int) -> None:
        words = -(-len(rows.slots) // 64)
        blocks = max(1, -(-words // BLOCK_WORDS))
        self.slots = rows.slots
        self.bits = np.zeros((blocks, max(1, item_count), -(-words // blocks)), np.uint64)
        _set_bits(rows.offsets, rows.codes, recode, self.bits)

    def tally(self, itemsets: Array, windows: Array) -> Array:
        tallies = np.tile(EMPTY_TALLY, (len(itemsets), 1))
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

    def __init__(self, rows: Rows, recode: Array, item_count: int) -> None:
        self.starts, transactions, self.places, self.items = _invert(
            rows.offsets, rows.codes, recode, item_count
        )
        self.slots = rows.slots.take(transactions)

    def tally(self, itemsets: Array, windows: Array) -> Array:
        tallies = np.tile(EMPTY_TALLY, (len(itemsets), 1))
        _tally_projected(self.starts, self.slots, self.places, self.items, itemsets, windows, tallies)
        return tallies

    def pairs_at_share(self, shares: Array, first_item: int, limit: int) -> tuple[Array, int]:
        """About `limit` pairs `a << 32 | b` with b in `shares[a]` of a's rows here, and the next a."""
        return _pairs_at_share(self.starts, self.places, self.items, shares, first_item, limit)


def merge_tallies(earlier: Array, later: Array) -> Array:
    merged = earlier + later
    np.minimum(earlier[:, FIRST], later[:, FIRST], out=merged[:, FIRST])
    np.maximum(earlier[:, LAST], later[:, LAST], out=merged[:, LAST])
    return merged


@intrinsic  # type: ignore[untyped-decorator]
def _popcount(context: Any, word: Any) -> Any:
    return int64(uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@kernel
def _set_bits(offsets: Array, codes: Array, recode: Array, bits: Array) -> None:
    for row in range(len(offsets) - 1):
        block, word = (row >> 6) // bits.shape[2], (row >> 6) % bits.shape[2]
        bit = uint64(1) << uint64(row & 63)
        for at in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            item = recode[np.uint32(codes[at])]
            # A dropped item sets no bit of item 0, which is quicker than a branch.
            bits[uint64(block), np.uint32(max(item, 0)), uint64(word)] |= bit * uint64(item >= 0)


@kernel
def _invert(offsets: Array, codes: Array, recode: Array, item_count: int) -> tuple[Array, ...]:
    """Sort the kept items by item and back by transaction, which orders each row and drops its repeats."""
    row_count = len(offsets) - 1
    starts = np.zeros(item_count + 1, np.int64)
    row_ends = np.empty(row_count, np.int64)
    latest_row = np.full(item_count, -1, np.int64)
    items = np.empty(offsets[-1] - offsets[0] + row_count, np.int32)
    size = 0
    for row in range(row_count):
        for code in codes[offsets[row] : offsets[row + 1]]:
            item = recode[code]
            if item >= 0 and latest_row[item] != row:
                latest_row[item] = row
                starts[item + 1] += 1
                items[size] = item
                size += 1
        row_ends[row] = size
        items[size] = END_OF_ROW
        size += 1
    for item in range(item_count):
        starts[item + 1] += starts[item]

    rows = np.empty(starts[-1], np.int32)
    filled = starts.copy()
    row = 0
    for item in items[:size]:
        if item == END_OF_ROW:
            row += 1
        else:
            rows[filled[item]] = row
            filled[item] += 1

    places = np.empty(len(rows), np.uint32)
    for item in range(item_count - 1, -1, -1):
        for occurrence in range(starts[item], starts[item + 1]):
            row = rows[occurrence]
            row_ends[row] -= 1
            items[row_ends[row]] = item
            places[occurrence] = row_ends[row]
    return starts, rows, places, items[:size]


@kernel
def _pairs_at_share(
    starts: Array, places: Array, items: Array, shares: Array, item: int, limit: int
) -> tuple[Array, int]:
    # Each item counts its partners up from its own start, past all earlier counts, so none needs clearing.
    together = np.zeros(len(starts), np.int64)
    pairs = np.empty(limit + len(starts), np.int64)
    found = 0
    while item < len(shares) and found < limit:
        zero = starts[item]
        needed = zero + max(1, int(np.ceil(shares[item] * (starts[item + 1] - zero))))
        for start in places[zero : starts[item + 1]]:
            place = uint64(start + 1)
            while items[place] != END_OF_ROW:
                partner = np.uint32(items[place])
                count = max(together[partner], zero) + 1
                together[partner] = count
                if count == needed:
                    pairs[found] = item << 32 | partner
                    found += 1
                place += uint64(1)
        item += 1
    return pairs[:found], item


@kernel
def _tally_projected(
    starts: Array, slots: Array, places: Array, items: Array, itemsets: Array, windows: Array, tallies: Array
) -> None:
    """Tally the itemsets that share a first (rarest) item on bitsets of that item's transactions alone."""
    column_of = np.zeros(len(starts), np.int32)  # column 0 takes the items that no itemset has
    begin = 0
    while begin < len(itemsets):
        rarest = itemsets[begin, 0]
        end, columns = begin, 1
        while end < len(itemsets) and itemsets[end, 0] == rarest:
            for item in itemsets[end]:
                if not column_of[item]:
                    column_of[item] = columns
                    columns += 1
            end += 1
        for first in range(starts[rarest], starts[rarest + 1], BLOCK_WORDS * 64):
            stop = min(first + BLOCK_WORDS * 64, starts[rarest + 1])
            bits = _project(places[first:stop], items, column_of, columns)
            run = slice(begin, end)
            _tally(bits, column_of, slots[first:stop], itemsets[run], windows[run], tallies[run])
        for item in itemsets[begin:end].flat:
            column_of[item] = 0
        begin = end


@kernel
def _project(places: Array, items: Array, column_of: Array, columns: int) -> Array:
    """Bitsets with a bit for each of an item's occurrences, of that item and those after it in the row."""
    bits = np.zeros((columns, (len(places) + 63) >> 6), np.uint64)
    bits[column_of[items[places[0]]]] = ~uint64(0)
    if len(places) & 63:
        bits[column_of[items[places[0]]], -1] >>= uint64(64 - (len(places) & 63))
    for row in range(len(places) if columns > 2 else 0):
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
        count = 0
        for word in range(words):
            count += _popcount(prefixes[last_item, word] & bits[column, word])
        if not count:
            continue
        if not tallies[row, COUNT]:
            word = 0
            while not prefixes[last_item, word] & bits[column, word]:
                word += 1
            both = prefixes[last_item, word] & bits[column, word]
            tallies[row, FIRST] = slots[word * 64 + int64(trailing_zeros(both))]
        word = words - 1
        while not prefixes[last_item, word] & bits[column, word]:
            word -= 1
        both = prefixes[last_item, word] & bits[column, word]
        tallies[row, LAST] = slots[word * 64 + 63 - int64(leading_zeros(both))]
        tallies[row, COUNT] += count


@kernel
def _bisect(slots: Array, slot: int) -> int:
    """`np.searchsorted`, which takes numba seconds to compile."""
    low, high = 0, len(slots)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if slots[middle] < slot else (low, middle)
    return low


@kernel
def _count_between(left: Array, right: Array, begin: int, end: int) -> int:
    """How many of the bits `begin:end` both sets have."""
    count = 0
    for word in range(uint64(begin >> 6), uint64(end >> 6)):
        count += _popcount(left[word] & right[word])
    for edge, sign in ((begin, -1), (end, 1)):
        if edge & 63:
            count += sign * _popcount((left[edge >> 6] & right[edge >> 6]) << uint64(64 - (edge & 63)))
    return count
