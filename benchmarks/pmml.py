"""The PMML scorer against JPMML-Evaluator, onnxruntime and the libraries that trained the models."""

import functools
import json
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxmltools
import onnxruntime
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import skl2onnx
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import cluster, ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree
from sklearn.datasets import make_classification
from sklearn2pmml.pipeline import PMMLPipeline
from xgboost import XGBClassifier

import knockon
from benchmarks._harness import TEST_DATA, best_seconds, run_parts, time_command
from knockon.engine.threads import usable_cores
from testbed.jpmml import Jpmml, start_jpmml

FIELDS, TRAINING_ROWS, BATCH_ROWS, SINGLE_ROWS = 20, 2_000, 100_000, 500
JVM_SECONDS = 3  # for each model, most of it warming up

ENSEMBLES = {
    "random forest": ensemble.RandomForestClassifier(100, random_state=0, n_jobs=-1),
    "XGBoost": XGBClassifier(n_estimators=100),
    "LightGBM": LGBMClassifier(n_estimators=100, verbose=-1),
    "isolation forest": ensemble.IsolationForest(n_estimators=100, random_state=0, n_jobs=-1),
}
OTHERS = {
    "decision tree": tree.DecisionTreeClassifier(random_state=0),
    "logistic regression": linear_model.LogisticRegression(),
    "k-means": cluster.KMeans(8, random_state=0),
    "neural network": neural_network.MLPClassifier((32, 16), max_iter=20),
    "SVM": svm.SVC(),
    "naive Bayes": naive_bayes.GaussianNB(),
    "nearest neighbours": neighbors.KNeighborsClassifier(),
}
# The families that scikit-learn lacks.
FROM_CORPUS = {
    "general regression": "rattle_general_regression_audit",
    "scorecard": "dmg_scorecard_example",
    "rule set": "knime_rule_set_audit",
    "association rules": "rattle_association_rules_shopping",
}


@dataclass
class Case:
    name: str
    path: Path
    table: pa.Table
    estimator: Any = None


def small_models(folder: str) -> Iterator[tuple[object, ...]]:
    with start_jpmml() as jpmml:
        for case in [*_train(OTHERS, jpmml, Path(folder)), *_from_corpus()]:
            yield _against_jpmml(case, jpmml)


def ensembles(folder: str) -> Iterator[tuple[object, ...]]:
    with start_jpmml() as jpmml:
        yield from (_against_jpmml(case, jpmml) for case in _forests(folder))


def native(folder: str) -> Iterator[tuple[object, ...]]:
    return map(_against_native, _forests(folder))


def commands(folder: str) -> Iterator[tuple[object, ...]]:
    return (_load_and_command(case, Path(folder)) for case in _forests(folder))


@functools.cache
def _forests(folder: str) -> list[Case]:
    with start_jpmml() as jpmml:
        return list(_train(ENSEMBLES, jpmml, Path(folder)))


def _train(estimators: dict[str, Any], jpmml: Jpmml, folder: Path) -> Iterator[Case]:
    values, classes = make_classification(
        TRAINING_ROWS + BATCH_ROWS, FIELDS, n_informative=10, random_state=0
    )
    frame = pd.DataFrame(values.astype(np.float32).astype(float), columns=[f"x{at}" for at in range(FIELDS)])
    table = pa.Table.from_pandas(frame[TRAINING_ROWS:])
    for name, estimator in estimators.items():
        estimator.fit(frame.to_numpy()[:TRAINING_ROWS], classes[:TRAINING_ROWS])
        pipeline = PMMLPipeline([("model", estimator)])
        pipeline.active_fields = np.array(frame.columns)
        yield Case(name, jpmml.export(pipeline, folder / f"{name}.pmml"), table, estimator)


def _from_corpus() -> Iterator[Case]:
    """Their few rows are repeated."""
    empty_is_null = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    for name, case in FROM_CORPUS.items():
        folder = TEST_DATA / "pmml" / case
        if folder.exists():
            table = pyarrow.csv.read_csv(folder / "input.csv", convert_options=empty_is_null).drop_null()
            yield Case(name, folder / "model.pmml", table.take(np.arange(BATCH_ROWS) % len(table)))


def _microseconds(score: Callable[[Any], object], rows: Any) -> float:
    return best_seconds(lambda: [score(row) for row in rows], repeats=20, budget_s=0.3) / len(rows) * 1e6


def _batch_microseconds(score: Callable[[Any], object], rows: Any) -> float:
    return best_seconds(lambda: score(rows), budget_s=1) / len(rows) * 1e6


