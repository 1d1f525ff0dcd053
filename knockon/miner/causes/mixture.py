"""Fit an effect's starts as a sum of sources by EM, and drop the sources that add too little."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knockon.engine.kernels import kernel
from knockon.miner.causes.search import Flags, Floats, Numbers
from knockon.miner.causes.series import bounds_of

MAX_ROUNDS = 60
STEPS_PER_ROUND = 5
SETTLED = 0.01  # nats a round


class Source(NamedTuple):
    """Columns of densities: column i is `densities[j]` at start `rows[j]`, for the next `sizes[i]` values of j."""

    sizes: Numbers
    rows: Numbers
    densities: Floats
    price: float  # nats that it must add; 0 for a source that always stays


class Share(NamedTuple):
    gain: float  # the nats lost without this source
    weights: Floats  # how many starts each of its columns accounts for


class _Design(NamedTuple):
    starts: int
    bounds: Numbers
    rows: Numbers
    densities: Floats
    owners: Numbers  # each column's source


def select(sources: Sequence[Source], starts: int) -> list[Share | None]:
    """Each source's share, or None if it was dropped. Of two that tell the same story, the worse goes first."""
    sizes, rows, densities = (np.concatenate([source[field] for source in sources]) for field in range(3))
    owners = np.repeat(np.arange(len(sources)), [len(source.sizes) for source in sources])
    prices = np.array([source.price for source in sources], np.float64)
    alive, gains, weights = _eliminate(_Design(starts, bounds_of(sizes), rows, densities, owners), prices)
    return [
        Share(float(gains[number]), weights[owners == number]) if alive[number] else None
        for number in range(len(sources))
    ]


@kernel
def _eliminate(design: _Design, prices: Floats) -> tuple[Flags, Floats, Floats]:
    alive, gains = np.ones(len(prices), np.bool_), np.zeros(len(prices))
    weights = np.ones(len(design.owners))
    while True:
        fit = _climb(design, alive, weights, -np.inf)
        rates = _rates(design, weights)
        # The loss without a refit is never less than the true one, and far cheaper.
        for source in range(len(prices)):
            if alive[source] and prices[source] > 0 and gains[source] < prices[source]:
                gains[source] = (
                    min(_loss_without_refit(design, weights, rates, source), prices[source]) - 1e-9
                )
        worst = _worst(alive, gains, prices)
        if worst >= 0 and gains[worst] > prices[worst] - 1e-6:
            for source in range(len(prices)):
                if alive[source] and gains[source] < prices[source]:
                    alive[source] = False
                    gains[source] = fit - _climb(design, alive, weights.copy(), fit - prices[source])
                    alive[source] = True
            worst = _worst(alive, gains, prices)
        if worst < 0:
            return alive, gains, weights
        alive[worst] = False


@kernel
def _worst(alive: Flags, gains: Floats, prices: Floats) -> int:
    worst, shortfall = -1, 0.0
    for source in range(len(prices)):
        if alive[source] and prices[source] - gains[source] > shortfall:
            worst, shortfall = source, prices[source] - gains[source]
    return worst


@kernel
def _climb(design: _Design, alive: Flags, weights: Floats, target: float) -> float:
    """Improve the weights in place and return the log-likelihood. Stop early if `target` is out of reach."""
    for column, owner in enumerate(design.owners):
        # EM multiplies, so a weight near 0 would take long to come back.
        weights[column] = max(weights[column], 0.2) if alive[owner] else 0.0
    fit = -np.inf
    for _ in range(MAX_ROUNDS):
        for _ in range(STEPS_PER_ROUND):
            rates = _rates(design, weights)
            for row in range(len(rates)):
                rates[row] = 1 / rates[row]
            for column in range(len(weights)):
                if weights[column] > 0:
                    pull = 0.0
                    for entry in range(design.bounds[column], design.bounds[column + 1]):
                        pull += design.densities[entry] * rates[np.uint64(design.rows[entry])]
                    weights[column] = max(weights[column] * pull, 1e-12)
        before, fit = fit, 0.0
        for rate in _rates(design, weights):
            fit += math.log(rate)
        if fit - before < SETTLED or fit + 30 * (fit - before) < target:
            break
    return fit


@kernel
def _rates(design: _Design, weights: Floats) -> Floats:
    rates = np.zeros(design.starts)
    for column, weight in enumerate(weights):
        if weight > 0:
            for entry in range(design.bounds[column], design.bounds[column + 1]):
                rates[np.uint64(design.rows[entry])] += weight * design.densities[entry]
    return rates


@kernel
def _loss_without_refit(design: _Design, weights: Floats, rates: Floats, source: int) -> float:
    own, loss = np.zeros(len(weights)), 0.0
    for column, owner in enumerate(design.owners):
        if owner == source:
            own[column] = weights[column]
            loss -= weights[column]
    for row, rate in enumerate(_rates(design, own)):
        if rate > 0:
            loss -= math.log(max(1 - rate / rates[row], 1e-12))
    return loss
