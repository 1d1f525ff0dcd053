"""Each function of the Python interface, warm, on a small input and on one ten times larger."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import knockon
from benchmarks._harness import best_seconds, run_parts
from knockon.learn import Training, train
from knockon.miner import simulate

SEED = 4177


def labelled_rows(count: int) -> pa.Table:
    random = np.random.default_rng(SEED)
    columns = {f"a{number}": random.normal(size=count).round(3) for number in range(10)}
    return pa.table(columns | {"fault": columns["a0"] + columns["a1"] > random.normal(size=count)})


def write_baskets(path: Path, count: int) -> None:
    items = np.random.default_rng(SEED).zipf(1.3, (count, 10)) % 5000
    np.savetxt(path, items, fmt="%d")


def calls(folder: Path, rows: int) -> dict[str, Callable[[], object]]:
    events = simulate.simulate(simulate.Fleet(hosts=rows // 1000, seed=SEED)).events
    found = knockon.mine(events)
    write_baskets(folder / "baskets.dat", rows)
    baskets = knockon.read_baskets(folder / "baskets.dat")
    table, training = labelled_rows(rows), Training("logistic", target="fault")
    csv.write_csv(table, folder / "labelled.csv")
    trained = train(folder / "labelled.csv", training)
    trained.save(folder / "model.pmml")
    model, dicts = knockon.load_model(folder / "model.pmml"), table.drop_columns("fault").to_pylist()
    return {
        "mine": lambda: knockon.mine(events),
        "to_json": found.to_json,
        "read_baskets": lambda: knockon.read_baskets(folder / "baskets.dat"),
        "frequent_itemsets": lambda: knockon.frequent_itemsets(baskets, min_count=rows // 1000),
        "association_rules": lambda: knockon.association_rules(
            baskets, min_count=rows // 1000, min_confidence=0.5
        ),
        "train": lambda: train(folder / "labelled.csv", training),
        "save": lambda: trained.save(folder / "model.pmml"),
        "load_model": lambda: knockon.load_model(folder / "model.pmml"),
        "predict": lambda: list(map(model.predict, dicts)),
        "predict_batch": lambda: model.predict_batch(table),
    }


def functions(folder: str) -> Iterator[tuple[object, ...]]:
    small, large = (
        {name: 1000 * best_seconds(call) for name, call in calls(Path(folder), rows).items()}
        for rows in (100_000, 1_000_000)
    )
    for name in small:
        yield f"`{name}`", small[name], large[name], large[name] / small[name]


if __name__ == "__main__":
    run_parts({functions: ("Python functions", ["function", "100,000 rows, ms", "1 million, ms", "growth"])})
