"""Lag and hidden Markov models, which remember each host's earlier rows."""

import math
import random
import statistics

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import norm

from knockon import InputError, load_model
from testbed.support import ROOT
from tests.pmml.documents import apply, expression_model, field, same

HIDDEN_MARKOV = ROOT / "tests" / "formats" / "hidden-markov-v1" / "model.pmml"
AGGREGATES = {
    "sum": sum,
    "avg": statistics.mean,
    "product": math.prod,
    "min": min,
    "max": max,
    "median": statistics.median,
    "stddev": lambda values: statistics.stdev(values) if len(values) > 1 else None,
}


def samples(count=200):
    chance = random.Random(3)
    return [
        {
            "time": 1_800_000_000 + 10 * at,
            "host": chance.choice("abcde"),
            "mem": chance.gauss(2, 2),
            "cpu": None if chance.random() < 0.2 else chance.gauss(1, 1),
        }
        for at in range(count)
    ]


def earlier(rows, row):
    return [other for other in rows if other["host"] == row["host"] and other["time"] < row["time"]]


def every_way(model, rows):
    """Row by row, in two batches of one stream, and in one batch in another order."""
    stream, shuffled = model.stream(), random.Random(0).sample(range(len(rows)), len(rows))
    yield [model.predict(row) for row in rows]
    yield [
        result
        for part in (rows[:77], rows[77:])
        for result in stream.predict_batch(pa.Table.from_pylist(part)).to_pylist()
    ]
    results = model.predict_batch(pa.Table.from_pylist([rows[at] for at in shuffled])).to_pylist()
    yield [results[shuffled.index(at)] for at in range(len(rows))]


@pytest.mark.parametrize("aggregate", ["none", *AGGREGATES])
def test_lag_looks_back_over_the_same_hosts_rows_in_time_order(aggregate):
    model, rows, expected = (
        expression_model(f'<Lag field="cpu" n="4" aggregate="{aggregate}"/>', [field("cpu")]),
        samples(),
        [],
    )
    for row in rows:
        window = [other["cpu"] for other in earlier(rows, row)[-4:]]
        known = [value for value in window if value is not None]
        if aggregate == "none":
            expected.append(window[0] if len(window) == 4 else None)
        else:
            expected.append(AGGREGATES[aggregate](known) if known else None)
    for results in every_way(model, rows):
        assert same([result["result"] for result in results], expected)


@pytest.mark.parametrize("wild", [[1e300], [math.inf], [math.inf, -math.inf]])
@pytest.mark.parametrize("before", range(4))
def test_a_wild_value_leaves_no_trace_in_a_mean_once_it_has_passed(wild, before):
    model = expression_model('<Lag field="cpu" n="3" aggregate="avg"/>', [field("cpu")])
    results = model.predict_batch({"cpu": [5.0] * before + wild + [1, None, 2, 6, 0]})["result"]
    assert results[-2:].to_pylist() == [1.5, 4]


def test_the_threads_of_a_long_batch_keep_each_hosts_rows_in_turn_and_its_texts_apart():
    earlier_mean = '<Lag field="cpu" n="3" aggregate="avg"/>'
    model, rows = expression_model(apply("concat", earlier_mean, "cpu"), [field("cpu")]), samples(20_000)
    results = model.predict_batch(pa.Table.from_pylist(rows))["result"].to_pylist()
    assert results == [model.predict(row)["result"] for row in rows]


def test_a_block_indicator_splits_a_hosts_history_and_a_text_can_lag():
    lag = '<Lag field="state"><BlockIndicator field="disk"/></Lag>'
    model = expression_model(lag, [field("state", "string"), field("disk", "string")])
    table = pa.table(
        {"disk": ["sda", "sdb", "sda", "sdb", "sda"], "state": ["up", "slow", "down", "up", "up"]}
    )
    expected = [None, None, "up", "slow", "down"]
    assert model.predict_batch(table)["result"].to_pylist() == expected
    assert [model.predict(row)["result"] for row in table.to_pylist()] == expected


def test_a_forgotten_host_starts_afresh_and_the_others_do_not():
    stream = expression_model(apply("-", "cpu", '<Lag field="cpu"/>'), [field("cpu")]).stream()
    for host in "ab":
        stream.predict({"host": host, "cpu": 1})
    stream.forget("a")
    assert [stream.predict({"host": host, "cpu": 5})["result"] for host in "cab"] == [None, None, 4]


def test_a_row_without_a_time_gets_an_error_and_is_left_out_of_the_history():
    model = expression_model('<Lag field="cpu"/>', [field("cpu")])
    results = model.predict_batch({"time": ["13/01/2027", "soon", "12/01/2027"], "cpu": [1, 2, 3]})
    assert results["result"].to_pylist() == [3, None, None]
    assert results["error"].is_valid().to_pylist() == [False, True, False]


def test_a_hidden_markov_model_filters_each_host_forward():
    rows, beliefs, expected = samples(), {}, []
    for row in rows:
        joint = (
            beliefs[row["host"]] @ [[0.9, 0.1], [0.3, 0.7]]
            if row["host"] in beliefs
            else np.array([0.6, 0.4])
        )
        joint *= norm.pdf(row["mem"], [1, 3], np.sqrt([2, 4]))
        joint *= 1 if row["cpu"] is None else norm.pdf(row["cpu"], [0, 2], np.sqrt([1, 0.5]))
        beliefs[row["host"]] = joint / joint.sum()
        expected.append([["idle", "busy"][joint.argmax()], beliefs[row["host"]][1], math.log(joint.sum())])
    for results in every_way(load_model(HIDDEN_MARKOV), rows):
        assert same([[result[name] for name in ("_target", "busy", "fit")] for result in results], expected)


def test_a_wild_sample_does_not_spoil_a_hosts_state_for_good():
    model = load_model(HIDDEN_MARKOV)
    states = [model.predict({"cpu": cpu, "mem": 1})["_target"] for cpu in (1e9, math.inf, 0)]
    assert states == ["idle", None, "idle"]


def test_a_newer_hidden_markov_model_is_refused():
    with pytest.raises(InputError, match="line 8: <HiddenMarkovModel> has version 2, newer"):
        load_model(HIDDEN_MARKOV.read_bytes().replace(b'version="1"', b'version="2"'))
