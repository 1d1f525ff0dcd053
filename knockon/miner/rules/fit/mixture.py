"""Fit an effect's starts as a sum of components by EM, and drop the components that add too little."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Flags, Floats, Integers, bounds_of
from knockon.engine.kernels import kernel

MAX_ROUNDS = 60
STEPS_PER_ROUND = 5
SETTLED = 0.01  # nats a round
BACKGROUND_ROWS = 2000
AMPLE = 50.0  # nats of surplus, past which the exact figure hardly matters


class Component(NamedTuple):
    """Sparse columns in turn, each of `sizes[i]` entries: a density at the start numbered in `rows`."""

    sizes: Integers
    rows: Integers
    densities: Floats
    price: float  # nats that it must add; 0 for a component that always stays
    column_prices: Floats  # a column adds its own price or, if less, what it earns
    breadth: float = 1  # of two that fall equally short of their prices, the narrower is dropped


class Share(NamedTuple):
    surplus: float  # the nats lost without this component, less its price
    weights: Floats  # how many starts each of its columns accounts for


class _Design(NamedTuple):
    counts: Floats  # how many starts each row stands for
    bounds: Integers
    rows: Integers
    densities: Floats
    owners: Integers  # each column's component
    column_prices: Floats


def background(densities: Floats) -> Component:
    """A component that has a density at every start, and always stays."""
    return Component(np.array([len(densities)]), np.arange(len(densities)), densities, 0, np.zeros(1))


def combined(parts: Sequence[Component]) -> Component:
    """One component of all their columns, at the highest of their prices."""
    sizes, rows, densities, prices, column_prices, breadths = zip(*parts, strict=True)
    return Component(
        np.concatenate(sizes),
        np.concatenate(rows),
        np.concatenate(densities),
        max(prices),
        np.concatenate(column_prices),
        sum(breadths),
    )


def select(components: Sequence[Component], starts: int) -> list[Share | None]:
    """Each component's share, or None if it was dropped. Of two that tell one story, the worse goes."""
    sizes, rows, densities, prices, column_prices, breadths = zip(*components, strict=True)
    owners = np.repeat(np.arange(len(components)), list(map(len, sizes)))
    design = _Design(
        np.ones(starts),
        bounds_of(np.concatenate(sizes)),
        np.concatenate(rows),
        np.concatenate(densities),
        owners,
        np.concatenate(column_prices),
    )
    if starts > 2 * BACKGROUND_ROWS:
        design = _thinned(design, components)
    alive, surpluses, weights = _eliminate(
        design, np.array(prices, np.float64), np.array(breadths, np.float64)
    )
    return [
        Share(float(surpluses[number]), weights[owners == number]) if alive[number] else None
        for number in range(len(components))
    ]


def _thinned(design: _Design, components: Sequence[Component]) -> _Design:
    """The same columns, with an even sample standing for the starts that only the background reaches."""
    counts = np.zeros(len(design.counts))
    for component in components:
        counts[component.rows if component.price else []] = 1
    others = np.flatnonzero(counts == 0)
    sample = others[:: len(others) // BACKGROUND_ROWS + 1]
    counts[sample] = len(others) / max(1, len(sample))
    kept = (counts > 0)[design.rows]
    return design._replace(
        counts=counts[counts > 0],
        bounds=bounds_of(kept)[design.bounds],
        rows=bounds_of(counts > 0)[design.rows[kept]],
        densities=design.densities[kept],
    )


@kernel
def _eliminate(design: _Design, prices: Floats, breadths: Floats) -> tuple[Flags, Floats, Floats]:
    """Drop the component that falls furthest short of its price, until none does.

    Losing a rival can only make a component more needed, so one that has paid amply is not tried again.
    A narrow winner is, or its margin over the loser would pass for all its evidence.
    """
    alive, surpluses = np.ones(len(prices), np.bool_), np.zeros(len(prices))
    in_doubt = prices > 0
    weights = np.ones(len(design.owners))
    while True:
        fit = _climb(design, alive, weights, -np.inf)
        rates = _rates(design, weights)
        due = _with_column_prices(design, weights, rates, prices)
        # The loss without a refit is never less than the true one, and far cheaper.
        for component in range(len(prices)):
            if in_doubt[component]:
                surpluses[component] = _loss_without_refit(design, weights, rates, component) - due[component]
        # A wide component is dropped only once the narrower ones have shown that they need no help from it.
        worst = _worst(surpluses, breadths)
        narrower = np.inf if surpluses[worst] >= 0 else breadths[worst]
        for component in range(len(prices)):
            if in_doubt[component] and breadths[component] < narrower:
                alive[component] = False
                refit = _climb(design, alive, weights.copy(), fit - due[component] - AMPLE)
                alive[component], surpluses[component] = True, fit - refit - due[component]
                in_doubt[component] = surpluses[component] < AMPLE
        worst = _worst(surpluses, breadths)
        if surpluses[worst] >= 0:
            return alive, surpluses, weights
        alive[worst], in_doubt[worst], surpluses[worst] = False, False, 0.0


@kernel(no_cpython_wrapper=True)
def _worst(surpluses: Floats, breadths: Floats) -> int:
    worst = 0
    for component in range(len(surpluses)):
        if surpluses[component] * breadths[worst] < surpluses[worst] * breadths[component]:
            worst = component
    return worst


@kernel(no_cpython_wrapper=True)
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
                rates[row] = design.counts[row] / rates[row]
            for column in range(len(weights)):
                if weights[column] > 0:
                    pull = 0.0
                    for entry in range(design.bounds[column], design.bounds[column + 1]):
                        pull += design.densities[entry] * rates[np.uint64(design.rows[entry])]
                    weights[column] = max(weights[column] * pull, 1e-12)
        before, fit = fit, 0.0
        rates = _rates(design, weights)
        for row in range(len(rates)):
            fit += design.counts[row] * math.log(rates[row])
        if (
            fit - before < SETTLED * max(1.0, len(rates) / BACKGROUND_ROWS)
            or fit + 30 * (fit - before) < target
        ):
            break
    return fit


@kernel(no_cpython_wrapper=True)
def _rates(design: _Design, weights: Floats) -> Floats:
    rates = np.zeros(len(design.counts))
    for column, weight in enumerate(weights):
        if weight > 0:
            for entry in range(design.bounds[column], design.bounds[column + 1]):
                rates[np.uint64(design.rows[entry])] += weight * design.densities[entry]
    return rates


@kernel(no_cpython_wrapper=True)
def _loss_without_refit(design: _Design, weights: Floats, rates: Floats, component: int) -> float:
    own, loss = np.zeros(len(weights)), 0.0
    for column, owner in enumerate(design.owners):
        if owner == component:
            own[column] = weights[column]
            loss -= weights[column]
    for row, rate in enumerate(_rates(design, own)):
        if rate > 0:
            loss -= math.log(max(1 - rate / rates[row], 1e-12))
    return loss


@kernel(no_cpython_wrapper=True)
def _with_column_prices(design: _Design, weights: Floats, rates: Floats, prices: Floats) -> Floats:
    due = prices.copy()
    for column, weight in enumerate(weights):
        earned, entry = -weight, design.bounds[column]
        while earned < design.column_prices[column] and entry < design.bounds[column + 1] and weight > 0:
            earned -= math.log(max(1 - weight * design.densities[entry] / rates[design.rows[entry]], 1e-12))
            entry += 1
        due[design.owners[column]] += min(max(earned, 0.0), design.column_prices[column])
    return due
