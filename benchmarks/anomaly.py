"""`knockon train anomaly` on real servers' metrics: trained on `train` alone, one setting for all.

Plain average precision over the samples of `test`, with no point adjustment.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow.parquet as pq
from sklearn.metrics import average_precision_score

from benchmarks._harness import TEST_DATA, print_table
from knockon import load_model
from knockon.learn import Training, train


def _rows() -> Iterator[list[object]]:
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


def main() -> None:
    header = [
        "server",
        "base rate",
        "average precision",
        "recall at threshold",
        "false alarms (set to 0.001)",
    ]
    print_table("Anomalies", header, _rows())


if __name__ == "__main__":
    main()
