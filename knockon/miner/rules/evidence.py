"""Log-likelihood ratios, in nats: how strongly counts speak against chance."""

import math

import numpy as np

from knockon.engine.arrays import Array, Floats
from knockon.engine.kernels import kernel


@kernel(nogil=False)
def excess(count: int, chance: float) -> float:
    """The Poisson likelihood ratio of a count above chance; 0 for any other."""
    return count * math.log(count / chance) - count + chance if count > chance else 0.0


def excesses(counts: Array, chances: Array) -> Floats:
    """`excess`, for arrays."""
    counts, chances = np.maximum(counts, chances) + 1e-12, chances + 1e-12
    nats: Floats = counts * np.log(counts / chances) - counts + chances
    return nats


@kernel(no_cpython_wrapper=True)
def excess_past(count: int, chance: float, needed: float) -> float:
    """By how much `excess` passes what is needed, or 0. Most counts are turned down with no logarithm."""
    if (count - chance) * (count - chance) < 2 * needed * chance:
        return 0.0
    return max(0.0, excess(count, chance) - needed)


@kernel(nogil=False)
def binomial_contrast(hits: float, tries: float, other_hits: float, other_tries: float) -> float:
    """The likelihood ratio of two different shares against one."""
    return _fit(hits, tries) + _fit(other_hits, other_tries) - _fit(hits + other_hits, tries + other_tries)


@kernel(no_cpython_wrapper=True)
def _fit(hits: float, tries: float) -> float:
    if hits <= 0 or hits >= tries:
        return 0.0
    return hits * math.log(hits / tries) + (tries - hits) * math.log(1 - hits / tries)
