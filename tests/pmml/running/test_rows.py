"""How callers' rows and tables reach a model."""

import copy
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knockon import InputError
from knockon.pmml.families.support_vector import _exp
from tests.pmml.documents import apply, constant, expression_model, field, outcome, ref

PAIR = [field("cpu"), field("mem")]


def echo(data_type, **options):
    return expression_model(ref("v"), [field("v", data_type, **options)])


@pytest.mark.parametrize(
    ("data_type", "cell", "value"),
    [
        ("double", " 93.5 ", 93.5),
        ("double", Decimal("1.5"), 1.5),
        ("double", "", None),
        ("double", "-INF", -np.inf),
        ("float", "0.1", float(np.float32(0.1))),
        ("integer", "3.0", 3),
        ("integer", True, 1),
        ("boolean", "TRUE", True),
        ("boolean", 0, False),
        ("string", 7, "7"),
        ("string", 7.0, "7"),
        ("string", "", ""),
        ("date", "2027-01-02", date(2027, 1, 2)),
        ("dateDaysSince[1960]", date(1960, 1, 3), 2),
        ("dateTime", "2027-01-02T03:00:00+01:00", datetime(2027, 1, 2, 2)),
        ("dateTime", datetime(2027, 1, 2, tzinfo=UTC), datetime(2027, 1, 2)),
    ],
)
def test_a_cell_is_read_by_its_fields_type(data_type, cell, value):
    model = echo(data_type)
    assert model.predict({"v": cell})["result"] == value
    assert model.predict_batch({"v": [cell, None]})["result"].to_pylist() == [value, None]


@pytest.mark.parametrize(
    ("data_type", "cell"),
    [
        ("double", "abc"),
        ("double", "1_0"),
        ("double", float("nan")),
        ("double", [1]),
        ("integer", 1.5),
        ("integer", "1e99"),
        ("boolean", "2"),
        ("date", "2027-13-01"),
        ("date", 5),
        ("string", [1]),
    ],
)
def test_a_cell_of_another_type_refuses_its_row_and_is_quoted(data_type, cell):
    model = echo(data_type)
    with pytest.raises(ValueError, match="is not a valid value") as refusal:
        model.predict({"v": cell})
    assert repr(cell) in str(refusal.value)
    results = model.predict_batch({"v": [None, cell]})
    assert results.select(["y", "error"]).to_pydict() == {"y": [0, None], "error": [None, str(refusal.value)]}


@given(
    st.lists(
        st.tuples(*[st.none() | st.floats().map(str) | st.text("01._e-+ naifx,", max_size=5)] * 2), max_size=6
    )
)
def test_one_row_and_a_batch_read_any_text_alike(adder, cells):
    rows = [dict(zip(("cpu", "mem"), pair, strict=True)) for pair in cells]
    table = pa.Table.from_pylist(rows, pa.schema({"cpu": pa.string(), "mem": pa.string()}))
    batch = [
        "refused" if result.pop("error") else result for result in adder.predict_batch(table).to_pylist()
    ]
    assert batch == [outcome(adder, row) for row in rows]


@pytest.fixture(scope="module")
def adder():
    return expression_model(apply("+", "cpu", "mem"), PAIR)


@pytest.mark.parametrize(
    "text", ["-0", "-0.0", "+1", "007", ".5", "1e999", "9007199254740993", "null", "0x10"]
)
def test_a_number_is_read_alike_beside_a_text_and_beside_a_number(text):
    model = expression_model(ref("mem"), PAIR)
    assert repr(outcome(model, {"cpu": "1", "mem": text})) == repr(outcome(model, {"cpu": 1, "mem": text}))


@pytest.mark.parametrize(
    "cells", [("a", "a"), ("a", "b"), ("known", "b"), ("known", "known"), (7, "7"), ("\ud800", None)]
)
def test_texts_that_the_model_never_saw_are_told_apart_and_given_back(cells):
    fields, row = [field("s", "string"), field("t", "string")], dict(zip("st", cells, strict=True))
    known = apply("equal", "s", constant("known"))
    model = expression_model(apply("if", known, 2, apply("if", apply("equal", "s", "t"), 1, 0)), fields)
    expected = 2 if row["s"] == "known" else None if None in cells else str(row["s"]) == row["t"]
    assert model.predict(row)["result"] == expected
    assert expression_model(ref("s"), fields).predict(row)["result"] == str(row["s"])


def test_a_fields_name_may_be_any_text():
    model = expression_model(ref("{0}'] or exit()"), [field("{0}'] or exit()")])
    assert [model.predict({"{0}'] or exit()": cell})["result"] for cell in (2, "3")] == [2, 3]


def test_a_table_longer_than_a_frame_keeps_its_order(adder):
    numbers = pa.chunked_array([np.arange(7000), np.arange(7000, 20_001)])
    results = adder.predict_batch(
        pa.table({"mem": numbers, "cpu": numbers.cast(pa.string()).dictionary_encode()})
    )
    assert results["result"].to_pylist() == list(range(0, 40_001, 2))


def test_a_column_may_differ_in_case_but_not_be_absent(adder):
    assert adder.predict_batch({"CPU ": [1], "Mem": [2], "other": ["x"]})["result"].to_pylist() == [3]
    with pytest.raises(InputError, match="needs the column 'mem'; did you mean 'meme'"):
        adder.predict_batch({"cpu": [1], "meme": [2]})
    with pytest.raises(InputError, match="two columns named 'cpu'"):
        adder.predict_batch(pa.table([[1], [2], [3]], names=["cpu", "mem", "cpu"]))


def test_threads_can_share_a_model_and_texts_that_it_never_saw_are_not_kept():
    model = expression_model(apply("uppercase", "v"), [field("v", "string")])
    with ThreadPoolExecutor(4) as threads:
        results = list(
            threads.map(lambda number: model.predict({"v": f"host{number}"})["result"], range(2000))
        )
    assert results == [f"HOST{number}" for number in range(2000)]
    assert "host1" not in model.symbols


def test_threads_and_copies_of_a_model_do_not_share_a_frame():
    model = expression_model(apply("+", "a", "b"), [field("a"), field("b")])
    with pytest.raises(InputError):
        model.predict({"a": "high", "b": 1})
    models = [model, copy.deepcopy(model)]
    with ThreadPoolExecutor(4) as threads:
        sums = threads.map(lambda at: models[at % 2].predict({"a": at, "b": at})["result"], range(4000))
    assert list(sums) == list(range(0, 8000, 2))


def test_the_exponential_of_support_vector_machines_is_the_usual_one():
    powers = [*np.linspace(-700, 700, 2001), -1e9, -np.inf, np.nan]
    np.testing.assert_allclose([_exp(power) for power in powers], np.exp(powers), rtol=1e-13)


def test_what_a_defaultdict_lacks_is_missing():
    model = expression_model(apply("isMissing", ref("mem")), PAIR)
    assert model.predict(defaultdict(float, cpu=1.0)) == model.predict({"cpu": 1.0})
    assert model.predict({"cpu": 1.0}) != model.predict({"cpu": 1.0, "mem": 0.0})
