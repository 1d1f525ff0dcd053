import gc
import json
import random
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knockon.analysis.flow import checked_query, load_flow, run_flow
from knockon.analysis.flow.fused_query import FusedQuery
from knockon.analysis.flow.spec import Flow, FlowStep, Sink, Source
from knockon.core.errors import InputError
from knockon.core.events import Event, Sample
from knockon.core.rules import read_rules
from knockon.core.thresholds import Detector, Threshold
from knockon.core.times import Duration
from knockon.reading import read_events
from knockon.sources.merge import merge_events
from knockon.sources.shapes import events_table, iter_events, samples_table
from knockon.store import Store
from testbed.support import ROOT, call_knockon, outside_data

EXAMPLES = ROOT / "configs" / "flows"
FROM_STORE = 'source = { store = "store", read = "samples" }\n'


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flow_of(source, *steps, sinks=()):
    Path("flow.toml").write_text(
        source + "".join(f"[[step]]\n{step}\n" for step in steps) + "".join(f"[[sink]]\n{s}\n" for s in sinks)
    )
    return load_flow("flow.toml")


def run(*args, cluster=None, **sinks):
    outcome = run_flow(flow_of(*args, **sinks), "flow.toml", cluster)
    return outcome if sinks else outcome.fetchall()


def test_a_dirty_file_is_cleaned_reshaped_and_joined():
    Path("cpu.csv").write_text(
        "time,host,cpu,mem\n2027-01-01 00:00,007,10,\n2027-01-01 00:00,007,10,\n2027-01-01 00:01,007,999,4\n"
        "2027-01-01 00:05,007,30,n/a\n2027-01-01 00:00,DB,,8\n2027-01-01 00:01,DB,50,8\n,,,\n"
    )
    Path("racks.jsonl").write_text('{"host": "007", "place": {"rack": "r1"}}\n')
    rows = run(
        'source.file = "cpu.csv"\n',
        'replace = { column = "host", values = { DB = "db1" } }',
        'cleanse = { ranges.cpu = [0, 100], carry = ["cpu"], fill.mem = 0 }',
        'cleanse = { required = ["cpu"], duplicates = true }',
        'resample.every = "5m"',
        'merge = { source.file = "racks.jsonl", on = ["host"] }',
        """derive = { cpu = "cpu + mem", rack = "coalesce(\\"place.rack\\", '?')" }""",
        'aggregate = { by = ["rack", "host"], values = { total = "sum(cpu)", n = "count(*)" } }',
    )
    assert rows == [("?", "db1", 58, 1), ("r1", "007", 42, 2)]


def test_a_column_of_whole_numbers_rounds_no_value_that_is_put_in_it():
    Path("a.csv").write_text("host,cpu\na,1\nb,2\nc,\n")
    steps = 'replace = { column = "cpu", values = { 1 = 0.25, "1.5" = 9 } }', 'select = ["cpu"]'
    assert run('source.file = "a.csv"\n', *steps) == [(0.25,), (2,), (None,)]
    assert run('source.file = "a.csv"\n', "cleanse.fill.cpu = 0.4")[-1] == ("c", 0.4)


def test_a_long_id_keeps_its_digits_beside_a_missing_one():
    Path("a.csv").write_text("id\n12345678901234567\nn/a\n")
    assert run('source.file = "a.csv"\n') == [("12345678901234567",), ("n/a",)]


def test_a_logs_pattern_may_use_the_classes_of_re2():
    Path("a.log").write_text("café 12\n")
    source = r"""source = { file = "a.log", patterns.p = '(?P<word>\pL+) (?P<n>[[:digit:]]+)' }"""
    assert run(source + "\n") == [("p", "café", "12", "café 12")]


def test_an_event_takes_its_hosts_latest_sample(store):
    latest = 'merge = { source = { store = "store", read = "samples" }, on = ["host"], how = "latest" }'
    rows = run('source.store = "store"\n', latest, 'select = ["host", "cpu"]')
    assert rows == [("db1", 10), ("db2", 50), ("web1", 100)]


