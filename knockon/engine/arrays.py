"""The types of numpy arrays, and the indexing of many lists that are kept in one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


def bounds_of(counts: Integers | Flags) -> Integers:
    """Where each of the lists of these lengths begins in one array, and where the last one ends."""
    bounds = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=bounds[1:])
    return bounds


def expand(counts: Integers) -> tuple[Integers, Integers]:
    """`counts[i]` rows for each i: the i, and a number from 0.

    >>> [column.tolist() for column in expand(np.array([2, 0, 1]))]
    [[0, 0, 2], [0, 1, 0]]
    """
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - bounds_of(counts)[owner]
