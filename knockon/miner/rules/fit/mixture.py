"""Fit an effect's starts as a sum of components by EM, and drop the components that add too little."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Flags, Floats, Integers, bounds_of
from knockon.engine.kernels import kernel

MAX_STEPS = 300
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
    """What a component accounts for in the fitted mixture."""

    surplus: float  # the nats lost without this component, less its price
    weights: Floats  # how many starts each of its columns accounts for


class _Design(NamedTuple):
    """The columns of all the components."""

    counts: Floats  # how many starts each row stands for
    bounds: Integers
    rows: Integers
    densities: Floats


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
    whole = combined(components)
    design = _Design(np.ones(starts), bounds_of(whole.sizes), whole.rows, whole.densities)
    if starts > 2 * BACKGROUND_ROWS:
        design = _thinned(design, components)
    widths = np.array([len(each.sizes) for each in components])
    prices, breadths = np.array([(each.price, each.breadth) for each in components], np.float64).T
    owners, firsts = np.arange(len(components)).repeat(widths), bounds_of(widths)
    alive, in_doubt, surpluses = np.ones(len(prices), np.bool_), prices > 0, np.zeros(len(prices))
    weights, rates = np.ones(len(owners)), np.empty(len(design.counts))
    # Drop the component that falls furthest short of its price, until none does. Losing a rival can only make
    # a component more needed. So one that has paid amply is never tried again, and another only when its last
    # trial leaves it the worst, or at the end.
    last_trial = np.full(len(prices), -math.inf)
    while True:
        fit = _maximise(*design, alive[owners], weights, rates, -math.inf)
        # The loss without a refit is never less than the true one, and far cheaper.
        earned, losses = np.zeros(len(owners)), np.zeros(len(prices))
        for groups, found in ((np.arange(len(owners) + 1), earned), (firsts, losses)):
            _losses(*design[1:], weights * in_doubt[owners], rates, groups, np.zeros(len(rates)), found)
        due = prices + np.bincount(owners, np.minimum(np.maximum(earned, 0), whole.column_prices))
        surpluses = np.where(in_doubt, losses - due, surpluses)
        # A wide component is dropped only once the narrower ones have shown that they need no help from it.
        worst = (surpluses / breadths).argmin()
        untried = in_doubt & ((surpluses[worst] >= 0) | (breadths < breadths[worst]))
        surpluses[untried] = last_trial[untried]
        while True:
            worst = (surpluses / breadths).argmin()
            tried = worst if surpluses[worst] < 0 else untried.argmax()
            if not untried[tried]:
                break
            others = alive[owners] & (owners != tried)
            refit = _maximise(*design, others, weights.copy(), rates, fit - due[tried] - AMPLE)
            surpluses[tried] = last_trial[tried] = fit - refit - due[tried]
            untried[tried], in_doubt[tried] = False, surpluses[tried] < AMPLE
        if surpluses[worst] >= 0:
            break
        alive[worst], in_doubt[worst], surpluses[worst] = False, False, 0.0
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
    return _Design(
        counts=counts[counts > 0],
        bounds=bounds_of(kept)[design.bounds],
        rows=bounds_of(counts > 0)[design.rows[kept]],
        densities=design.densities[kept],
    )


@kernel
def _maximise(
    counts: Floats,
    bounds: Integers,
    rows: Integers,
    densities: Floats,
    alive: Flags,
    weights: Floats,
    rates: Floats,
    target: float,
) -> float:
    """Improve the columns' weights by EM, write each row's rate, and return the log-likelihood.

    Stop early if `target` is out of reach.
    """
    for column in range(len(weights)):
        # EM multiplies, so a weight near 0 would take long to come back.
        weights[column] = max(weights[column], 0.2) if alive[column] else 0.0
    fit, step, settled = -math.inf, 0, SETTLED * max(1.0, len(rates) / BACKGROUND_ROWS)
    while True:
        for row in range(len(rates)):
            rates[row] = 0
        for column in range(len(weights)):
            weight = weights[column]
            if weight > 0:  # Unsigned, the indexes need no test for a negative one.
                for entry in range(np.uint64(bounds[column]), np.uint64(bounds[column + 1])):
                    rates[np.uint64(rows[entry])] += weight * densities[entry]
        if step and step % STEPS_PER_ROUND == 0:
            before, fit = fit, 0.0
            for row in range(len(rates)):
                fit += counts[row] * math.log(rates[row])
            if fit - before < settled or fit + 30 * (fit - before) < target or step == MAX_STEPS:
                return fit
        for row in range(len(rates)):
            rates[row] = counts[row] / rates[row]
        for column in range(len(weights)):
            if weights[column] > 0:
                pull = 0.0
                for entry in range(np.uint64(bounds[column]), np.uint64(bounds[column + 1])):
                    pull += densities[entry] * rates[np.uint64(rows[entry])]
                weights[column] = max(weights[column] * pull, 1e-12)
        step += 1


@kernel(nogil=False)
def _losses(
    bounds: Integers,
    rows: Integers,
    densities: Floats,
    weights: Floats,
    rates: Floats,
    groups: Integers,
    own: Floats,
    losses: Floats,
) -> None:
    """Write the nats lost without each group of columns, if the other weights stayed as they are."""
    for group in range(len(losses)):
        first, past = groups[group], groups[group + 1]
        if weights[first] > 0:
            for column in range(first, past):
                losses[group] -= weights[column]
                for entry in range(bounds[column], bounds[column + 1]):
                    own[rows[entry]] += weights[column] * densities[entry]
            for entry in range(bounds[first], bounds[past]):
                row = rows[entry]
                if own[row] > 0:
                    losses[group] -= math.log(max(1 - own[row] / rates[row], 1e-12))
                    own[row] = 0
