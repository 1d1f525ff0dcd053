"""`knockon train anomaly` on real servers' metrics: trained on `train` alone, one setting for all.

Plain average precision over the samples of `test`, with no point adjustment. `speed` times the commands.
"""

import os
from collections.abc import Iterator
from contextlib import chdir
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
from sklearn.metrics import average_precision_score

from benchmarks._harness import TEST_DATA, run_parts, time_command
from benchmarks.commands import write_inputs
from knockon import load_model
from knockon.learn import Training, train


def quality(folder: str) -> Iterator[list[object]]:
    figures = []
    for path in sorted((TEST_DATA / "metrics").glob("*.train.parquet")):
        trained = train(path, Training("anomaly"))
        test = pq.read_table(str(path).replace(".train.", ".test."))
        truth = test["anomaly"].to_numpy() == 1
        scores = load_model(trained.pmml).predict_batch(test)["anomaly_score"].to_numpy()
        alerts = scores > trained.report["threshold"]
        figures.append(
            [
                truth.mean(),
                average_precision_score(truth, scores),
                alerts[truth].mean(),
                alerts[~truth].mean(),
            ]
        )
        yield [path.name.split(".")[0], *figures[-1]]
    yield ["mean", *np.mean(figures, axis=0)]
    yield ["median", *np.median(figures, axis=0)]


def speed(folder: str) -> Iterator[list[object]]:
    commands = "train anomaly samples.csv --out model.pmml", "score model.pmml samples.csv --format csv"
    with chdir(folder), patch.dict(os.environ, NUMBA_CACHE_DIR=f"{folder}/kernels"):
        for hosts, case in (10, "10,000 rows, first use"), (1000, "a million rows"):
            write_inputs(hosts)
            yield [case, *(time_command(*command.split())[0] for command in commands)]


if __name__ == "__main__":
    measures = ["base rate", "average precision", "recall at threshold", "false alarms (set to 0.001)"]
    run_parts(
        {
            quality: ("Anomalies", ["server", *measures]),
            speed: ("Whole commands, s", ["input", "`train anomaly`", "`score`"]),
        }
    )
