import csv
import io

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from knockon import load_model
from knockon.core.errors import InputError
from knockon.core.events import Event, Sample
from knockon.core.times import Duration
from knockon.engine import ThreadEngine
from knockon.learn.forecast import examples
from knockon.learn.forecast.screening import choose_terms
from knockon.scoring.models.bindings import ModelBinding
from knockon.scoring.models.bound import BoundModel
from knockon.scoring.models.features import Feature, FeatureStream
from knockon.scoring.models.history import Histories, feature_rows
from knockon.scoring.models.trigger import Trigger
from knockon.sources.shapes import events_table, iter_events
from testbed.support import call_knockon
from tests.learn.fleets import START_S, results, times, trained_on
from tests.learn.forecast.fleets import failing_disks
from tests.sources.support import iter_samples


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return failing_disks(tmp_path_factory.mktemp("fleet"), days=10)


@pytest.fixture(scope="module")
def trained(store):
    return trained_on(store, "forecast", event="disk_fail")


def stream_for(model):
    return FeatureStream({field.name: Feature.parse(field.name) for field in model.inputs})


def said_after(trained, heat=40.0, event=None):
    model = load_model(trained.pmml)
    stream = stream_for(model)
    for minute, noise in enumerate(np.random.default_rng(0).normal(size=120)):
        values = {"heat": noise + (heat if minute > 115 else 40), "cpu": 30.0}
        stream.add_sample(Sample(minute * 60, "new", values))
    if event:
        stream.add_event(Event(7150, "new", event))
    return model.predict(stream.values("new", 7150))


def test_it_warns_of_each_true_cause_by_name_and_not_of_a_bystander(trained):
    trigger = Trigger.from_json(load_model(trained.pmml).extensions["trigger"])
    after_error, when_hot = said_after(trained, event="io_error"), said_after(trained, heat=48.0)
    assert (trigger.event, trigger.output) == ("disk_fail_likely", "probability")
    assert after_error["probability"] == pytest.approx(0.7, abs=0.1)
    assert after_error["probability"] > trigger.above
    assert when_hot["probability"] > 0.8
    assert (after_error[trigger.causes], when_hot[trigger.causes]) == ("io_error", "heat")
    assert said_after(trained, event="login")["probability"] < min(0.1, trigger.recover_below)


def test_it_goes_live_with_no_settings_and_its_alert_ends_when_nothing_comes(trained, tmp_path):
    trained.save(file := tmp_path / "disk.pmml")
    live = BoundModel(ModelBinding(name="disk", file=file))
    [alert] = live.observe(Event(START_S, "db7", "io_error"))
    assert (alert.event, alert.detail) == ("disk_fail_likely", "io_error")
    assert [event.end for event in live.tick(START_S + 1800)] == [START_S + 1800]


def test_the_report_sets_it_beside_the_base_rate_and_the_hosts_own_history(trained):
    report = trained.report
    assert report["held_out_base_rate"] == pytest.approx(8.6 / 144, rel=0.3)
    assert report["held_out_average_precision"] > 4 * report["average_precision_of_own_history"]


def test_nothing_can_be_forecast_of_an_event_that_comes_at_random(store):
    report = trained_on(store, "forecast", event="login").report
    assert report["held_out_average_precision"] < 1.2 * report["held_out_base_rate"]


def test_an_excluded_kind_or_attribute_is_no_input(store):
    trained = trained_on(store, "forecast", event="disk_fail", exclude=("io_*", "heat"), holdout=0)
    sources = {Feature.parse(field.name).source for field in load_model(trained.pmml).inputs}
    assert sources <= {"disk_fail", "login", "cpu", "*"}


def test_a_fleet_too_large_to_use_every_moment_gives_about_the_same_chances(store, trained, monkeypatch):
    monkeypatch.setattr(examples, "MOST_EXAMPLES", np.array([600, 2000, 1000]))
    thinned = trained_on(store, "forecast", event="disk_fail", holdout=0)
    for event in "io_error", "login":
        expected = said_after(trained, event=event)["probability"]
        assert said_after(thinned, event=event)["probability"] == pytest.approx(expected, abs=0.1)


def test_live_scoring_sees_what_scoring_the_store_sees(trained, tmp_path):
    fresh, model = failing_disks(tmp_path, days=1, hosts=[9]), load_model(trained.pmml)
    stream, live = stream_for(model), []
    for record in sorted(
        [*iter_samples(fresh.samples()), *iter_events(fresh.events())], key=lambda r: r.time
    ):
        if isinstance(record, Sample):
            stream.add_sample(record)
        else:
            stream.add_event(record)
            live.append(model.predict(stream.values(record.host, record.time))["probability"])
    stored = results(trained, feature_rows(fresh, [field.name for field in model.inputs]))
    np.testing.assert_allclose(live, stored["probability"])