@settings(max_examples=12)
@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([float("nan"), 0, 1, 2, 3, 4])), min_size=1),
    st.sampled_from([{"above": 2}, {"above": 3, "recover_below": 1}, {"below": 2, "recover_above": 3}]),
    st.sampled_from([0, 2]),
)
def test_thresholds_mean_what_they_mean_to_an_agent(readings, levels, hold):
    threshold = Threshold(attribute="CP*", hold=Duration(hold), **levels)
    samples = [Sample(at, host, {"cpu": value}) for at, (host, value) in enumerate(readings)]
    agents = {host: Detector(host, [threshold]) for host in "ab"}
    raised = [
        event for sample in samples for event in agents[sample.host].observe(sample.time, sample.values)
    ]
    chain = FusedQuery("flow", samples_table(samples[::-1]), [FlowStep(thresholds=(threshold,))])
    assert list(iter_events(chain.rows().to_arrow_table())) == list(
        iter_events(merge_events(events_table(raised)))
    )


def test_every_sink_gets_the_rows(store):
    files = [f'file = "out.{suffix}"' for suffix in ("csv", "json", "jsonl", "parquet")]
    step = 'thresholds = [{ attribute = "cpu", above = 90 }]'
    run(FROM_STORE, step, sinks=['store = "other"', *files, 'file = "out.html"\nchart = {}'])
    expected = Store("other").events()
    assert [(event.time, event.end) for event in iter_events(expected)] == [(0, 60), (120, None)]
    assert [read_events(f"out.{suffix}") for suffix in ("csv", "json", "jsonl", "parquet")] == [expected] * 4
    assert '"name":"web1"' in Path("out.html").read_text()


def test_a_flow_can_end_in_a_model():
    Path("disks.csv").write_text(
        "wear,failed\n" + "".join(f"{n},{'yes' if n > 50 else 'no'}\n" for n in range(99))
    )
    run(
        'source.file = "disks.csv"\n',
        sinks=['file = "m.pmml"\ntrain = { learner = "logistic", target = "failed" }'],
    )
    assert 'name="wear"' in Path("m.pmml").read_text()


@pytest.mark.parametrize(
    ("step", "sink", "message"),
    [
        ('filter = "cpuu > 1"', "", r"step 2 \(filter\).*cpuu"),
        ('name = "tidy"\ncleanse.required = ["cpuu"]', "", r"step 2 \(tidy\).*did you mean 'cpu'"),
        ('filtre = "true"', "", "`filtre` in step 2; did you mean 'filter'"),
        ('filter = "true"\nselect = ["cpu"]', "", "has select and filter.*step 2"),
        ('thresholds = [{ attribute = "disk", above = 1 }]', "", "step 2.*no column of numbers"),
        ('derive.n = "host::INTEGER"', "", r"step 2 \(derive\): Conversion"),
        ('derive.n = "host::INTEGER"', 'store = "other"', r"step 2 \(derive\): Conversion"),
        ('filter = "true"', 'file = "rules.json"\nmine = {}', "sink 2.*no event column"),
        ('filter = "true"', 'file = "nowhere/x.csv"', "sink 2.*no folder"),
        ("derive.host = \"nullif(host, 'web1')\"", 'store = "store"', "sink 2.*'host' is empty"),
    ],
)
def test_a_fault_names_its_step_and_leaves_no_output(store, step, sink, message):
    Path("out.csv").write_text("from an earlier run")
    with pytest.raises(InputError, match=f"(?s)flow.toml.*{message}"):
        run(
            FROM_STORE,
            'filter = "cpu > 0"',
            step,
            'filter = "true"',
            sinks=filter(None, ['file = "out.csv"', sink]),
        )
    assert sorted(path.name for path in Path().iterdir()) == ["flow.toml", "out.csv", "store"]
    assert Path("out.csv").read_text() == "from an earlier run"


def test_explain_shows_one_query_and_runs_nothing(store):
    flow_of(FROM_STORE, 'derive.idle = "100 - cpu"', 'filter = "mem > 5"', sinks=['file = "out.csv"'])
    shown = call_knockon("flow", "flow.toml", "--explain").stdout
    assert shown.count("WITH") == 1 and "-- step 2 (filter)" in shown
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("source", [FROM_STORE, 'source.file = "samples.parquet"\n'], ids=["store", "file"])
def test_workers_take_the_steps_that_go_host_by_host_and_the_result_is_the_same(store, cluster, source):
    run(FROM_STORE, sinks=['file = "samples.parquet"'])
    steps = (
        'derive.change = "cpu - lag(cpu) OVER (PARTITION BY host ORDER BY time)"',
        'thresholds = [{ attribute = "change", above = 5 }]',
        'derive.rank = "row_number() OVER (ORDER BY time, host)"',
        'select = ["host", "rank"]',
    )
    assert checked_query(flow_of(source, *steps), "flow.toml").steps_by_host == 2
    assert run(source, *steps, cluster=cluster) == run(source, *steps) == [("db1", 1), ("web1", 2)]


