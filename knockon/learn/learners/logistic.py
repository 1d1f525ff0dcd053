"""Logistic regression, multinomial for more than two classes."""

from typing import Any

from knockon.engine.arrays import Array
from knockon.learn.classes import LinearClassifier, cross_entropy, linear_scores
from knockon.learn.lbfgs import LbfgsState
from knockon.learn.rows import Rows


class Logistic(LinearClassifier):
    output = "probability"

    def loss(self, rows: Rows, scores: Array) -> tuple[float, Array]:
        return cross_entropy(rows, scores)

    def assess(self, rows: Rows, model: LbfgsState) -> dict[str, Any]:
        log_loss, _ = self.loss(rows, linear_scores(rows.x.T, model.best))
        return super().assess(rows, model) | {"log_loss": log_loss}
