"""The synthetic table on which MapReduce-Apriori was measured."""

import numpy as np
import pyarrow as pa

from knockon.core.errors import InputError
from knockon.miner.simulate.fleet import Fleet

THRESHOLDS = (0.7, 1.0)
SLOT_S = 60
MAX_CELLS = 1_000_000_000


def paper_table(nodes: int, attributes: int, slots: int, seed: int = 0) -> pa.Table:
    """An event wherever a node's attribute, uniform on 0 to 1 in each slot, is above its own threshold."""
    if not 0 < nodes * attributes * slots <= MAX_CELLS:
        raise InputError(f"nodes × attributes × slots must be between 1 and {MAX_CELLS:,}")
    random = np.random.default_rng(seed)
    thresholds = random.uniform(*THRESHOLDS, nodes * attributes)
    above = [np.flatnonzero(random.random(len(thresholds)) > thresholds) for _ in range(slots)]
    slot = np.repeat(np.arange(slots), [len(items) for items in above])
    node, attribute = np.divmod(np.concatenate(above), attributes)
    return pa.table(
        {
            "time": pa.array((int(Fleet().start) + slot * SLOT_S) * 10**6, pa.timestamp("us", "UTC")),
            "host": pa.array([f"n{number + 1}" for number in range(nodes)]).take(node),
            "event": pa.array([f"e{number + 1}" for number in range(attributes)]).take(attribute),
        }
    )
