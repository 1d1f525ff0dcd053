"""The forecast itself: each term adds to a hazard, and the chance is 1 - exp(-hazard).

No weight is negative, so each term is a reason of its own to expect the event. Such a model holds up
when a fleet changes, where one of opposing weights does not, and it can say why it warns.
"""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from knockon.core.progress import Progress
from knockon.engine import Partitions
from knockon.engine.arrays import Array
from knockon.learn.forecast.examples import Examples
from knockon.learn.forecast.terms import Term
from knockon.learn.rounds import Rounds
from knockon.learn.rows import Rows, add
from knockon.learn.settings import Training

PRIOR_MOMENTS = 3.0
"""Each term counts as having been fully on so many more times with no event after it."""
PENALTY = 1.0
"""Subtracted from the examples that each term explains, so that a term that explains few drops out."""
_UNPENALISED_ROUNDS = 30
_TOLERANCE = 1e-5


class HazardModel(NamedTuple):
    terms: list[Term]
    weights: Array
    base: float

    def chance(self, examples: Examples) -> Array:
        hazard = np.full(len(examples.times), self.base)
        for weight, values in zip(self.weights, examples.values(self.terms), strict=True):
            hazard += weight * values
        return np.asarray(-np.expm1(-hazard))


def fit_forecast(
    parts: Partitions[Examples], terms: list[Term], training: Training, progress: Progress
) -> HazardModel:
    evaluated = parts.map(_evaluate, terms)
    exposure = evaluated.reduce(itemgetter(0), add)
    learner = _HazardFit(training, exposure + PRIOR_MOMENTS)
    start = _Weights(np.full(len(exposure), 1e-3), -np.inf, 0)
    followed = evaluated.map(itemgetter(1))
    (weights, *_), _ = learner.converge(followed, start, progress, "learning the forecast")
    kept = np.flatnonzero(weights[:-1])
    return HazardModel([terms[index] for index in kept], weights[kept], float(weights[-1]))


def _evaluate(examples: Examples, terms: Sequence[Term]) -> tuple[Array, Rows]:
    """The terms and a constant 1: summed over all moments, and at each one that the event followed.

    The rows' `y` is the moment's weight.
    """
    followed = np.flatnonzero(examples.followed)
    totals = np.full(len(terms) + 1, examples.weight.sum())
    x = np.ones((len(terms) + 1, len(followed)), np.float32)
    for index, values in enumerate(examples.values(terms)):
        totals[index], x[index] = examples.weight @ values, values[followed]
    return totals, Rows(x.T, y=examples.weight[followed])


class _Weights(NamedTuple):
    weights: Array
    log_likelihood: float
    round: int


class _HazardFit(Rounds[_Weights, tuple[Array, float]]):
    """Expectation-maximisation: each followed moment is shared out among the terms that were on."""

    def __init__(self, training: Training, exposure: Array) -> None:
        super().__init__(training)
        self.exposure = exposure

    def summarise(self, rows: Rows, model: _Weights) -> tuple[Array, float]:
        assert rows.y is not None
        hazard = (rows.x @ model.weights.astype(np.float32)).astype(np.float64)
        chance = -np.expm1(-hazard)
        return (rows.y / chance).astype(np.float32) @ rows.x, float(rows.y @ (np.log(chance) + hazard))

    def update(self, model: _Weights, summary: tuple[Array, float]) -> tuple[_Weights, bool]:
        explained = model.weights * summary[0]
        log_likelihood = summary[1] - model.weights @ self.exposure
        kept = np.maximum(explained - (PENALTY if model.round >= _UNPENALISED_ROUNDS else 0), 0)
        kept[kept < 1e-9] = 0
        kept[-1] = explained[-1] + 0.5  # the event is never impossible
        settled = abs(log_likelihood - model.log_likelihood) < _TOLERANCE * abs(log_likelihood)
        following = _Weights(kept / self.exposure, log_likelihood, model.round + 1)
        return following, bool(settled and model.round > _UNPENALISED_ROUNDS)
