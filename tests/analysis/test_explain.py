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
from knockon.core.events import Event
from knockon.core.things import Topology
from knockon.sources.options import ReadOptions
from knockon.sources.shapes import to_seconds, to_times
from knockon.sources.topology import read_topology
from knockon.store import read_samples
from tests.support import outside_data, run_knockon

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
    printed = run_knockon("explain", *files, "--at", "2027-01-01T00:05", "--format=json", "--html", page)
    first = json.loads(printed.stdout)["suspects"][0]
    assert first["name"] == "db" and "latency" in str(first["why"]) and "DiskSlow" in str(first["why"])
    assert "<path" in page.read_text()
    mistyped = run_knockon("explain", files[0], "--at", AT, "--symptom", "db:latensy", status=2)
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
        times = to_seconds((samples := read_samples(path))["time"])
        for at in random.sample(times[300:-20], 8):
            quiet.append(not explain([], samples, at, at + 1800).suspects)
    assert np.mean(quiet) >= 0.9
