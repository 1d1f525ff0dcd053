"""Stopping before the itemsets outgrow memory, and saying what would fit."""

from bisect import bisect_left
from collections.abc import Sequence
from math import comb

import numpy as np

from knockon.core.errors import InputError
from knockon.engine.arrays import Array

MAX_BATCH = 1 << 17  # for each worker


class OverBudget(InputError):
    def __init__(self, what: str, budget: int, advice: str) -> None:
        super().__init__(
            f"{what} would pass the memory budget of {budget / 2**20:,.0f} MiB. {advice}, or raise --memory."
        )


def itemset_bytes(size: int) -> int:
    """One itemset's items, subsets and tally, with the copies made in joining batches and in the result."""
    return 2 * (12 * size + 56)


def batch_rows(budget: int, size: int, workers: int) -> int:
    """How many candidates to hold at once: they get a small part of the budget."""
    return max(1, min(MAX_BATCH * workers, budget // (8 * itemset_bytes(size))))


def count_that_fits(counts: Sequence[Array], budget: int, max_size: int) -> int:
    """The lowest count at which all itemsets are sure to fit, given the counts of each size so far."""

    def fits(min_count: int) -> bool:
        sizes = [int(np.count_nonzero(level >= min_count)) for level in counts]
        needed = sum(number * itemset_bytes(size) for size, number in enumerate(sizes, 1))
        while sizes[-1] and len(sizes) < max_size and needed <= budget:
            sizes.append(most_supersets(sizes[-1], len(sizes)))
            needed += sizes[-1] * itemset_bytes(len(sizes))
        return needed <= budget

    return bisect_left(range(int(counts[0].max()) + 1), True, key=fits)


def most_supersets(number: int, size: int) -> int:
    """The Kruskal-Katona bound: how many sets one larger can have all their subsets among `number` sets.

    >>> most_supersets(6, 2), most_supersets(5, 2)
    (4, 2)
    """
    if not number or not size:
        return 0
    items = bisect_left(range(number + size + 1), True, key=lambda items: comb(items, size) > number) - 1
    return comb(items, size + 1) + most_supersets(number - comb(items, size), size - 1)
