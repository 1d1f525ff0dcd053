"""The averaged perceptron with iterative parameter mixing.

In a round each partition makes one pass from the shared weights, and the results are mixed by row count.
"""

from typing import Any, NamedTuple

import numpy as np

from knockon.engine.arrays import Array
from knockon.engine.kernels import kernel
from knockon.learn.classes import linear_scores, right_answers, write_linear
from knockon.learn.dataset import Dataset
from knockon.learn.document import Document
from knockon.learn.learner import Learner
from knockon.learn.rows import Rows

PATIENCE_ROWS = 200_000
MOST_PATIENCE_ROUNDS = 40
"""It stops when passes over so many rows, or so many rounds, have brought no fewer mistakes."""
_GATHERED_ROWS = 4096


class Mix(NamedTuple):
    weights: Array
    average: Array
    """Of the weights after every row so far, which is far steadier than the last weights."""
    best: Array
    best_accuracy: float = 0
    best_round: int = 0
    round: int = 0


class Pass(NamedTuple):
    """Both sets of weights are multiplied by `rows`."""

    rows: int
    weights: Array
    average: Array
    right_before: int


class Perceptron(Learner[Mix, Pass]):
    supervised = True

    def start(self, data: Dataset) -> Mix:
        zeros = np.zeros((len(data.schema.classes), data.columns + 1))
        return Mix(zeros, zeros, zeros)

    def summarise(self, rows: Rows, model: Mix) -> Pass:
        assert rows.y is not None
        order = np.random.default_rng([self.training.seed, model.round]).permutation(len(rows))
        weights, summed = model.weights.astype(np.float32), model.weights * len(rows)
        owed = np.full(len(weights), rows.least_group)
        for first in range(0, len(rows), _GATHERED_ROWS):
            # Gathered first, the rows' trips to memory overlap.
            chosen = order[first : first + _GATHERED_ROWS]
            _learn(rows.x.take(chosen, axis=0), rows.y.take(chosen), len(rows) - first, owed, weights, summed)
        right = rows.total(_right_answers, model.average) if model.round else 0
        return Pass(len(rows), weights.astype(np.float64) * len(rows), summed, right)

    def update(self, model: Mix, summary: Pass) -> tuple[Mix, bool]:
        accuracy = summary.right_before / summary.rows
        if accuracy > model.best_accuracy + 1e-4:
            model = model._replace(best=model.average, best_accuracy=accuracy, best_round=model.round)
        # Later rounds weigh more, as they begin nearer the answer.
        average = model.average + (summary.average / summary.rows - model.average) * 2 / (model.round + 2)
        patience = min(max(PATIENCE_ROWS // summary.rows, 1), MOST_PATIENCE_ROUNDS)
        converged = accuracy == 1 or model.round - model.best_round >= patience
        best = model.best if model.round else average
        mixed = summary.weights / summary.rows
        return model._replace(weights=mixed, average=average, best=best, round=model.round + 1), converged

    def assess(self, rows: Rows, model: Mix) -> dict[str, Any]:
        return {"accuracy": rows.total(_right_answers, model.best)}

    def write(self, model: Mix, document: Document) -> None:
        # Only their direction matters; at this length the confidences are not all 0 or 1.
        write_linear(model.best / (np.linalg.norm(model.best) or 1), document, "confidence")


def _right_answers(block: Rows, weights: Array) -> int:
    return right_answers(block, linear_scores(block.x.T, weights.astype(np.float32)))


@kernel(fastmath=True)
def _learn(x: Array, y: Array, rows_left: int, owed: Array, weights: Array, summed: Array) -> None:
    """Correct `weights` at each mistake, adding the correction to `summed` once for each row to come.

    A lone correction is its row, so each class first takes the corrections that it is `owed`, needed or not.
    """
    columns = x.shape[1]
    for row in range(len(x)):
        truth, rival = y[row], 0
        own_score = rival_score = np.float32(-1e30)
        for label in range(len(weights)):
            score = weights[label, columns]
            for column in range(columns):
                score += weights[label, column] * x[row, column]
            if label == truth:
                own_score = score
            elif owed[label] > 0:
                rival, rival_score = label, np.float32(1e30)
            elif score > rival_score:
                rival, rival_score = label, score
        if rival_score >= own_score:
            owed[rival] -= 1
            for column in range(columns + 1):
                value = x[row, column] if column < columns else np.float32(1)
                weights[truth, column] += value
                weights[rival, column] -= value
                summed[truth, column] += value * (rows_left - row)
                summed[rival, column] -= value * (rows_left - row)
