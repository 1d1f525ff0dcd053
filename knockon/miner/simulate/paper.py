"""The synthetic table on which MapReduce-Apriori was measured."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.engine.arrays import Integers
from knockon.miner.simulate.fleet import Fleet

THRESHOLDS = (0.7, 1.0)
SLOT_S = 60
MAX_CELLS = 1_000_000_000
PIECE_CELLS = 1 << 22


def paper_table(nodes: int, attributes: int, slots: int, seed: int = 0) -> pa.Table:
    """An event wherever a node's attribute, uniform on 0 to 1 in each slot, is above its own threshold."""
    return pa.concat_tables(paper_pieces(nodes, attributes, slots, seed))


def paper_pieces(nodes: int, attributes: int, slots: int, seed: int = 0) -> Iterator[pa.Table]:
    """The same in order of time, some slots or a part of one at once, so that any shape fits in memory."""
    items = nodes * attributes
    if not 0 < items * slots <= MAX_CELLS:
        raise InputError(f"nodes × attributes × slots must be between 1 and {MAX_CELLS:,}")
    values, height = _draws(seed, items), max(1, PIECE_CELLS // items)
    for first_slot, first_item in product(range(0, slots, height), range(0, items, PIECE_CELLS)):
        thresholds = _draws(seed, first_item).uniform(*THRESHOLDS, min(PIECE_CELLS, items - first_item))
        shape = min(height, slots - first_slot), len(thresholds)
        slot, item = np.nonzero(values.random(shape) > thresholds)
        node, attribute = np.divmod(first_item + item, attributes)
        seconds = int(Fleet().start) + (first_slot + slot) * SLOT_S
        time = pa.array(seconds * 10**6, pa.timestamp("us", "UTC"))
        yield pa.table({"time": time, "host": _names("n", node), "event": _names("e", attribute)})


def _draws(seed: int, skipped: int) -> np.random.Generator:
    """A seed's numbers are every item's threshold, and then every slot's values."""
    return np.random.Generator(np.random.PCG64(seed).advance(skipped))


def _names(letter: str, numbers: Integers) -> pa.Array:
    return pc.binary_replace_slice(pa.array(numbers + 1).cast(pa.string()), 0, 0, letter)