def test_scoring_a_file_of_events_gives_a_chance_for_each_row_in_its_order(store, tmp_path):
    events = store.events().select(["time", "host", "event"])
    events = pa.concat_tables([events, events.slice(0, 5)]).sort_by("event")
    pyarrow.csv.write_csv(events, file := tmp_path / "events.csv")
    call_knockon(
        "train", "forecast", file, "--event", "DISK_FAIL", "--within", "5m", "--out", tmp_path / "m.pmml"
    )
    rows = csv.DictReader(
        io.StringIO(call_knockon("score", tmp_path / "m.pmml", file, "--format", "csv").stdout)
    )
    chance, kind = np.array([float(row["probability"]) for row in rows]), events["event"].to_numpy()
    assert chance[kind == "io_error"].mean() == pytest.approx(0.7, abs=0.1)
    assert chance[kind == "login"].mean() < 0.1


@pytest.mark.parametrize(
    ("count", "settings", "message"),
    [
        (9, {"event": "disk_fial"}, "did you mean 'disk_fail'"),
        (9, {"event": "disk_fail", "within": Duration(86400)}, "too short to look 24 h ahead"),
    ],
)
def test_what_cannot_be_forecast_is_explained(count, settings, message):
    events = events_table(Event(START_S + 3600 * hour, "db1", "disk_fail") for hour in range(count))
    with pytest.raises(InputError, match=message):
        trained_on(events, "forecast", **settings)


def test_the_event_in_another_spelling_is_pointed_out(caplog):
    kinds = ["disk_fail"] * 8 + ["Disk_Fail"]
    events = events_table(Event(START_S + 3600 * hour, "db1", kind) for hour, kind in enumerate(kinds))
    assert trained_on(events, "forecast", event="disk_fail").report["occurrences"] == 8
    assert "'Disk_Fail' is another kind of event than 'disk_fail'" in caplog.text


def test_a_cause_that_takes_longer_than_the_window_is_warned_of_when_it_is_due():
    random = np.random.default_rng(0)
    starts = START_S + random.uniform(0, 30 * 86400, 60)
    events = [Event(start, "db1", "fan_stop") for start in starts]
    events += [Event(start + random.uniform(1700, 1900), "db1", "shutdown") for start in starts]
    report = trained_on(events_table(events), "forecast", event="shutdown").report
    assert report["held_out_average_precision"] > 0.7


@pytest.mark.limit("least data")
def test_it_takes_5_occurrences():
    events = events_table(Event(START_S + 3600 * hour, "db1", "disk_fail") for hour in range(5))
    assert trained_on(events, "forecast", event="disk_fail").report["occurrences"] == 5
    with pytest.raises(InputError, match="came 4 times: it takes 5"):
        trained_on(events.slice(1), "forecast", event="disk_fail")


@pytest.mark.limit("a forecast's `--within`")
@pytest.mark.parametrize(("within", "past"), [(1, 0.999), (30 * 86400, 30 * 86400 + 1)])
def test_it_looks_from_a_second_to_30_days_ahead_over_years(within, past):
    starts = START_S + np.random.default_rng(0).uniform(0, 3 * 365 * 86400, 40)
    events = [Event(start, f"db{host}", "fan_stop") for host, start in enumerate(starts)]
    events = events_table([*events, *(Event(stop.time + within / 2, stop.host, "halt") for stop in events)])
    trained = trained_on(events, "forecast", event="halt", within=Duration(within))
    assert said_after(trained, event="fan_stop")["probability"] > 0.5 > said_after(trained)["probability"]
    with pytest.raises(InputError, match="within must be from 1s to 30d"):
        trained_on(events, "forecast", event="halt", within=Duration(past))


@pytest.mark.limit("event kinds and sample features in a forecast")
def test_of_thousands_of_kinds_and_hundreds_of_features_the_most_promising_are_kept():
    random, minutes = np.random.default_rng(0), np.arange(10 * 1440)
    failures = random.choice(minutes, 80, replace=False)
    events = [Event(START_S + 60.0 * minute, "db1", "fail") for minute in failures]
    events += [Event(failure.time - 100, "db1", "sign") for failure in events]
    events += [Event(START_S + 60.0 * minute + 7, "db1", f"noise{minute % 3000}") for minute in minutes]
    samples = {f"m{number}": random.normal(size=len(minutes)) for number in range(100)}
    samples["m77"][(failures[:, None] - np.arange(10)).ravel()] += 5
    samples = pa.table({"time": times(minutes * 60), "host": ["db1"] * len(minutes), **samples})
    hosts = Histories.of(events_table(events).sort_by("time"), samples)
    goal = examples.ForecastGoal("fail", 600.0, START_S + 0.0, START_S + 60.0 * len(minutes))
    drawn = examples.draw_examples(hosts, goal, examples.count_examples(hosts, goal), seed=0)

    terms = choose_terms(ThreadEngine().partitions([drawn]), goal, hosts.samples)
    kinds = {term.feature.source for term in terms if term.feature.of_events} - {"fail", "*"}
    features = {term.feature for term in terms if not term.feature.of_events}
    assert (len(kinds), len(features)) == (40, 30)
    assert "sign" in kinds and Feature.latest("m77") in features
