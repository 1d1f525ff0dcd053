"""Gaussians with a variance for each column, and variational Bayes over a mixture of them."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from knockon.engine.arrays import Array
from knockon.learn.dataset import Dataset
from knockon.learn.document import Document, or_zero, predictors
from knockon.learn.initial_clusters import Moments, at_most, merge_down
from knockon.learn.learner import Learner, Report
from knockon.learn.rows import Rows
from knockon.learn.schema import check_weights
from knockon.learn.settings import Training

TOLERANCE = 1e-4
"""The gain in log-likelihood a row below which a fit has converged."""

# A weak normal-gamma prior on each column of each cluster, in the units of the scaled columns.
_PRIOR_ROWS, _PRIOR_SHAPE, _PRIOR_RATE = 0.01, 1.0, 0.1


class Gaussians(NamedTuple):
    """A cluster's log density is the sum of constant + linear·x + quadratic·x² over the seen columns."""

    constant: Array
    linear: Array
    quadratic: Array

    @classmethod
    def of(cls, mean: Array, variance: Array) -> "Gaussians":
        return cls(-(np.log(2 * np.pi * variance) + mean**2 / variance) / 2, mean / variance, -0.5 / variance)

    def log_density(self, block: Rows) -> Array:
        """Clusters by rows."""
        x = block.x.T.astype(np.float64)
        density: Array = self.linear @ x + self.quadratic @ (x * x)
        density += block.sum_seen(self.constant)
        return density


class Posterior(NamedTuple):
    rows: Array
    mean: Array
    shape: Array
    rate: Array

    @classmethod
    def of(cls, moments: Moments) -> "Posterior":
        rows = _PRIOR_ROWS + moments.seen
        mean = moments.sums / rows
        scatter = np.maximum(moments.squares - moments.sums * mean, 0)
        return cls(rows, mean, _PRIOR_SHAPE + moments.seen / 2, _PRIOR_RATE + scatter / 2)

    @property
    def variance(self) -> Array:
        return self.rate / self.shape

    def expected(self) -> Gaussians:
        """The log densities averaged over what the mean and variance may be."""
        gaussians = Gaussians.of(self.mean, self.variance)
        doubt = (digamma(self.shape) - np.log(self.shape) - 1 / self.rows) / 2
        return gaussians._replace(constant=gaussians.constant + doubt)


def first_clusters(data: Dataset, training: Training, *, most: int, fewest: int = 1) -> Moments:
    """The grouping with the best evidence, or the one with the most clusters if none has `fewest`."""
    choices = at_most(most, merge_down(data, training, _log_loss))
    return min(choices, key=lambda choice: (max(fewest - len(choice.rows), 0), _log_loss(choice).sum()))


def _log_loss(moments: Moments) -> Array:
    """Minus each cluster's log evidence under a Dirichlet process, up to a term common to all groupings."""
    rows, _, shape, rate = Posterior.of(moments)
    prior = _PRIOR_SHAPE * np.log(_PRIOR_RATE) - gammaln(_PRIOR_SHAPE) + np.log(_PRIOR_ROWS) / 2
    evidence = prior + gammaln(shape) - shape * np.log(rate) - np.log(rows) / 2
    return np.asarray(-evidence.sum(axis=1) - gammaln(moments.rows))


class Mixture(NamedTuple):
    log_weights: Array
    gaussians: Gaussians
    log_likelihood: float


class BayesianMixture(Learner[Mixture, tuple[Moments, float]]):
    """Its subclasses differ in the prior on the clusters' weights."""

    @abstractmethod
    def first_moments(self, data: Dataset) -> Moments: ...

    @abstractmethod
    def log_weights(self, rows: Array) -> Array:
        """The expected log weights, given each cluster's rows, largest first."""

    def start(self, data: Dataset) -> Mixture:
        check_weights(self.training.size, data.columns)
        return data.warm_up(self, self._mixture(self.first_moments(data), -np.inf))

    def summarise(self, rows: Rows, model: Mixture) -> tuple[Moments, float]:
        moments, log_likelihood = rows.total(_expect, model)
        return moments.without_groups_under(rows.least_group), log_likelihood

    def update(self, model: Mixture, summary: tuple[Moments, float]) -> tuple[Mixture, bool]:
        moments, log_likelihood = summary[0], summary[1] / summary[0].rows.sum()
        # Close enough to the optimum that sites, whose first clusters differ, reach the pooled model.
        converged = abs(log_likelihood - model.log_likelihood) < TOLERANCE / 100
        return self._mixture(moments, log_likelihood), bool(converged)

    def assess(self, rows: Rows, model: Mixture) -> dict[str, Any]:
        return {"log_likelihood": self.summarise(rows, model)[1]}

    def describe(self, model: Mixture) -> Report:
        return {"clusters": len(model.log_weights)}

    def write(self, model: Mixture, document: Document) -> None:
        scaled = document.scaled()
        seen = [document.derive(f"seen({name})", or_zero(name, 1)) for name in document.inputs]
        clusters = {
            str(number): (
                log_weight,
                predictors(constant, seen) + predictors(linear, scaled) + predictors(quadratic, scaled, 2),
            )
            for number, (log_weight, constant, linear, quadratic) in enumerate(
                zip(model.log_weights, *model.gaussians, strict=True), 1
            )
        }
        document.probabilities(clusters)
        if len(clusters) == 1:  # PMML wants a choice of two
            clusters["0"] = (-1e300, [])
        document.softmax("cluster", clusters)

    def _mixture(self, moments: Moments, log_likelihood: float) -> Mixture:
        moments = moments.largest_first()
        return Mixture(self.log_weights(moments.rows), Posterior.of(moments).expected(), log_likelihood)


def _expect(block: Rows, model: Mixture) -> tuple[Moments, float]:
    joint = model.gaussians.log_density(block)
    joint += model.log_weights[:, None]
    top = joint.max(axis=0)
    joint -= top
    shares = np.exp(np.maximum(joint, -60, out=joint), out=joint)  # far below, exp is slow to underflow
    total = shares.sum(axis=0)
    shares /= total
    return Moments.of(block, shares), float((np.log(total) + top).sum())