def example(name, source):
    return run_flow(load_flow(EXAMPLES / name, str(source)), name)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_labels_pass_through_a_flow_and_read_back_from_its_file(tmp_path, name):
    prod = Event(90, "db1", "full", end=95, lasting=True, onset=30, labels={"env": "prod", "mount": 'a,"b"'})
    Store(tmp_path / "store", create=True).append_events(
        [prod, Event(90, "db1", "full", labels={"env": "dev"})]
    )
    source, step = Source(store=str(tmp_path / "store")), FlowStep(filter="labels['env'] = 'prod'")
    run_flow(Flow(source, (step,), (Sink(tmp_path / name),)), "flow")
    assert list(iter_events(read_events(tmp_path / name))) == [prod]


def test_the_syslog_example_finds_the_rule_in_a_log(caplog):
    chance, lines = random.Random(1), ["a line from nowhere"]

    def note(moment, host, message):
        stamp = datetime.fromtimestamp(1790000000 + moment, UTC)
        lines.append(f"{stamp.isoformat()} {host} {message}")

    for _ in range(60):
        moment = chance.uniform(0, 7 * 86400)
        note(moment, "db1", f"kernel: I/O error, sector {chance.randrange(10**6)}")
        note(moment + chance.uniform(20, 60), "web1", "nginx[812]: upstream timed out")
        note(chance.uniform(0, 7 * 86400), "web2", "sshd[7]: Failed password from 10.0.0.7")
        note(chance.uniform(0, 7 * 86400), "web2", "cron[9]: session opened")
    Path("syslog").write_text("\n".join([*lines, "Sep  2 03:04:05 old ntpd: poll failed"]))
    example("syslog.toml", "syslog")
    assert "1 of 242 lines match no pattern" in caplog.text
    assert len(read_events("syslog-events.csv")) == 181
    assert list(map(str, read_rules("syslog-rules.json").rules)) == [
        "db1 kernel: I/O error, sector # → web1 nginx: upstream timed out"
    ]


def test_the_gpu_example_makes_an_event_of_every_fault():
    trace = outside_data("faults/gpu-cluster.json")
    example("gpu-faults.toml", trace)
    starts = [record for record in json.loads(trace.read_text()) if record["event_type"] == "fault_start"]
    lines = Path("gpu-events.csv").read_text().splitlines()
    assert len(lines) - 1 == len(starts)
    assert lines[1].startswith("2024-04-02T21:29:31Z,")
    assert read_rules("gpu-rules.json").history.hosts == len({record["node_id"] for record in starts})


def test_the_cloudwatch_example_starts_an_event_where_a_series_first_passes_its_level():
    folder = outside_data("cloudwatch")
    example("cloudwatch.toml", folder / "*.csv")
    expected = {}
    for path in folder.glob("*.csv"):
        rows = (line.split(",") for line in path.read_text().splitlines()[1:])
        if first := next((time for time, value in rows if 80 < float(value) <= 100), None):
            expected[path.stem] = datetime.fromisoformat(first + "Z").timestamp()
    assert {
        event.host: event.time for event in [*iter_events(read_events("cpu-events.csv"))][::-1]
    } == expected


def test_a_file_source_waits_on_the_disk_and_its_last_row_still_decides_a_type(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Path("a.csv").write_text("code,load,n\n" + "1,2,3\n" * 200_000 + "007,2.5,3\n")
    flow = flow_of('source.file = "a.csv"\n', 'filter = "load > 2"')
    before = pa.total_allocated_bytes()
    chain = checked_query(flow, "flow.toml")
    assert pa.total_allocated_bytes() - before < 1 << 20
    assert chain.rows().fetchall() == [("007", 2.5, 3)]
    assert list(tmp_path.glob("knockon-*"))
    del chain
    gc.collect()
    assert not list(tmp_path.glob("knockon-*"))


def test_an_event_in_two_overlapping_exports_is_one_event():
    Path("1.csv").write_text("time,host,event\n2027-01-01,a,x\n")
    Path("2.csv").write_text("Time;Host;Event;Severity\n2027-01-01;a;x;critical\n")
    assert run('source = { file = "?.csv", read = "events" }\n', 'select = ["severity"]') == [("critical",)]
