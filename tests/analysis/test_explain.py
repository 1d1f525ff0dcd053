import csv
import json
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from knockon.analysis.explain import explain
from knockon.analysis.explain.postmortem import postmortem
from knockon.analysis.explain.reading import read_around
from knockon.core.errors import InputError
from knockon.core.events import Event
from knockon.core.things import Topology
from knockon.reading import read_samples
from knockon.sources.options import ReadOptions
from knockon.sources.shapes import to_seconds, to_times
from knockon.sources.topology import read_topology
from testbed.support import call_knockon, outside_data

AT, PERIOD = 1798761600, 1200
CALLS = Topology([("web", "api"), ("api", "db"), ("api", "cache")], directed=True)


def latencies(slow=(), hours=6, **more):
    """A sample a minute. The slow hosts' latency rises two minutes into the period."""
    random, times = np.random.default_rng(0), np.arange(AT - 3600 * hours, AT + PERIOD, 60)
    hosts = ["web", "api", "db", "cache", *more]
    rise = [50 * (host in slow) * (times >= AT + more.get(host, 120)) for host in hosts]
    return pa.table(
        {
            "time": to_times(np.tile(times, len(hosts)).tolist()),
            "host": np.repeat(hosts, len(times)),
            "latency": 100 + np.concatenate(rise) + random.normal(size=len(hosts) * len(times)),
        }
    )


def names(found):
    return [suspect.name for suspect in found.suspects]


def test_a_cause_that_raised_no_alert_is_found_from_its_metrics():
    alerts = [Event(AT + 300, "web", "HighLatency", "critical")]
    found = explain(alerts, latencies(["web", "api", "db"]), AT, AT + PERIOD, ("web", "latency"), CALLS)
    assert names(found)[0] == "db"
    assert "in step with the symptom" in " ".join(found.suspects[0].why)


def test_what_moved_at_another_time_than_the_symptom_is_no_suspect():
    samples = latencies(["web", "api", "batch"], batch=1020)
    assert "batch" not in names(explain([], samples, AT, AT + PERIOD, ("web", "latency")))


@pytest.mark.parametrize("hours", [0, 0.1, 6])
def test_nothing_stands_out_in_a_quiet_period_however_short_the_history(hours):
    assert not explain([], latencies(hours=hours), AT, AT + PERIOD).suspects
    assert names(explain([], latencies(["new"], hours, new=600), AT, AT + PERIOD)) == ["new"]


def test_a_deploy_just_before_is_the_first_suspect_and_is_in_the_postmortem():
    deploy = Event(AT - 60, "api", "Deploy", "change", annotations={"summary": "<b>v2</b>"})
    found = explain(
        [deploy, Event(AT + 60, "api", "Errors"), Event(AT + 60, "web", "Errors")], None, AT, AT + 600
    )
    assert (found.suspects[0].name, found.suspects[0].level) == ("api", "change")
    page = postmortem(found, [(AT + 90, "pager", "api Errors")])
    assert "&lt;b&gt;v2" in page and "pager" in page


def test_the_command_reads_events_and_samples_together(tmp_path):
    pq.write_table(latencies(["db"]), tmp_path / "samples.parquet")
    (tmp_path / "alerts.csv").write_text(f"time,host,event\n{AT + 200},db,DiskSlow\n")
    files, page = [tmp_path / "samples.parquet", tmp_path / "alerts.csv"], tmp_path / "draft.html"
    printed = call_knockon("explain", *files, "--at", "2027-01-01T00:05", "--format=json", "--html", page)
    first = json.loads(printed.stdout)["suspects"][0]
    assert first["name"] == "db" and "latency" in str(first["why"]) and "DiskSlow" in str(first["why"])
    assert "<path" in page.read_text()
    mistyped = call_knockon("explain", files[0], "--at", AT, "--symptom", "db:latensy", status=2)
    assert "did you mean 'latency'" in mistyped.stderr


def test_most_real_faults_have_their_cause_first():
    folder = outside_data("storms/petshop-low")
    topology, places = read_topology(folder / "topology.csv"), []
    for fault in csv.DictReader((folder / "faults.csv").read_text().splitlines()):
        start, end = ReadOptions(since=fault["start"], until=fault["end"]).span
        events, samples = read_around([str(folder / fault["samples"])], (), ReadOptions(), start, end)
        found = explain(
            events, samples, start, end, (fault["symptom_host"], fault["symptom_attribute"]), topology
        )
        places.append([*names(found), fault["cause"]].index(fault["cause"]) if found.suspects else 9)
    assert np.mean(np.array(places) == 0) >= 0.8
    assert np.mean(np.array(places) < 3) >= 0.92


def test_nothing_stands_out_in_most_quiet_periods_of_real_servers():
    random, quiet = Random(1), []
    for path in sorted(outside_data("metrics").glob("omi-*.train.parquet")):
        times = to_seconds((samples := read_samples(path))["time"]).tolist()
        for at in random.sample(times[300:-20], 3):
            quiet.append(not explain([], samples, at, at + 1800).suspects)
    assert np.mean(quiet) >= 0.9