def _against_jpmml(case: Case, jpmml: Jpmml) -> tuple[object, ...]:
    model, rows = knockon.load_model(case.path), case.table[:SINGLE_ROWS].to_pylist()
    baskets = {field.name for field in model.inputs if field.data_type == "list"}
    rows = [
        {name: json.loads(cell) if name in baskets else cell for name, cell in row.items()} for row in rows
    ]
    texts = [{name: cell if name in baskets else str(cell) for name, cell in row.items()} for row in rows]
    theirs = jpmml.seconds_a_row(case.path, rows, JVM_SECONDS) * 1e6
    one, batch = _microseconds(model.predict, rows), _batch_microseconds(model.predict_batch, case.table)
    return case.name, theirs, one, theirs / one, _microseconds(model.predict, texts), batch, theirs / batch


def _against_native(case: Case) -> tuple[object, ...]:
    model, matrix = knockon.load_model(case.path), np.ascontiguousarray(case.table.to_pandas(), np.float32)
    score = getattr(case.estimator, "predict_proba", None) or case.estimator.decision_function
    assert np.allclose(
        _score_column(model, case.table[:1000]),
        np.reshape(score(matrix[:1000]), (1000, -1))[:, -1],
        atol=1e-5,
    )
    time.sleep(0.5)  # The peers' idle threads spin for a while, which would take a core from the next.
    batch = _batch_microseconds(model.predict_batch, case.table)
    native = _batch_microseconds(score, matrix)
    alone, together = (_onnx_session(case, matrix, threads) for threads in (1, usable_cores()))
    peers = [_batch_microseconds(together, matrix), native]
    one = _microseconds(model.predict, case.table[:SINGLE_ROWS].to_pylist())
    return (
        case.name,
        one,
        _microseconds(alone, list(matrix[:SINGLE_ROWS, None])),
        batch,
        *peers,
        min(peers) / batch,
    )


def _score_column(model: Any, table: pa.Table) -> Any:
    results = model.predict_batch(table)
    return results["probability(1)" if "probability(1)" in results.column_names else "decisionFunction"]


def _onnx_session(case: Case, matrix: Any, threads: int) -> Callable[[Any], object]:
    inputs = [("X", FloatTensorType([None, FIELDS]))]
    if isinstance(case.estimator, XGBClassifier):
        graph = onnxmltools.convert_xgboost(case.estimator, initial_types=inputs)
    elif isinstance(case.estimator, LGBMClassifier):
        graph = onnxmltools.convert_lightgbm(case.estimator, initial_types=inputs, zipmap=False)
    else:
        options = {"zipmap": False} if hasattr(case.estimator, "predict_proba") else None
        graph = skl2onnx.to_onnx(
            case.estimator, matrix[:1], options=options, target_opset={"": 17, "ai.onnx.ml": 3}
        )
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(graph.SerializeToString(), settings, ["CPUExecutionProvider"])
    return lambda rows: session.run(None, {"X": rows})


def _load_and_command(case: Case, folder: Path) -> tuple[object, ...]:
    one, many = folder / "one.csv", folder / "many.csv"
    if not many.exists():
        pyarrow.csv.write_csv(case.table[:1], one)
        short = pa.Table.from_pandas(case.table.to_pandas().round(4))
        pyarrow.csv.write_csv(pa.concat_tables([short] * (1_000_000 // BATCH_ROWS)), many)
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", f"import knockon; knockon.load_model({str(case.path)!r}).predict({{}})"],
        check=True,
    )
    first_load = time.perf_counter() - start
    return (
        case.name,
        case.path.stat().st_size / 1e6,
        best_seconds(lambda: knockon.load_model(case.path), repeats=3),
        first_load,
        time_command("score", case.path, one, "--format", "csv")[0],
        *time_command("score", case.path, many, "--format", "csv"),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    ours = ["model", "JPMML", "`predict`", "ratio", "`predict`, text", "`predict_batch`", "ratio"]
    peers = ["model", "`predict`", "onnxruntime, 1 row", "`predict_batch`", "onnxruntime", "native", "ratio"]
    whole = ["model", "file, MB", "load, s", "with imports, s", "score 1 row, s", "1M rows, s", "MiB"]
    run_parts(
        {
            small_models: ("Small models against JPMML-Evaluator, µs a row", ours),
            ensembles: ("Tree ensembles against JPMML-Evaluator, µs a row", ours),
            native: ("Tree ensembles against onnxruntime and the native library, µs a row", peers),
            commands: ("Loading 100 trees, and the whole command", whole),
        }
    )
