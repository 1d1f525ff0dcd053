"""Files from many producers, against the results of other scorers."""

import csv
import json
import math

import pyarrow as pa
import pytest

from knockon import load_model
from testbed.support import TEST_DATA, outside_data

CASES = sorted(path.parent.name for path in TEST_DATA.glob("pmml/*/model.pmml")) or ["absent"]


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return [{name: cell or None for name, cell in row.items()} for row in csv.DictReader(file)]


def as_table(rows):
    return pa.table({name: pa.array([row[name] for row in rows], pa.string()) for name in rows[0]})


def agrees(found, expected):
    if found is None or expected is None:
        return found is expected
    if isinstance(found, list):
        wanted = json.loads(expected) if isinstance(expected, str) else expected
        return len(found) == len(wanted) and all(map(agrees, found, wanted))
    if isinstance(found, bool):
        return str(found).lower() == expected
    try:
        return math.isclose(float(found), float(expected), rel_tol=1e-5, abs_tol=1e-9)
    except ValueError:
        return str(found) == expected


def differences(results, expected):
    return [
        (number, name, result.get(name, "absent"), cell)
        for number, (result, row) in enumerate(zip(results, expected, strict=True), 1)
        for name, cell in row.items()
        if not agrees(result.get(name, "absent"), cell)
    ]


def test_the_corpus_is_whole():
    assert len(CASES) == len(read_rows(outside_data("pmml/index.tsv")))


@pytest.mark.parametrize("case", CASES)
def test_a_model_gives_the_results_and_refuses_the_rows_that_other_scorers_do(case):
    folder = outside_data(f"pmml/{case}")
    model = load_model(folder / "model.pmml")
    rows, expected = read_rows(folder / "input.csv"), read_rows(folder / "expected.csv")
    rejected = read_rows(folder / "rejected.csv") if (folder / "rejected.csv").exists() else []

    assert not differences([model.predict(row) for row in rows], expected)[:3]
    for row in rejected:
        with pytest.raises(ValueError, match=r"field|line"):
            model.predict(row)

    results = model.predict_batch(as_table(rows + rejected)).to_pylist()
    assert not differences(results[: len(rows)], [row | {"error": None} for row in expected])[:3]
    for result in results[len(rows) :]:
        assert result.pop("error")
        assert set(result.values()) == {None}
