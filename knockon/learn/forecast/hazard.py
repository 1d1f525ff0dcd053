"""The forecast itself: each term adds to a hazard, and the chance is 1 - exp(-hazard).

No weight is negative, so each term is a reason of its own to expect the event. Such a model holds up
when a fleet changes, where one of opposing weights does not, and it can say why it warns.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knockon.core.progress import Progress
from knockon.engine import Partitions
from knockon.learn.forecast.moments import Moments
from knockon.learn.forecast.terms import Term
from knockon.learn.learner import Rounds
from knockon.learn.rows import Array, Rows, add
from knockon.learn.settings import Training

PRIOR_MOMENTS = 3.0
"""Each term counts as having been fully on so many more times with no event after it."""
TOLL = 1.0
"""The moments that each term gives up of those it explains, which ends the terms that explain few."""
_ROUNDS_TOLL_FREE = 30
_TOLERANCE = 1e-5


class Forecast(NamedTuple):
    terms: list[Term]
    weights: Array
    base: float

    def chance(self, moments: Moments) -> Array:
        hazard = np.full(len(moments.times), self.base)
        for weight, values in zip(self.weights, moments.values(self.terms), strict=True):
            hazard += weight * values
        return np.asarray(-np.expm1(-hazard))


def fit_forecast(
    parts: Partitions[list[Moments]], terms: list[Term], training: Training, progress: Progress
) -> Forecast:
    exposure = parts.reduce(_exposure, add, terms)
    learner = _Shares(training, exposure + PRIOR_MOMENTS)
    start = _Weights(np.full(len(exposure), 1e-3), -np.inf, 0)
    (weights, *_), _ = learner.converge(parts.map(_followed, terms), start, progress, "learning the forecast")
    kept = np.flatnonzero(weights[:-1])
    return Forecast([terms[index] for index in kept], weights[kept], float(weights[-1]))


def _exposure(hosts: list[Moments], terms: Sequence[Term]) -> Array:
    """The sum of each term, and last of a constant 1, over all moments."""
    totals = np.zeros(len(terms) + 1)
    for moments in hosts:
        totals += [*(moments.weight @ values for values in moments.values(terms)), moments.weight.sum()]
    return totals


def _followed(hosts: list[Moments], terms: Sequence[Term]) -> Rows:
    """The terms, then 1, at each moment that the event followed; `y` is the moment's weight."""
    chosen = [moments.only_followed() for moments in hosts if moments.followed.any()]
    x = [np.array([*moments.values(terms), np.ones(len(moments.times))], np.float32).T for moments in chosen]
    weights = np.concatenate([[], *(moments.weight for moments in chosen)])
    return Rows(np.concatenate([np.empty((0, len(terms) + 1), np.float32), *x]), y=weights)


class _Weights(NamedTuple):
    weights: Array
    log_likelihood: float
    round: int


class _Shares(Rounds[_Weights, tuple[Array, float]]):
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
        kept = np.maximum(explained - (TOLL if model.round >= _ROUNDS_TOLL_FREE else 0), 0)
        kept[kept < 1e-9] = 0
        kept[-1] = explained[-1] + 0.5  # the event is never impossible
        settled = abs(log_likelihood - model.log_likelihood) < _TOLERANCE * abs(log_likelihood)
        following = _Weights(kept / self.exposure, log_likelihood, model.round + 1)
        return following, bool(settled and model.round > _ROUNDS_TOLL_FREE)
