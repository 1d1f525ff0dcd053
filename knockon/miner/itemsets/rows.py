"""Transactions as rows of item codes, and turning them on their side. `recode` maps a dropped item to -1."""

from dataclasses import dataclass

import numpy as np
from numba import uint64

from knockon.engine.arrays import Array
from knockon.engine.kernels import kernel

END_OF_ROW = -1


@dataclass(frozen=True)
class TransactionRows:
    """Transactions: `codes[offsets[i]:offsets[i + 1]]` are active in `slots[i]`, which ascend."""

    slots: Array
    offsets: Array
    codes: Array

    def __len__(self) -> int:
        return len(self.slots)


@kernel
def set_bits(offsets: Array, codes: Array, recode: Array, bits: Array) -> None:
    """Set `bits[block, item, word]` for each item of each row."""
    for row in range(len(offsets) - 1):
        block, word = (row >> 6) // bits.shape[2], (row >> 6) % bits.shape[2]
        bit = uint64(1) << uint64(row & 63)
        for at in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            item = recode[np.uint32(codes[at])]
            # A dropped item sets no bit of item 0, which is quicker than a branch.
            bits[uint64(block), np.uint32(max(item, 0)), uint64(word)] |= bit * uint64(item >= 0)


@kernel
def invert(offsets: Array, codes: Array, recode: Array, item_count: int) -> tuple[Array, ...]:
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
