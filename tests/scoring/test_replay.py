import json
from unittest.mock import ANY

import msgspec
import pytest

from knockon.core.errors import InputError
from knockon.core.events import Event
from knockon.core.rules import RuleSet, read_rules
from knockon.scoring.replay import Summary, json_lines, replay
from testbed.support import run_knockon

RULES = {
    "version": 1,
    "window_s": 600,
    "rules": [
        {
            "antecedent": [{"host": "db1", "event": "io_wait"}],
            "consequent": {"host": "web3", "event": "http_5xx"},
            "count": 41,
            "confidence": 0.82,
            "lift": 63.0,
            "q_value": 1e-30,
            "lag_s": {"p10": 20, "p50": 45, "p90": 110},
            "lifetime": {"first": "2026-12-02T03:04:05Z", "last": "2026-12-15T22:10:00Z"},
        }
    ],
    "schedules": [{"host": "db1", "event": "backup_done", "period_s": 3600}],
    "storms": [{"items": [{"host": "web1", "event": "net_drop"}], "count": 14}],
}
EVENTS = """time,host,event
2027-01-01 02:00:00,web9,other
2027-01-01 00:00:00,db1,backup_done
2027-01-01 00:20:00,db1,io_wait
2027-01-01 00:20:40,web3,http_5xx
"""


def start(time, host, event):
    time = f"2027-01-01T{time}Z"
    return {"time": time, "onset": time, "host": host, "event": event, "labels": {}}


def incident(*events):
    cause = {"host": events[0]["host"], "event": events[0]["event"], "labels": {}}
    usual = {
        "title": ANY,
        "severity": "warning",
        "pages": 0,
        "flapping": False,
        "suspects": ANY,
        "changes": [],
    }
    return {"kind": "incident", "time": events[0]["time"], "cause": cause, "events": list(events), **usual}


def test_replay_prints_three_kinds_of_line_and_then_a_summary(tmp_path):
    (tmp_path / "rules.json").write_text(json.dumps(RULES))
    (tmp_path / "events.csv").write_text(EVENTS)
    result = run_knockon("replay", "events.csv", "--rules", "rules.json", cwd=tmp_path)
    io_wait = start("00:20:00", "db1", "io_wait")
    assert [json.loads(line) for line in result.stdout.splitlines()] == [
        incident(start("00:00:00", "db1", "backup_done")),
        {
            "kind": "warning",
            "time": "2027-01-01T00:20:00Z",
            "expected": {"host": "web3", "event": "http_5xx", "labels": {}},
            "probability": 0.82,
            "by": "2027-01-01T00:30:00Z",
            "because": [io_wait],
        },
        incident(io_wait, start("00:20:40", "web3", "http_5xx")),
        {
            "kind": "absence",
            "time": "2027-01-01T01:10:00Z",
            "expected": {"host": "db1", "event": "backup_done", "labels": {}},
            "because": [],
        },
        incident(start("02:00:00", "web9", "other")),
    ]
    assert "100% came true (82% stated), with a median lead of 40 s" in result.stderr
    assert "1.33 alerts per incident" in result.stderr


@pytest.mark.parametrize(
    "odd",
    [
        {"confidence": 1e-300, "count": 10**18},
        {"lifetime": {"first": "0001-01-01T00:00:00", "last": "0001-01-01T00:00:00"}},
        {"lift": 0, "lag_s": {"p10": 9, "p50": 0, "p90": 0}},
    ],
)
def test_odd_rules_and_the_last_moment_of_the_calendar_lose_no_event(odd):
    rules = msgspec.convert({"rules": [RULES["rules"][0] | odd]}, RuleSet)
    events = [Event(253402300700.0, "db1", "io_wait"), Event(253402300740.0, "web3", "http_5xx")]
    lines = b"".join(map(json_lines, replay(events, rules, Summary()))).splitlines()
    assert sum(len(json.loads(line).get("events", ())) for line in lines) == 2


@pytest.mark.limit("a window, lag or period in a rules file")
@pytest.mark.parametrize("key", ["window_s", "p90", "period_s"])
def test_a_span_of_thirty_years_is_replayed_and_a_longer_one_refused(tmp_path, key):
    def rules_with(seconds):
        spans = {"window_s": 600, "p90": 60, "period_s": 3600, key: seconds}
        rule = RULES["rules"][0] | {"lag_s": {"p10": 1, "p50": 2, "p90": spans["p90"]}}
        schedule = {"event": "io_wait", "period_s": spans["period_s"]}
        content = {"window_s": spans["window_s"], "rules": [rule], "schedules": [schedule]}
        (tmp_path / "rules.json").write_text(json.dumps(content))
        return read_rules(tmp_path / "rules.json")

    summary = Summary()
    list(replay([Event(1e9, "db1", "io_wait"), Event(3e9, "db1", "io_wait")], rules_with(10**9), summary))
    assert summary.counts["warnings"] == 2
    with pytest.raises(InputError, match=key):
        rules_with(10**9 + 1)


def test_rules_may_come_back_from_another_tool_with_numbers_as_text_or_with_a_point(tmp_path):
    rule = RULES["rules"][0] | {"count": 40.0, "confidence": "0.5"}
    (tmp_path / "rules.json").write_text(json.dumps({"version": 1.0, "rules": [rule]}))
    [read] = read_rules(tmp_path / "rules.json").rules
    assert (read.count, read.confidence) == (40, 0.5)


def test_a_file_that_is_not_rules_is_named(tmp_path):
    (tmp_path / "events.csv").write_text(EVENTS)
    result = run_knockon("replay", "events.csv", "--rules", "events.csv", cwd=tmp_path, status=2)
    assert "events.csv: cannot read the rules" in result.stderr


def test_with_no_rules_it_names_suspects_and_learns_each_cause_only_once_it_is_over(tmp_path):
    alerts = [("lb", "Errors"), ("lb", "Queue"), ("web1", "Slow"), ("web2", "Slow"), ("db1", "Locks")]
    rows = [
        f"2027-01-0{day} 10:05,2027-01-0{day} 10:00,{host},{kind},critical,prod"
        for day in (1, 2)
        for host, kind in alerts
    ]
    (tmp_path / "alerts.csv").write_text("\n".join(["time,onset,host,event,severity,env", *rows]))
    (tmp_path / "topology.csv").write_text("name,depends_on\nweb1,lb\nweb2,lb\nweb2,db1\n")
    (tmp_path / "causes.csv").write_text(
        "start,end,cause\n2027-01-01 10:00,2027-01-01 10:06,db1:9100\n2026-01-01,2026-01-02,db2\n"
    )
    result = run_knockon(
        "replay", "alerts.csv", "--topology", "topology.csv", "--causes", "causes.csv", cwd=tmp_path
    )
    first, second = map(json.loads, result.stdout.splitlines())
    assert [(line["suspects"][0]["name"], line["pages"]) for line in (first, second)] == [
        ("lb", 1),
        ("db1", 1),
    ]
    assert second["cause"] == {"host": "db1", "event": "Locks", "labels": {"env": "prod"}}
    assert (first["events"][0]["onset"], first["events"][0]["time"]) == (
        "2027-01-01T10:00:00Z",
        "2027-01-01T10:05:00Z",
    )
    assert "0% were the first suspect, 100% among three\nleft out   1 of" in result.stderr
