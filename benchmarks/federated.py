"""Federated against pooled learning: two sites, each a Dask worker with its own store of 100,000 rows.

The sites' rows differ: each has four fifths of one half of the classes. Results are compared on fresh rows.
"""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks._harness import print_table
from benchmarks._learning import ROWS_A_HOST, Data, Maker, blobs, curved, linear, regimes, scored
from knockon.engine import open_engine
from knockon.engine.cluster import local_cluster
from knockon.engine.dask import SITE_STORE_VARIABLE
from knockon.learn import Training, train
from knockon.store import Store

ROWS, FRESH_ROWS = 200_000, 20_000
OUTPUTS: dict[Maker, dict[str, str]] = {
    blobs: {"kmeans": "distance", "dirichlet": "probability(1)", "mixture": "probability(1)"},
    linear: {"pca": "residual", "logistic": "probability(1)", "svm": "confidence(1)", "perceptron": "label"},
    curved: {"neural": "label"},
    regimes: {"hmm": "log_likelihood", "anomaly": "anomaly_score"},
}


def _unevenly(data: Data) -> Data:
    leaning = (data.y % 2 == 0) ^ (np.random.default_rng(0).random(len(data.y)) < 0.2)
    order = np.argsort(leaning, kind="stable")
    return Data(data.x[order], data.y[order])


def _set_site(path: str) -> None:
    os.environ[SITE_STORE_VARIABLE] = path


def _compare(engine: Any, make: Maker, folder: str) -> Iterator[list[object]]:
    data, fresh = make(ROWS, 1), make(FRESH_ROWS, 2)
    data = data if make is regimes else _unevenly(data)
    table = data.table().append_column("label", pa.array(data.y.astype(float)))
    half = ROWS // 2 // ROWS_A_HOST * ROWS_A_HOST
    for number, worker in enumerate(engine.workers()):
        Store(path := f"{folder}/{number}", create=True).append_samples(table.slice(number * half, half))
        engine.client.run(_set_site, path, workers=[worker])
    for name, output in OUTPUTS[make].items():
        training, before = partial(Training, name, target="label", holdout=0), engine.traffic.received
        models = train(table, training()), train(None, training(federated=True), cluster=engine)
        pooled, federated = (scored(model.pmml, fresh, output) for model in models)
        if output == "label":
            outcome = f"accuracy {np.mean(federated == fresh.y):.4f} against {np.mean(pooled == fresh.y):.4f}"
        else:
            outcome = f"`{output}` differs by at most {np.abs(federated - pooled).max():.0e}"
        yield [name, outcome, (engine.traffic.received - before) // 1000, table.nbytes // 1000]


def _rows() -> Iterator[list[object]]:
    with local_cluster(2) as workers, open_engine(workers.scheduler_address) as engine:
        for make in OUTPUTS:
            with tempfile.TemporaryDirectory() as folder:
                yield from _compare(engine, make, folder)


def main() -> None:
    print_table(
        "Federated against pooled", ["learner", "result", "kB that left the sites", "kB of rows"], _rows()
    )


if __name__ == "__main__":
    main()
