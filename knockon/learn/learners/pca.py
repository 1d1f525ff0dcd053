"""Principal components, from the covariance in one round."""

from typing import Any, NamedTuple

import numpy as np

from knockon.engine.arrays import Array
from knockon.learn.dataset import Dataset
from knockon.learn.document import Document, predictors, weighted_sum
from knockon.learn.learner import Learner, Report
from knockon.learn.rows import Rows
from knockon.learn.schema import MAX_WEIGHTS, check_weights

VARIANCE_TO_KEEP = 0.95


class Components(NamedTuple):
    directions: Array
    """Components by columns."""
    variance_kept: float


class PrincipalComponents(Learner[Components, Array]):
    def start(self, data: Dataset) -> Components:
        check_weights(self.training.size, data.columns)
        return Components(np.empty((0, data.columns)), 0)

    def summarise(self, rows: Rows, model: Components) -> Array:
        return rows.total(_products)

    def update(self, model: Components, summary: Array) -> tuple[Components, bool]:
        variances, directions = np.linalg.eigh(summary)
        kept = np.cumsum(variances[::-1]) / max(variances.sum(), 1e-300)
        enough = int(np.searchsorted(kept, VARIANCE_TO_KEEP)) + 1
        count = min(self.training.size or enough, len(kept), MAX_WEIGHTS // len(kept))
        directions = directions.T[::-1][:count]
        # An axis has two signs. Uneven weights settle on one even when two columns load equally.
        signs = np.where(directions**3 @ np.linspace(2, 1, len(kept)) < 0, -1, 1)
        return Components(directions * signs[:, None], float(kept[count - 1])), True

    def assess(self, rows: Rows, model: Components) -> dict[str, Any]:
        scatter = self.summarise(rows, model)
        return {"residual": np.trace(scatter) - np.trace(model.directions @ scatter @ model.directions.T)}

    def describe(self, model: Components) -> Report:
        return {"components": len(model.directions), "variance_kept": model.variance_kept}

    def write(self, model: Components, document: Document) -> None:
        scaled, components = document.scaled(), []
        for number, direction in enumerate(model.directions, 1):
            components.append(document.derive(f"component({number})", weighted_sum(direction, scaled)))
            document.computed_output(f"pc{number}", components[-1])
        whole = predictors([1] * len(scaled), scaled, 2)
        document.regression("residual", whole + predictors([-1] * len(components), components, 2))


def _products(block: Rows) -> Array:
    return np.asarray(block.x.T @ block.x, np.float64)
