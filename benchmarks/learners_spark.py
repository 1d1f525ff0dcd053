"""k-means and logistic regression against Spark MLlib, on a million rows of 20 columns and the same cores.

Spark's rows are already scaled, assembled and cached, and its JVM is warm. Ours start as an unscaled table.
"""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import DataFrame, SparkSession
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import StandardScaler

from benchmarks._harness import best_seconds, print_table
from benchmarks._learning import CLUSTERS, Data, blobs, linear, scored
from benchmarks._spark import spark_session
from knockon.engine.threads import usable_cores
from knockon.learn import Training, train

ROWS, FRESH_ROWS = 1_000_000, 50_000


def _cached(spark: SparkSession, x: np.ndarray, y: np.ndarray, folder: str) -> DataFrame:
    columns = {f"m{number}": values for number, values in enumerate(x.T)}
    pq.write_table(pa.table(columns | {"label": y.astype(float)}), path := f"{folder}/{id(x)}.parquet")
    rows = VectorAssembler(inputCols=list(columns), outputCol="features").transform(spark.read.parquet(path))
    rows = rows.select("features", "label").repartition(usable_cores()).cache()
    rows.count()
    return rows


def _compare(
    spark: SparkSession, training: Training, estimator: Any, data: Data, fresh: Data
) -> list[object]:
    scaler, table, models = StandardScaler(), data.table(bool(training.target)), {}
    ours = best_seconds(lambda: models.update(ours=train(table, training).pmml))
    with tempfile.TemporaryDirectory() as folder:
        rows = _cached(spark, scaler.fit_transform(data.x), data.y, folder)
        theirs = best_seconds(lambda: models.update(theirs=estimator.fit(rows)), repeats=3, budget_s=20)
        rows.unpersist()
    x, model = scaler.transform(fresh.x), models["theirs"]
    if training.target:
        guesses = (
            scored(models["ours"], fresh, "label"),
            x @ model.coefficients.toArray() + model.intercept > 0,
        )
        quality = "accuracy", *(f"{np.mean(guess == fresh.y):.4f}" for guess in guesses)
    else:
        _, distance = pairwise_distances_argmin_min(x, np.array(model.clusterCenters()))
        both = scored(models["ours"], fresh, "distance"), distance
        quality = "squared distance", *(f"{np.mean(distance**2):.4f}" for distance in both)
    return [training.learner, ours, theirs, theirs / ours, *quality]


def _rows(spark: SparkSession) -> Iterator[list[object]]:
    for training, estimator, make in (
        (Training("kmeans", size=CLUSTERS, holdout=0), KMeans(k=CLUSTERS, seed=0), blobs),
        (Training("logistic", target="label", holdout=0), LogisticRegression(regParam=1 / ROWS), linear),
    ):
        yield _compare(spark, training, estimator, make(ROWS, 1), make(FRESH_ROWS, 2))


def main() -> None:
    header = ["learner", "knockon, s", "Spark, s", "times faster", "quality", "knockon", "Spark"]
    with spark_session() as spark:
        print_table("Learners against Spark MLlib", header, _rows(spark))


if __name__ == "__main__":
    main()
