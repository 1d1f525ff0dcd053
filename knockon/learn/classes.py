"""What the classifiers share.

Scores are classes by rows. Linear weights are classes by columns, with the intercept last; for two
classes one row may stand for the second class, the first then scoring 0.
"""

from abc import abstractmethod
from typing import Any

import numpy as np

from knockon.engine.arrays import Array
from knockon.learn.dataset import Dataset
from knockon.learn.document import Document, predictors
from knockon.learn.lbfgs import Lbfgs, LbfgsState, LossGradient
from knockon.learn.rows import Rows
from knockon.learn.site_privacy import clip_lone_gradients

_RIDGE = 1e-3


def linear_scores(x: Array, weights: Array) -> Array:
    """`x` is columns by rows."""
    scores: Array = weights[:, :-1] @ x
    scores += weights[:, -1:]
    return scores


def linear_gradient(x: Array, score_gradient: Array) -> Array:
    """The gradient of linear weights, from the gradient by their scores."""
    return np.column_stack([score_gradient @ x.T, score_gradient.sum(axis=1)])


def for_every_class(weights: Array) -> Array:
    return weights if len(weights) > 1 else np.vstack([np.zeros_like(weights), weights])


def is_class(rows: Rows, scores: Array) -> Array:
    """True where a score is that of its row's class."""
    classes = np.arange(len(scores), dtype=np.int32) + (len(scores) == 1)
    return np.asarray(classes[:, None] == rows.y)


def cross_entropy(rows: Rows, scores: Array) -> tuple[float, Array]:
    """The summed log loss, and its gradient by the scores."""
    truth = is_class(rows, scores)
    top = scores.max(axis=0) if len(scores) > 1 else np.maximum(scores[0], 0)
    odds = np.exp(scores - top)
    total = odds.sum(axis=0) if len(scores) > 1 else odds[0] + np.exp(-top)
    loss = (np.log(total) + top - (scores * truth).sum(axis=0)).sum(dtype=np.float64)
    odds /= total
    odds -= truth
    return float(loss), odds


def right_answers(rows: Rows, scores: Array) -> int:
    return int(np.count_nonzero((scores.argmax(axis=0) if len(scores) > 1 else scores[0] > 0) == rows.y))


def write_linear(weights: Array, document: Document, output: str) -> None:
    fields, schema = document.scaled(), document.schema
    tables = [(row[-1], predictors(row[:-1], fields)) for row in for_every_class(weights)]
    document.softmax(str(schema.target), dict(zip(schema.classes, tables, strict=True)))
    document.probabilities(schema.classes, output)


def _products(block: Rows) -> Array:
    """The sums of products of the columns, a column of ones being the last."""
    sums = block.x.T @ np.ones(len(block), np.float32)
    return np.block([[block.x.T @ block.x, sums[:, None]], [sums, len(block)]]).astype(np.float64)


class LinearClassifier(Lbfgs):
    output: str
    """The name of each class's result."""

    @abstractmethod
    def loss(self, rows: Rows, scores: Array) -> tuple[float, Array]:
        """The summed loss, and its gradient by the scores."""

    def start(self, data: Dataset) -> LbfgsState:
        sample, classes = data.sample(), len(data.schema.classes)
        covariance = sample.total(Rows.total, _products) / sample.rows
        metric = np.linalg.inv(covariance + (_RIDGE + 4 / sample.rows) * np.eye(len(covariance)))
        return data.warm_up(
            self, LbfgsState(np.zeros((classes if classes > 2 else 1, data.columns + 1)), metric)
        )

    def loss_gradient(self, block: Rows, weights: Array) -> LossGradient:
        loss, score_gradient = self.loss(block, linear_scores(block.x.T, weights))
        return LossGradient(
            len(block), loss, linear_gradient(block.x.T, clip_lone_gradients(block, score_gradient))
        )

    def assess(self, rows: Rows, model: LbfgsState) -> dict[str, Any]:
        return {"accuracy": right_answers(rows, linear_scores(rows.x.T, model.best.astype(np.float32)))}

    def write(self, model: LbfgsState, document: Document) -> None:
        write_linear(model.best, document, self.output)
