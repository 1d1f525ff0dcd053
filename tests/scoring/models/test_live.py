import subprocess
import sys
from html import escape

import pytest

from knockon.core.errors import InputError
from knockon.core.events import Event, Sample
from knockon.core.times import Duration
from knockon.scoring.models.bindings import ModelBinding
from knockon.scoring.models.bound import BoundModel
from knockon.scoring.models.live import LiveModels
from knockon.scoring.models.trigger import Trigger

PMML = """<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header>{header}</Header>
<DataDictionary>
  <DataField name="x" optype="continuous" dataType="double">
    <Interval closure="closedClosed" leftMargin="0" rightMargin="1000"/></DataField>
  <DataField name="risk" optype="continuous" dataType="double"/>
</DataDictionary>
<RegressionModel functionName="regression">
  <MiningSchema><MiningField name="x"/><MiningField name="risk" usageType="target"/></MiningSchema>
  <Output><OutputField name="blame" optype="categorical" dataType="string" feature="transformedValue">
    <Constant dataType="string">cpu, mem</Constant></OutputField></Output>
  <RegressionTable intercept="0"><NumericPredictor name="x" coefficient="{factor}"/></RegressionTable>
</RegressionModel></PMML>"""


@pytest.fixture
def bind(tmp_path):
    def bind(feature="cpu", factor=1, trigger=None, **fields):
        header = (
            f'<Extension extender="knockon" name="trigger" value="{escape(trigger.to_json())}"/>'
            if trigger
            else ""
        )
        (path := tmp_path / "model.pmml").write_text(PMML.format(header=header, factor=factor))
        fields = {"features": {"x": feature}, **({} if trigger else {"above": 90}), **fields}
        return BoundModel(ModelBinding(name="risky", file=path, **fields))

    return bind


def at_work(bound):
    models = LiveModels()
    models.put(bound, 0)
    return models


def feed(models, readings, host="db1"):
    events = models.score([], [Sample(time, host, {"cpu": cpu}) for time, cpu in readings.items()])
    return [(event.time, event.end) for event in events]


def test_a_threshold_on_the_output_gives_an_event_with_a_start_and_an_end(bind):
    models = at_work(bind("mean(cpu, 20s)", recover_below=50, hosts=("db*",)))
    readings = {0: 80, 10: 96, 20: 96, 30: 60, 40: 20}
    assert feed(models, readings) == [(20, None), (20, 40)]
    assert feed(models, readings, host="web1") == []
    assert models.attributes() == {"cpu"}


def test_a_hold_time_lets_a_spike_pass(bind):
    assert feed(at_work(bind(hold=Duration(15))), {0: 99, 10: 5, 20: 99, 30: 99, 40: 99}) == [(40, None)]


def test_a_trained_model_brings_its_own_threshold_and_names_what_it_blames(bind):
    trigger = Trigger(
        event="anomaly", output="risk", above=5, recover_below=1, severity="critical", causes="blame"
    )
    [event] = at_work(bind(trigger=trigger)).score([], [Sample(0, "db1", {"cpu": 6})])
    assert event == Event(0, "db1", "anomaly", "critical", lasting=True, detail="cpu, mem")


def test_a_count_takes_each_event_once_and_its_alert_ends_though_the_host_goes_quiet(bind):
    models = at_work(bind("count(*, 1m)", above=1.5))
    first = Event(0, "db1", "io_error", lasting=True)
    assert not models.score([first, first, Event(0, "db1", "io_error", end=3)], [])
    [start] = models.score([Event(5, "db1", "io_error", end=6)], [])
    assert not models.score([start], []) + models.tick(30)
    assert [event.end for event in models.tick(61)] == [61]


def test_a_restart_does_not_end_an_event_whose_count_is_still_high(bind):
    models, restarted = at_work(bind("count(*, 1m)", above=1.5)), LiveModels()
    assert models.score([Event(0, "db1", "io_error"), Event(5, "db1", "io_error")], [])
    restarted.restore(models.snapshot())
    restarted.put(bind("count(*, 1m)", above=1.5), 6)
    assert not restarted.tick(7) + restarted.tick(30)
    assert [event.end for event in restarted.tick(61)] == [61]


def test_a_late_sample_cannot_end_what_a_newer_one_started(bind):
    models = at_work(bind())
    assert feed(models, {100: 99}) + feed(models, {90: 5}) == [(100, None)]


def test_an_invalid_row_is_counted_and_is_not_recovery(bind):
    models = at_work(bind())
    assert feed(models, {0: 99, 10: -5}) == [(0, None)]
    bound = models.bound["risky"]
    assert (bound.scored, bound.failed, bound.last_error[:4]) == (1, 1, "db1:")


def test_a_new_model_takes_over_the_windows_and_the_active_events(bind):
    models = at_work(bind("max(cpu, 1m)"))
    feed(models, {0: 99})
    assert models.put(bind("max(cpu, 1m)", factor=2, above=150), 5) == []
    assert feed(models, {10: 1, 70: 1}) == [(0, 70)]


def test_a_model_that_is_removed_or_no_longer_covers_a_host_ends_its_events(bind):
    models = at_work(bind())
    for host in ("db1", "web1"):
        feed(models, {0: 99}, host)
    assert [(event.host, event.end) for event in models.put(bind(hosts=("db*",)), 5)] == [("web1", 5)]
    assert [(event.host, event.end) for event in models.remove("risky", 9)] == [("db1", 9)]


def test_after_a_restart_an_active_event_is_ended_and_not_started_again(bind):
    models, restarted = at_work(bind()), LiveModels()
    feed(models, {0: 99})
    restarted.restore(models.snapshot())
    restarted.put(bind(), 5)
    assert feed(restarted, {10: 99, 20: 5}) == [(0, 20)]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"output": "rsk"}, "did you mean 'risk'"),
        ({"features": {"y": "cpu"}}, "no input 'y'"),
        ({"feature": "meen(cpu, 5m)"}, "did you mean 'mean'"),
        ({"above": None}, "`above` or `below`"),
        ({"factor": "many"}, "model.pmml"),
    ],
)
def test_a_wrong_binding_or_file_names_the_cause(bind, fields, message):
    with pytest.raises(InputError, match=message):
        bind(**fields)


def test_nothing_heavy_is_loaded_until_a_model_is_bound():
    code = "import sys, knockon.scoring.models.live as m; m.LiveModels().snapshot(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "llvmlite", "knockon.pmml"} & set(loaded)
