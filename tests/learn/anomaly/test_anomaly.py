import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from scipy.signal import lfilter
from sklearn.metrics import average_precision_score

from knockon import load_model
from knockon.core.errors import InputError
from knockon.scoring.models.trigger import Trigger
from testbed.support import outside_data
from tests.learn.fleets import results, times, trained_on


def servers(rows, seed, hosts=("web1", "web2"), missing=0.0):
    """CPU and traffic follow one wandering load. Each host has its own level of memory."""
    random, tables = np.random.default_rng(seed), []
    for number, host in enumerate(hosts):
        load, noise = lfilter([0.3], [1, -0.95], random.normal(size=rows)), random.normal(size=(4, rows))
        columns = {
            "cpu": 40 + 10 * load + noise[0],
            "traffic": 5e6 + 1e6 * load + 1e5 * noise[1],
            "memory": 20 + 50 * number + noise[2],
            "latency": 100 + 5 * noise[3],
            "errors": np.zeros(rows),
            "uptime": 60.0 * np.arange(rows),
        }
        columns = {name: pa.array(v, mask=random.random(rows) < missing) for name, v in columns.items()}
        tables.append(pa.table({"time": times(np.arange(rows) * 60), "host": [host] * rows, **columns}))
    return pa.concat_tables(tables).sort_by("time")


@pytest.fixture(scope="module")
def trained():
    return trained_on(servers(6000, seed=0), "anomaly", false_alarms=0.01)


def test_normal_samples_pass_the_threshold_at_about_the_stated_rate(trained):
    trigger = Trigger.from_json(load_model(trained.pmml).extensions["trigger"])
    scores = results(trained, servers(6000, seed=1))[trigger.output]
    assert np.mean(scores > trigger.above) == pytest.approx(0.01, abs=0.007)
    assert np.median(scores) < trigger.recover_below < trigger.above


@pytest.mark.parametrize(
    ("attribute", "change", "causes"),
    [
        ("latency", 60, "latency"),
        ("memory", 15, "memory"),
        ("errors", 3, "errors"),
        ("cpu", 15, "cpu, traffic"),
    ],
)
def test_an_alert_names_the_attributes_to_blame(trained, attribute, change, causes):
    table = servers(200, seed=2, hosts=["new"])
    values = table[attribute].to_numpy() + change * (np.arange(200) >= 150)
    found = results(trained, table.drop_columns(attribute).append_column(attribute, pa.array(values)))
    assert found["anomaly_score"][150] > trained.report["threshold"] > found["anomaly_score"][149]
    assert found["anomaly_causes"][150] == causes


def test_a_lasting_shift_alarms_at_first_and_then_becomes_normal(trained):
    table = servers(1500, seed=2, hosts=["new"])
    shifted = table["memory"].to_numpy() + 100 * (np.arange(1500) >= 300)
    found = results(trained, table.drop_columns("memory").append_column("memory", pa.array(shifted)))
    alarms = found["anomaly_score"] > trained.report["threshold"]
    assert alarms[300:330].all()
    assert alarms[860:].mean() < 0.05


def test_a_counter_is_no_input(trained):
    assert "uptime" not in {field.name for field in load_model(trained.pmml).inputs}


def test_the_pmml_scores_gappy_rows_as_training_did():
    table = servers(2500, seed=3, missing=0.2)
    trained = trained_on(table, "anomaly", holdout=0, false_alarms=0.05)
    scores = results(trained, table)["anomaly_score"]
    assert np.mean(scores > trained.report["threshold"]) == pytest.approx(trained.report["false_alarm_rate"])
    assert np.median(scores) == pytest.approx(trained.report["median_score"], rel=0.005)


def test_the_order_of_the_rows_does_not_matter(trained):
    table = servers(6000, seed=0)
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    assert trained_on(shuffled, "anomaly", false_alarms=0.01).report == pytest.approx(trained.report)


def test_real_faults_of_a_real_server_come_out_on_top():
    trained = trained_on(outside_data("metrics/omi-9.train.parquet"), "anomaly")
    table = pyarrow.parquet.read_table(outside_data("metrics/omi-9.test.parquet"))
    assert average_precision_score(table["anomaly"], results(trained, table)["anomaly_score"]) > 0.7


@pytest.mark.limit("least data")
def test_it_takes_30_samples():
    assert trained_on(servers(30, seed=0, hosts=["web1"]), "anomaly").report["rows"] == 30
    with pytest.raises(InputError, match="29 samples are too few"):
        trained_on(servers(29, seed=0, hosts=["web1"]), "anomaly")


@pytest.mark.parametrize("column", ["event", "Alarm_ID"])
def test_a_file_of_events_is_refused_though_it_has_numbers(tmp_path, column):
    table = servers(100, 0)
    table = table.append_column(column, pa.array(np.arange(len(table)) % 7))
    pyarrow.parquet.write_table(table, file := tmp_path / "events.parquet")
    with pytest.raises(InputError, match=f"events.parquet: its column '{column}' makes it a file of events"):
        trained_on(file, "anomaly")
    assert trained_on(file, "anomaly", exclude=(column,)).report["rows"] == len(table)
