"""Seeded data for the learners' benchmarks, and the quality of a model on fresh rows of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.signal import lfilter

COLUMNS = 20
CLUSTERS = 8
STATES = 4
ROWS_A_HOST = 10_000


@dataclass
class Data:
    x: np.ndarray
    y: np.ndarray

    def table(self, labelled: bool = False) -> pa.Table:
        place = np.arange(len(self.x))
        hosts = pa.array([f"host{number:03}" for number in range(len(place) // ROWS_A_HOST + 1)])
        columns = {
            "time": pa.array(place % ROWS_A_HOST * 60_000_000, pa.timestamp("us", "UTC")),
            "host": hosts.take(place // ROWS_A_HOST),
            **{f"m{number}": np.ascontiguousarray(values) for number, values in enumerate(self.x.T)},
        }
        return pa.table(columns | ({"label": pa.array(self.y).cast(pa.string())} if labelled else {}))


Maker = Callable[[int, int], Data]
"""Called with the rows and their seed. The truth behind the rows is the same for any seed."""


def _in_units(x: np.ndarray) -> np.ndarray:
    return (x + 5) * np.geomspace(0.01, 1000, COLUMNS)


def _around(centres: np.ndarray, y: np.ndarray, random: np.random.Generator) -> Data:
    widths = np.random.default_rng(1).uniform(0.6, 1.4, centres.shape)
    return Data(_in_units(centres[y] + widths[y] * random.normal(size=(len(y), COLUMNS))), y)


def blobs(rows: int, seed: int) -> Data:
    """Overlapping clusters of unequal size and shape."""
    random, shares = np.random.default_rng(seed), np.linspace(1, 3, CLUSTERS)
    centres = np.random.default_rng(0).normal(0, 0.8, (CLUSTERS, COLUMNS))
    return _around(centres, random.choice(CLUSTERS, rows, p=shares / shares.sum()), random)


def regimes(rows: int, seed: int) -> Data:
    """States that last about 30 rows, and that a single row cannot tell apart."""
    random = np.random.default_rng(seed)
    runs = np.cumsum(random.random(rows) < 1 / 30)
    centres = np.random.default_rng(0).normal(0, 0.4, (STATES, COLUMNS))
    return _around(centres, random.integers(STATES, size=rows + 1)[runs], random)


def _correlated(rows: int, random: np.random.Generator) -> np.ndarray:
    return np.asarray(lfilter([0.6], [1, -0.8], random.normal(size=(rows, COLUMNS)), axis=1))


def linear(rows: int, seed: int) -> Data:
    """Correlated columns, and two classes split by a plane and noise."""
    random = np.random.default_rng(seed)
    x = _correlated(rows, random)
    odds = x @ np.random.default_rng(0).normal(size=COLUMNS) + random.logistic(size=rows)
    return Data(_in_units(x), (odds > 1).astype(int))


def curved(rows: int, seed: int) -> Data:
    """Three classes with curved borders and noise."""
    random = np.random.default_rng(seed)
    x = _correlated(rows, random)
    odds = np.column_stack([x[:, 0] * x[:, 7], np.abs(x[:, 3]) - x[:, 12], np.sin(2 * x[:, 16])])
    return Data(_in_units(x), (3 * odds + random.gumbel(size=odds.shape)).argmax(axis=1))


def scored(pmml: bytes, data: Data, output: str) -> np.ndarray:
    from knockon import load_model

    return np.asarray(load_model(pmml).predict_batch(data.table())[output].to_numpy())
