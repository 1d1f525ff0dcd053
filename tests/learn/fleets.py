"""Small seeded tables whose truth is known."""

import numpy as np
import pyarrow as pa

from knockon import load_model
from knockon.learn import Training, train

CLASSIFIERS = ["logistic", "svm", "perceptron", "neural"]
CLUSTERERS = ["kmeans", "dirichlet", "mixture"]
LEARNERS = [*CLASSIFIERS, *CLUSTERERS, "pca", "hmm"]
START_S = 1_798_761_600


def times(seconds):
    return pa.array(((START_S + np.asarray(seconds)) * 1e6).astype(np.int64), pa.timestamp("us", "UTC"))


def modes(rows=1200, seed=0, hosts=4, missing=0.0, spread=1.0):
    """Hosts that stay a while in one of three modes, in awkward units, with a constant column."""
    random = np.random.default_rng(seed)
    place = np.arange(rows)
    mode = random.integers(3, size=rows)[place // hosts // 15 * hosts + place % hosts]
    centres = np.array([[0, 0, 0, 0], [6, 0, 6, 0], [0, 6, 6, 6]])
    x = (centres[mode] + spread * random.normal(size=(rows, 4))) * [1e-3, 1, 1e3, 1] + [0, 50, 0, 1e9]
    columns = {
        name: pa.array(values, mask=random.random(rows) < missing)
        for name, values in zip(["cpu", "load <1m>", "net", "disk"], x.T, strict=True)
    }
    return pa.table(
        {
            "time": times(place // hosts * 60),
            "host": [f"web{number}" for number in place % hosts],
            **columns,
            "cores": np.full(rows, 8.0),
            "mode": np.array(["idle", "busy & hot", "swapping"])[mode],
        }
    )


def trained_on(source, learner, cluster=None, **settings):
    settings.setdefault("target", "mode" if learner in CLASSIFIERS else None)
    return train(source, Training(learner, **settings), cluster=cluster)


def results(trained, table):
    scored = load_model(trained.pmml).predict_batch(table)
    assert scored["error"].null_count == len(table)
    return {name: np.array(values) for name, values in scored.drop_columns("error").to_pydict().items()}
