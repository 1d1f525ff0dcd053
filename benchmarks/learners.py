"""Each learner against scikit-learn or hmmlearn, on a million rows of 20 columns.

Both sides start from unscaled rows in memory and end with a model. The peers get single precision, their
quickest solver and a stopping rule as lenient as ours. Quality is measured on fresh rows, ours through PMML.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
from hmmlearn.hmm import GaussianHMM
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from benchmarks._harness import best_seconds, print_table
from benchmarks._learning import (
    CLUSTERS,
    ROWS_A_HOST,
    STATES,
    Data,
    Maker,
    blobs,
    curved,
    linear,
    regimes,
    scored,
)
from knockon.learn import Training, train

ROWS, FRESH_ROWS = 1_000_000, 50_000


class Quality(NamedTuple):
    name: str
    ours: Callable[[bytes, Data], float]
    theirs: Callable[[Pipeline, Data], float]


ACCURACY = Quality(
    "accuracy",
    lambda pmml, fresh: np.mean(scored(pmml, fresh, "label") == fresh.y),
    lambda peer, fresh: peer.score(fresh.x, fresh.y),
)
DISTANCE = Quality(
    "squared distance",
    lambda pmml, fresh: np.mean(scored(pmml, fresh, "distance") ** 2),
    lambda peer, fresh: -peer.score(fresh.x.astype(np.float32)) / len(fresh.x),
)
AGREEMENT = Quality(
    "adjusted Rand index",
    lambda pmml, fresh: adjusted_rand_score(fresh.y, scored(pmml, fresh, "cluster")),
    lambda peer, fresh: adjusted_rand_score(fresh.y, peer.predict(fresh.x)),
)
RESIDUAL = Quality(
    "residual",
    lambda pmml, fresh: np.mean(scored(pmml, fresh, "residual")),
    lambda peer, fresh: (
        ((peer[0].transform(fresh.x) ** 2).sum() - (peer.transform(fresh.x) ** 2).sum()) / FRESH_ROWS
    ),
)
LIKELIHOOD = Quality(
    "log-likelihood",
    lambda pmml, fresh: np.mean(scored(pmml, fresh, "log_likelihood")),
    lambda peer, fresh: peer[1].score(peer[0].transform(fresh.x), _lengths(fresh)) / FRESH_ROWS,
)


class Case(NamedTuple):
    make: Maker
    size: int | None
    quality: Quality
    peer: Any


def _mixture(prior: str) -> BayesianGaussianMixture:
    return BayesianGaussianMixture(
        n_components=CLUSTERS,
        covariance_type="diag",
        weight_concentration_prior_type=prior,
        tol=1e-4 * ROWS,
        random_state=0,
    )


CASES = {
    "kmeans": Case(blobs, CLUSTERS, DISTANCE, KMeans(CLUSTERS, random_state=0)),
    "dirichlet": Case(blobs, CLUSTERS, AGREEMENT, _mixture("dirichlet_process")),
    "mixture": Case(blobs, CLUSTERS, AGREEMENT, _mixture("dirichlet_distribution")),
    "perceptron": Case(linear, None, ACCURACY, Perceptron(n_iter_no_change=2, random_state=0)),
    "svm": Case(linear, None, ACCURACY, LinearSVC(dual=False)),
    "logistic": Case(linear, None, ACCURACY, LogisticRegression(solver="newton-cholesky")),
    "pca": Case(linear, 5, RESIDUAL, PCA(5)),
    "neural": Case(
        curved,
        32,
        ACCURACY,
        MLPClassifier(
            [32],
            "tanh",
            batch_size=1000,
            learning_rate_init=0.01,
            tol=2e-3,
            n_iter_no_change=1,
            random_state=0,
        ),
    ),
    "hmm": Case(
        regimes,
        STATES,
        LIKELIHOOD,
        GaussianHMM(STATES, implementation="scaling", n_iter=100, tol=1e-4 * ROWS, random_state=0),
    ),
}


def _lengths(data: Data) -> list[int]:
    return [ROWS_A_HOST] * (len(data.x) // ROWS_A_HOST)


def _compare(name: str, case: Case) -> list[Any]:
    data, fresh = case.make(ROWS, 1), case.make(FRESH_ROWS, 2)
    labelled = case.quality is ACCURACY
    table, x = data.table(labelled), data.x.astype(np.float32)
    training = Training(name, target="label" if labelled else None, size=case.size, holdout=0)
    train(data.table(labelled).slice(0, 1000), training)  # loads the kernels
    models: list[bytes] = []
    ours = best_seconds(lambda: models.append(train(table, training).pmml), budget_s=2)

    peer = make_pipeline(StandardScaler(), case.peer)
    # hmmlearn takes the sequences' lengths where the others take labels.
    second = _lengths(data) if name == "hmm" else data.y
    theirs = best_seconds(lambda: peer.fit(x, second), budget_s=2)
    qualities = case.quality.ours(models[0], fresh), case.quality.theirs(peer, fresh)
    return [name, ours, theirs, theirs / ours, case.quality.name, *(f"{value:.4f}" for value in qualities)]


def main() -> None:
    warnings.simplefilter("ignore")

    def rows() -> Iterator[list[Any]]:
        ratios = []
        for name in sys.argv[1:] or CASES:
            yield (row := _compare(name, CASES[name]))
            ratios.append(row[3])
        yield ["geometric mean", "", "", geometric_mean(ratios), "", "", ""]

    header = ["learner", "knockon, s", "peer, s", "times faster", "quality", "knockon", "peer"]
    print_table("Learners against scikit-learn and hmmlearn", header, rows())


if __name__ == "__main__":
    main()
