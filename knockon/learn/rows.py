"""One partition's rows, as a learner sees them."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np

from knockon.engine.arrays import Array

T = TypeVar("T")

BLOCK_ROWS = 8192  # with the arrays made from it, a block stays in the processor's cache


@dataclass(frozen=True)
class Rows:
    x: Array
    """float32, rows by columns. Each column has mean 0 and variance 1, and a missing value is 0."""
    seen: Array | None = None
    """True where `x` was not missing; None if nothing was."""
    y: Array | None = None
    """The number of each row's class."""
    host: Array | None = None
    """For a sequential learner, a number for each row's host."""
    order: Array | None = None
    """Ascends with time, to tell the earlier rows from the later."""
    draw: Array | None = None
    """A draw from [0, 1) that is the same wherever the row lies, so samples are too."""
    least_group: int = 0
    """At a federated site, no part of a summary may be the sum of fewer rows than this."""

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, chosen: slice | Array) -> "Rows":
        parts: list[Any] = [getattr(self, field.name) for field in fields(self)]
        picked: list[Any] = [part[chosen] if isinstance(part, np.ndarray) else part for part in parts]
        return Rows(*picked)

    def blocks(self) -> Iterator["Rows"]:
        return (self[first : first + BLOCK_ROWS] for first in range(0, max(len(self), 1), BLOCK_ROWS))

    def total(self, function: Callable[..., T], *args: Any) -> T:
        """The sum of `function(block, *args)`, which is quicker than one call on all rows."""
        return functools.reduce(add, (function(block, *args) for block in self.blocks()))

    def starts(self) -> Array:
        """True at each host's first row."""
        assert self.host is not None, "only a sequential learner's rows have hosts"
        return np.asarray(np.diff(self.host, prepend=-1) != 0)

    def sum_seen(self, values: Array) -> Array:
        """For `values` of k by columns: the sums over each row's seen columns, to broadcast to k by rows."""
        return values.sum(axis=1, keepdims=True) if self.seen is None else values @ self.seen.T


def add(first: T, second: T) -> T:
    """The sum of two summaries. Arrays add in double precision.

    >>> add((1, {"a": 2}), (10, {"a": 20, "b": 30}))
    (11, {'a': 22, 'b': 30})
    """
    one: Any = first
    other: Any = second
    if isinstance(one, tuple):
        one = getattr(one, "_make", tuple)(map(add, one, other))
    elif isinstance(one, dict):
        one = one | {key: add(one[key], value) if key in one else value for key, value in other.items()}
    elif isinstance(one, np.ndarray | np.floating):
        one = np.add(one, other, dtype=np.float64)
    else:
        one = one + other
    result: T = one
    return result
