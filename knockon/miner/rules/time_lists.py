"""Many ordered lists of times in one array, with a key for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Array, Flags, Integers, bounds_of, expand
from knockon.engine.kernels import kernel
from knockon.miner.rules.parameters import Keys, Times


class TimeLists(NamedTuple):
    """The times of `keys[i]` are `times[bounds[i] : bounds[i + 1]]`. The keys are in order."""

    keys: Keys
    bounds: Integers
    times: Times

    @property
    def counts(self) -> Integers:
        return np.diff(self.bounds)

    @property
    def owners(self) -> Integers:
        """For each time, the place of its key."""
        return np.repeat(np.arange(len(self.keys)), self.counts)

    def at(self, place: int) -> Times:
        return self.times[self.bounds[place] : self.bounds[place + 1]]

    def take(self, places: Integers) -> "TimeLists":
        owner, nth = expand(self.counts[places])
        return TimeLists(
            self.keys[places], bounds_of(self.counts[places]), self.times[self.bounds[places][owner] + nth]
        )

    def only(self, keys: Keys) -> "TimeLists":
        places, present = find(self.keys, keys)
        return self.take(places[present])

    def where(self, kept: Flags) -> "TimeLists":
        return TimeLists(self.keys, bounds_of(kept)[self.bounds], self.times[kept])

    def opens_episode(self, gap: int) -> Flags:
        """For each time, whether more than `gap` has passed since the one before."""
        opens = np.diff(self.times, prepend=self.times[:1]) > gap
        opens[self.bounds[:-1][self.counts > 0]] = True
        return opens

    def total(self, flags: Flags) -> Integers:
        """How many of each key's times are flagged."""
        return np.diff(bounds_of(flags)[self.bounds])


def join(pieces: Sequence[TimeLists]) -> TimeLists:
    """One list for each key, from pieces that follow each other in time."""
    keys = union([piece.keys for piece in pieces])
    places = [np.searchsorted(keys, piece.keys) for piece in pieces]
    counts = np.zeros(len(keys), np.int64)
    for piece, place in zip(pieces, places, strict=True):
        counts[place] += piece.counts
    bounds = bounds_of(counts)
    times, free = np.empty(bounds[-1], np.int64), bounds[:-1].copy()
    for piece, place in zip(pieces, places, strict=True):
        times[np.repeat(free[place] - piece.bounds[:-1], piece.counts) + np.arange(len(piece.times))] = (
            piece.times
        )
        free[place] += piece.counts
    # An alert can begin before one that fired on an earlier day.
    falls = np.flatnonzero(times[1:] < times[:-1]) + 1
    owners = bounds.searchsorted(falls, "right") - 1
    for owner in np.unique(owners[bounds[owners] != falls]):
        times[bounds[owner] : bounds[owner + 1]].sort()
    return TimeLists(keys, bounds, times)


def union(arrays: Sequence[Array]) -> Array:
    """The distinct values in order. On keys, this is several times as fast as `np.unique`."""
    values = np.sort(np.concatenate(arrays))
    distinct: Array = values[np.append(True, values[1:] != values[:-1])[: len(values)]]
    return distinct


def find(known: Array, wanted: Array) -> tuple[Integers, Flags]:
    """Where each wanted key is among the known ones, and whether it is there at all."""
    if not len(known):
        return np.zeros(len(wanted), np.int64), np.zeros(len(wanted), np.bool_)
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return places, known[places] == wanted


def sorted_together(major: Integers, minor: Integers) -> tuple[Integers, Integers]:
    """Sort two columns of 32-bit numbers as pairs. One packed sort is far quicker than an argsort.

    >>> [column.tolist() for column in sorted_together(np.array([1, -4, 1]), np.array([3, 0, -2]))]
    [[-4, 1, 1], [0, -2, 3]]
    """
    packed = major << 32
    packed += minor
    packed.sort()
    minor = packed.astype(np.int32).astype(np.int64)
    packed -= minor
    packed >>= 32
    return packed, minor


@kernel
def spaced_out(times: Times, bounds: Integers, rest: int) -> Flags:
    """Flag each list's first time, and then each that is more than `rest` after the last one flagged."""
    kept = np.zeros(len(times), np.bool_)
    for place in range(len(bounds) - 1):
        latest = bounds[place]
        for at in range(bounds[place], bounds[place + 1]):
            if at == latest or times[at] - times[latest] > rest:
                kept[at] = True
                latest = at
    return kept