def series(**hosts):
    """Each host's values as a function of the seconds since the period began. None is no sample."""
    rows = [
        (AT + second, host, float(value))
        for second in range(-3 * 3600, PERIOD, 20)
        for host, value_at in hosts.items()
        if (value := value_at(second)) is not None
    ]
    times, hosts, values = zip(*rows, strict=True)
    return pa.table({"time": to_times(times), "host": hosts, "x": values})


def steady(second):
    return Random(second).gauss(100, 5)


@pytest.mark.parametrize(
    ("db", "said"),
    [
        (lambda second: steady(second) if second < 600 else None, "stopped coming at 2027-01-01T00:10:00Z"),
        (lambda second: steady(second) if second < -900 else None, "stopped coming"),
        (lambda second: steady(second) + 200 * (second > -1800), "went from"),
        (lambda second: steady(second) + 900 * (600 <= second < 700), "went from"),
        (lambda second: 10**6 + 2 * second + 3 * max(second - 600, 0), "x a second went from 2 to 5"),
        (lambda second: second > 600, "went from 0 to 1"),
    ],
    ids=["vanishes", "vanished before", "rose before", "brief", "counter", "flag"],
)
def test_trouble_of_every_shape_stands_out(db, said):
    [suspect] = explain([], series(web=steady, db=db), AT, AT + PERIOD).suspects
    assert suspect.name == "db" and said in suspect.why[0]


@pytest.mark.parametrize(
    "db",
    [
        lambda second: None if second % 300 else steady(second),
        lambda second: 7 * ((second - 600) % 10**5),
        lambda second: steady(second) + 200 * (-1800 < second < -600),
    ],
    ids=["sampled less often", "a counter restarts", "over before the period"],
)
def test_what_is_no_trouble_does_not_stand_out(db):
    assert not explain([], series(web=steady, api=steady, db=db), AT, AT + PERIOD).suspects


def test_a_pod_that_goes_where_pods_often_go_is_no_suspect():
    pods = {
        f"pod{gone}": lambda second, gone=gone: steady(second) if second < gone else None
        for gone in range(-9000, PERIOD, 1200)
    }
    assert not explain([], series(web=steady, **pods), AT, AT + PERIOD).suspects


def test_an_alert_from_before_the_period_counts_while_it_fires_and_a_routine_one_never():
    routine = [Event(AT + second, "cron", "Busy") for second in range(-86400, PERIOD, 900)]
    assert not explain(routine, None, AT, AT + PERIOD).suspects
    earlier = [Event(AT - 900, "nas", "Full", end=AT - 60), Event(AT - 300, "db", "Full", end=AT + 3000)]
    errors = [Event(AT + 600, f"web{number}", "Errors") for number in range(3)]
    found = names(explain(sorted(routine + earlier + errors, key=lambda e: e.time), None, AT, AT + PERIOD))
    assert found[0] == "db" and not {"nas", "cron"} & set(found)


def test_a_period_after_the_last_sample_is_an_error_and_not_a_quiet_one(tmp_path):
    pq.write_table(latencies(), path := tmp_path / "samples.parquet")
    with pytest.raises(InputError, match="the samples end at 2027-01-01T00:19:00Z"):
        read_around([str(path)], (), ReadOptions(), AT + 7200, AT + 8400)


def test_an_alert_on_the_symptom_does_not_hide_its_cause_and_its_host_may_have_a_port():
    alerts = [Event(AT + 300, "web", "HighLatency", "critical")]
    found = explain(alerts, latencies(["web", "db"]), AT, AT + PERIOD, ("web:8080", "latency"))
    assert names(found) == ["db", "web"]


@pytest.mark.parametrize(
    ("count", "severity", "is_quiet"), [(1, "warning", True), (1, "critical", False), (6, "warning", False)]
)
def test_the_usual_trickle_of_warnings_names_nobody(count, severity, is_quiet):
    trickle = [Event(AT + second, f"vm{second}", "ClockSkew") for second in range(-86400, 0, 3000)]
    now = [Event(AT + 60, f"new{number}", "ClockSkew", severity) for number in range(count)]
    assert (not explain(trickle + now, None, AT, AT + PERIOD).suspects) == is_quiet


def test_a_host_is_one_suspect_though_its_samples_name_it_with_a_port():
    samples = latencies(["web", "api", "db"])
    samples = samples.set_column(1, "host", [[f"{host}:9100" for host in samples["host"].to_pylist()]])
    for symptom in ("web", "web:9100"):
        found = explain(
            [Event(AT + 200, "db", "Slow")], samples, AT, AT + PERIOD, (symptom, "latency"), CALLS
        )
        assert names(found)[0] == "db" and ":" not in "".join(names(found))


def test_an_info_event_is_in_the_timeline_but_names_no_suspect():
    events = [Event(AT, "fleet", "Watchdog", "info", lasting=True), Event(AT + 60, "db", "Down", "critical")]
    found = explain(events, None, AT, AT + PERIOD)
    assert (names(found), found.events) == (["db"], events)
