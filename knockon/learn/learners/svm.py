"""A linear support vector machine with the squared hinge loss, each class against the rest."""

import numpy as np

from knockon.engine.arrays import Array
from knockon.learn.classes import LinearClassifier, is_class
from knockon.learn.rows import Rows


class LinearSvm(LinearClassifier):
    output = "confidence"

    def loss(self, rows: Rows, scores: Array) -> tuple[float, Array]:
        side = is_class(rows, scores) * np.float32(2) - 1
        shortfall = np.maximum(1 - side * scores, 0)
        return float(np.square(shortfall).sum(dtype=np.float64)), -2 * side * shortfall
