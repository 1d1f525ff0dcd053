"""L-BFGS, one evaluation a round, for learners whose summary is a loss and its gradient."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Array
from knockon.learn.learner import Learner
from knockon.learn.rows import Rows

MEMORY = 15
"""How many past steps estimate the curvature."""
_FEWEST_STEPS = 3
_MANY_ROWS = 500_000  # a round over more must gain twice as much to be worth its time


class LossGradient(NamedTuple):
    rows: int
    loss: float
    gradient: Array


class LbfgsState(NamedTuple):
    weights: Array
    """What the next round evaluates."""
    metric: Array | None = None
    """The inverse covariance of the inputs, which spares the search from finding their correlations."""
    base: Array | None = None
    """The best weights so far, with their `loss_gradient`."""
    loss_gradient: LossGradient | None = None
    steps: tuple[tuple[Array, Array], ...] = ()
    """The last changes of the weights and of the gradient."""
    losses: tuple[float, ...] = ()

    @property
    def best(self) -> Array:
        return self.weights if self.base is None else self.base


class Lbfgs(Learner[LbfgsState, LossGradient]):
    """Minimises the summed loss plus half the squared weights."""

    supervised = True
    stall = 0.0
    """It also stops once the last steps have each cut the loss by less than this share, on average."""

    @abstractmethod
    def loss_gradient(self, block: Rows, weights: Array) -> LossGradient: ...

    def summarise(self, rows: Rows, model: LbfgsState) -> LossGradient:
        weights = model.weights.astype(np.float32)
        # Whether a row stands out is judged among all of a site's rows.
        return (
            self.loss_gradient(rows, weights) if rows.least_group else rows.total(self.loss_gradient, weights)
        )

    def update(self, model: LbfgsState, summary: LossGradient) -> tuple[LbfgsState, bool]:
        rows, weights = summary.rows, model.weights
        loss = (float(summary.loss) + np.vdot(weights, weights) / 2) / rows
        now = LossGradient(rows, loss, (summary.gradient + weights) / rows)
        tolerance = np.clip(0.01 / rows, 1e-7, 1e-6)  # far below what the rows can tell apart
        if model.base is None or model.loss_gradient is None or model.loss_gradient.rows != rows:
            model = model._replace(losses=())  # these are new rows, but the curvature carries over
        else:
            step, change = weights - model.base, now.gradient - model.loss_gradient.gradient
            promised = -np.vdot(model.loss_gradient.gradient, step)
            if not loss <= model.loss_gradient.loss - 1e-4 * promised:
                return model._replace(weights=model.base + step / 3), bool(promised < tolerance)
            if np.vdot(step, change) > 1e-12:
                model = model._replace(steps=(*model.steps, (step, change))[-MEMORY:])
        step = -_newton_step(model, now.gradient)
        losses = (*model.losses, loss)[-MEMORY:]
        # With the curvature known from a sample, a few steps on the new rows show the pace.
        is_known = len(model.steps) == MEMORY and len(losses) > _FEWEST_STEPS
        least_gain = self.stall * loss * (2 if rows > _MANY_ROWS else 1)
        stalled = is_known and (losses[0] - loss) / (len(losses) - 1) < least_gain
        model = model._replace(weights=weights + step, base=weights, loss_gradient=now, losses=losses)
        return model, bool(stalled or -np.vdot(now.gradient, step) < tolerance)


def _newton_step(search: LbfgsState, gradient: Array) -> Array:
    """The gradient times the estimated inverse curvature, by the two-loop recursion."""

    def whiten(vector: Array) -> Array:
        return vector if search.metric is None else vector @ search.metric

    shares = []
    for step, change in reversed(search.steps):
        shares.append(np.vdot(step, gradient) / np.vdot(step, change))
        gradient = gradient - shares[-1] * change
    direction = whiten(gradient)
    if search.steps:
        step, change = search.steps[-1]
        direction = direction * (np.vdot(step, change) / np.vdot(change, whiten(change)))
    for (step, change), share in zip(search.steps, reversed(shares), strict=True):
        direction = direction + (share - np.vdot(change, direction) / np.vdot(step, change)) * step
    return direction
