"""k-means by Lloyd's algorithm, started from Ward's merging of small cells."""

from typing import Any, NamedTuple

from knockon.engine.arrays import Array
from knockon.learn.dataset import Dataset
from knockon.learn.document import Document, element, numbers
from knockon.learn.initial_clusters import (
    MOST_CLUSTERS_UNASKED,
    Moments,
    at_most,
    merge_down,
    nearest_moments,
    total_scatter,
)
from knockon.learn.learner import Learner, Report
from knockon.learn.rows import Rows

TOLERANCE = 2e-5
"""It has converged once moving the centres cuts the squared distances by less than this share."""


class Centres(NamedTuple):
    mean: Array
    rows: Array


class KMeans(Learner[Centres, Moments]):
    def start(self, data: Dataset) -> Centres:
        size = self.training.size
        choices = at_most(size or MOST_CLUSTERS_UNASKED, merge_down(data, self.training, total_scatter))
        first = next(choices) if size else _best_separated(list(choices))
        return data.warm_up(self, Centres(first.mean, first.rows))

    def summarise(self, rows: Rows, model: Centres) -> Moments:
        return rows.total(nearest_moments, model.mean).without_groups_under(rows.least_group)

    def update(self, model: Centres, summary: Moments) -> tuple[Centres, bool]:
        gain = (summary.seen * (summary.mean - model.mean) ** 2).sum()
        clusters = summary.largest_first()
        converged = gain <= TOLERANCE * total_scatter(summary).sum() + 1e-9
        return Centres(clusters.mean, clusters.rows), bool(converged)

    def assess(self, rows: Rows, model: Centres) -> dict[str, Any]:
        _, seen, sums, squares = rows.total(nearest_moments, model.mean)
        return {"squared_distance": (squares - 2 * sums * model.mean + seen * model.mean**2).sum()}

    def describe(self, model: Centres) -> Report:
        return {"clusters": len(model.rows)}

    def write(self, model: Centres, document: Document) -> None:
        document.target("cluster", [str(number + 1) for number in range(len(model.rows))], as_text=True)
        document.output("distance", "affinity")
        document.model(
            "ClusteringModel",
            element("ComparisonMeasure", element("euclidean"), kind="distance"),
            *(element("ClusteringField", field=name) for name in document.scaled(if_missing=None)),
            *(
                element("Cluster", numbers(mean), id=number, size=round(rows))
                for number, (mean, rows) in enumerate(zip(*model, strict=True), 1)
            ),
            functionName="clustering",
            modelClass="centerBased",
            numberOfClusters=len(model.rows),
        )


def _best_separated(choices: list[Moments]) -> Moments:
    return max(choices, key=lambda choice: _separation(choice, choices[-1]))


def _separation(clusters: Moments, whole: Moments) -> float:
    """The Calinski-Harabasz index: variance between the clusters over variance within them."""
    count, rows, within = len(clusters.rows), whole.rows[0], total_scatter(clusters).sum()
    between = total_scatter(whole)[0] - within
    return float(between / (count - 1) * (rows - count) / (within + 1e-9)) if count > 1 else -1
