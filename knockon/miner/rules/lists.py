"""Grouping by integer codes, and many lists kept in one array."""

from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Array, Flags, Integers, bounds_of
from knockon.engine.kernels import kernel


class Lists(NamedTuple):
    """List i is `values[bounds[i] : bounds[i + 1]]`."""

    bounds: Integers
    values: Array

    @classmethod
    def by_code(cls, codes: Array, count: int = 0) -> "Lists":
        """For each code from 0, the places that have it, in order. There are at least `count` lists.

        >>> Lists.by_code(np.array([2, 0, 2])).take(np.array([2, 1, 0])).values.tolist()
        [0, 2, 1]
        """
        bounds, places = bounds_of(np.bincount(codes, minlength=count)), np.empty(len(codes), np.int64)
        _counting_sort(codes.astype(np.int64, copy=False), bounds.copy(), places)
        return cls(bounds, places)

    @property
    def counts(self) -> Integers:
        return np.diff(self.bounds)

    def of(self, number: int) -> Array:
        return self.values[self.bounds[number] : self.bounds[number + 1]]

    def take(self, numbers: Integers) -> "Lists":
        counts = self.bounds[numbers + 1] - self.bounds[numbers]
        bounds = bounds_of(counts)
        return Lists(
            bounds, self.values[(self.bounds[numbers] - bounds[:-1]).repeat(counts) + np.arange(bounds[-1])]
        )

    def where(self, kept: Flags) -> "Lists":
        """The same lists, with only the flagged values."""
        return Lists(bounds_of(kept)[self.bounds], self.values[kept])


def order_by(codes: Array) -> Integers:
    """A stable argsort of codes from 0, several times as quick as numpy's where they are many."""
    return (
        codes.argsort(kind="stable")
        if len(codes) < codes.max(initial=0) // 16
        else Lists.by_code(codes).values
    )


def numbered(codes: Array) -> tuple[Integers, Integers]:
    """The distinct codes from -1, in order, and each one's place among them. Quicker than `np.unique`."""
    if 16 * len(codes) < codes.max(initial=0):
        return np.unique(codes, return_inverse=True)
    present = np.bincount(codes + 1) > 0
    return np.flatnonzero(present) - 1, present.cumsum()[codes + 1] - 1


def count_distinct(codes: Array) -> int:
    return len(numbered(codes)[0])


def find(known: Array, wanted: Array) -> tuple[Integers, Flags]:
    """Where each wanted value is among the known ones, which are in order, and whether it is there at all."""
    if not len(known):
        return np.zeros(len(wanted), np.int64), np.zeros(len(wanted), np.bool_)
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return places, known[places] == wanted


@kernel
def _counting_sort(codes: Integers, free: Integers, places: Integers) -> None:
    for place in range(len(codes)):
        places[free[codes[place]]] = place
        free[codes[place]] += 1
