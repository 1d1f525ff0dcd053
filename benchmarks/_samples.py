"""A store of samples, as large as a benchmark needs."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from knockon.reading.importing import import_source
from knockon.sources.shapes import TIME
from knockon.store import Store

START, INTERVAL_S, HOSTS = 1798761600, 60, 1000
ATTRIBUTES = ["cpu", "mem", *(f"metric_{number}" for number in range(36))]
ROWS_AN_IMPORT = 1_000_000


def sample_store(folder: Path, rows: int) -> Store:
    """Percentages with one decimal, from every host each minute, imported in order of time."""
    store, chance = Store(folder, create=True), np.random.default_rng(1)
    hosts = pa.array([f"host{number:04}" for number in range(HOSTS)])
    for first in range(0, rows, ROWS_AN_IMPORT):
        row = np.arange(first, min(rows, first + ROWS_AN_IMPORT))
        times = pa.array((START + row // HOSTS * INTERVAL_S) * 10**6, TIME)
        values = {name: chance.integers(0, 1001, len(row)) / 10 for name in ATTRIBUTES}
        import_source(pa.table({"time": times, "host": hosts.take(row % HOSTS), **values}), store)
    return store
