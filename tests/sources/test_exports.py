"""`exports/` holds one made-up history of 60 problems, `truth.csv`, as several tools would save it."""

import json
from pathlib import Path

import pytest

from knockon.core.errors import InputError
from knockon.core.events import Event
from knockon.reading import open_events
from knockon.reading.importing import import_source
from testbed.support import run_knockon
from tests.sources.support import events_in

EXPORTS = Path(__file__).with_name("exports")
T = 1794276663  # 2026-11-10T02:11:03Z


def lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


@pytest.mark.parametrize(
    ("name", "also"),
    [
        ("zabbix-problems.csv", "host end severity"),
        ("nagios.log", "host end severity"),
        ("pagerduty-incidents.csv", "end severity"),
        ("opsgenie-alerts.csv", ""),
        ("kubernetes-events.json", "host"),
        ("alertmanager-webhooks.jsonl", "host end severity"),
        ("cloudwatch-history.json", "end"),
        ("get-eventlog.csv", "host severity"),
        ("journal.jsonl", "host severity"),
        ("status-log.csv", "host end severity"),
        ("alarm-report.xlsx", "host end severity"),
    ],
)
def test_every_tools_export_gives_the_same_history(name, also, tmp_path):
    truth, found = events_in(EXPORTS / "truth.csv"), events_in(EXPORTS / name)
    for field in ("time", *also.split()):
        assert [getattr(event, field) for event in found] == [getattr(event, field) for event in truth]
    kinds = [(true.host, true.event) if "cloudwatch" in name else true.event for true in truth]
    pairs = set(zip(kinds, (event.event for event in found), strict=True))
    assert len(pairs) == len(set(kinds)) == len({event.event for event in found})
    assert str(import_source(EXPORTS / name, tmp_path / "store")) == "Imported 60 events."


def test_a_command_says_in_one_line_what_it_understood():
    path = EXPORTS / "zabbix-problems.csv"
    reader = open_events(path)
    reader.read()
    assert str(reader.summary) == (
        f"{path}: 60 events from 2026-11-10T02:11:03Z to 2026-11-16T10:06:13Z, read as Zabbix problems; "
        "time = 'Time', host = 'Host', event = 'Problem', severity = 'Severity', end = 'Recovery time', "
        "labels = 'Tags'"
    )
    sql = "SELECT DISTINCT severity, labels['class'] AS class FROM events"
    done = run_knockon("query", sql, "--file", path, "--severity-map", "High=warning", "--format", "csv")
    assert (done.stdout, done.stderr) == ("severity,class\nwarning,os\n", f"{reader.summary}\n")


def test_zabbixs_api_counts_severities_upwards(file):
    row = {"eventid": "1", "name": "No ping", "hosts": [{"host": "db1"}]}
    rows = [
        row | {"clock": T, "value": "1", "severity": "5"},
        row | {"clock": T + 9, "value": "0", "severity": "0"},
    ]
    assert events_in(file(json.dumps({"result": rows}), "a.json")) == [
        Event(T, "db1", "No ping", "critical", T + 9)
    ]


def test_a_nagios_event_is_a_hard_state_and_its_onset_the_first_soft_one(file):
    log = """[100] Nagios 4.4.6 starting... (PID=1)
[100] CURRENT SERVICE STATE: db1;Old trouble;CRITICAL;HARD;3;since yesterday
[110] SERVICE ALERT: db1;Disk /;WARNING;SOFT;1;85%
[120] SERVICE ALERT: db1;Disk /;OK;SOFT;2;fine
[130] SERVICE ALERT: db1;Disk /;WARNING;SOFT;1;85%
[140] SERVICE ALERT: db1;Disk /;WARNING;HARD;2;used=86%;85;95
[141] SERVICE NOTIFICATION: ops;db1;Disk /;WARNING;mail;86%
[142] SERVICE FLAPPING ALERT: db1;Disk /;STARTED; flapping
[150] SERVICE ALERT: db1;Disk /;CRITICAL;HARD;2;96%
[160] HOST ALERT: web1;DOWN;HARD;1;no ping
[170] SERVICE ALERT: db1;Disk /;OK;HARD;2;fine
""".replace("[", "[1700000")
    disk, host = events_in(file(log, "nagios.log"))
    assert events_in(file(log.replace("\n", " \r").replace("db1", "\x1b[31mdb1\x1b[0m"), "nagios.log")) == [
        disk,
        host,
    ]
    assert [moment - 17e8 for moment in (disk.onset, disk.time, disk.end)] == [130, 140, 170]
    assert (disk.event, disk.severity, disk.annotations) == (
        "Disk /",
        "critical",
        {"summary": "used=86%;85;95"},
    )
    assert (host.host, host.event, host.severity, host.end) == ("web1", "HostDown", "critical", None)


def test_icingas_own_log_gives_its_changes_of_state(file):
    change = "notice/Checkable: State Change: Checkable 'db1!disk' {} state change from X to {} detected."
    entries = ["information/ApiListener: New client", change.format("soft", "CRITICAL")]
    entries += [change.format("hard", "CRITICAL"), change.format("hard", "OK")]
    log = "".join(f"[2026-11-10 03:11:0{n} +0100] {entry}\n" for n, entry in enumerate(entries, 1))
    assert events_in(file(log, "icinga2.log")) == [Event(T, "db1", "disk", "critical", T + 1, onset=T - 1)]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "prtg.csv",
            "Date Time,Type,Status,Message\n1,Ping,Down,Request timed out\n2,Ping,Up,3 msec\n",
            [("Ping", "critical", 2)],
        ),
        (
            "messages.csv",
            "time,status,message\n1,Down,timed out\n2,Up,3 msec\n",
            [("timed out", "critical", None)],
        ),
        (
            "icinga.csv",
            "host_name,service_description,state,state_type,state_time\na,disk,1,1,1\na,disk,0,1,2\n",
            [("disk", "warning", 2)],
        ),
        ("netcool.csv", "Node,Summary,Severity,FirstOccurrence\na,Link,5,1\n", [("Link", "critical", None)]),
        (
            "datadog.jsonl",
            lines(
                {"date_happened": 1, "title": "[P1] [Triggered on {host:a}] CPU", "alert_type": "error"},
                {"date_happened": 2, "title": "[P1] [Recovered on {host:a}] CPU", "alert_type": "success"},
                {"date_happened": 3, "title": "Deployed", "alert_type": "success"},
                {"date_happened": 4, "title": "Deployed", "alert_type": "success"},
            ),
            [("CPU", "critical", 2), ("Deployed", "info", None), ("Deployed", "info", None)],
        ),
        (
            "prometheus.jsonl",
            lines(
                *(
                    {"activeAt": 1, "labels": {"alertname": word}, "state": word}
                    for word in ("firing", "pending")
                )
            ),
            [("firing", "warning", None)],
        ),
    ],
    ids=lambda value: value if "." in value else "",
)
def test_other_tools_recoveries_and_severities_are_read_as_they_mean_them(file, name, text, expected):
    assert [(event.event, event.severity, event.end) for event in events_in(file(text, name))] == expected


def test_kubernetes_events_of_both_apis_are_about_their_object(file):
    items = [
        {
            "eventTime": "2026-11-10T02:11:03.5Z",
            "firstTimestamp": None,
            "reason": "Started",
            "type": "Normal",
        },
        {
            "eventTime": None,
            "deprecatedFirstTimestamp": "2026-11-10T02:11:04Z",
            "reason": "Gone",
            "type": "Warning",
        },
    ]
    items = [item | {"regarding": {"kind": "Node", "name": "n1"}} for item in items]
    for text in (json.dumps({"items": items}, indent=2), lines(*({"object": item} for item in items))):
        assert [
            (each.time, each.host, each.severity, each.labels) for each in events_in(file(text, "a.json"))
        ] == [
            (T + 0.5, "n1", "info", {"node": "n1"}),
            (T + 1, "n1", "warning", {"node": "n1"}),
        ]


def test_a_saved_webhook_ends_only_the_alerts_that_it_calls_resolved(file):
    def alert(env, status):
        labels = {"alertname": "Down", "instance": "10.0.0.7:8080", "pod": "cart-1", "env": env}
        return {
            "status": status,
            "labels": labels,
            "startsAt": T,
            "endsAt": T + 60,
            "generatorURL": "http://p",
        }

    hooks = [{"time": 1, "body": {"alerts": [alert("prod", "firing"), alert("staging", "resolved")]}}] * 2
    for text in (lines(*hooks), "".join(json.dumps(hook, indent=1) for hook in hooks), json.dumps(hooks)):
        prod, staging = events_in(file(text, "hooks.json"))
        assert (prod.host, prod.end, staging.end) == ("cart-1", None, T + 60)
        assert (sorted(prod.labels), prod.annotations) == (
            ["env", "instance", "pod"],
            {"source_url": "http://p"},
        )
    broken = file(lines(hooks[0]) + '{"body": \n' + lines(hooks[0]), "hooks.jsonl")
    with pytest.raises(InputError, match="line 2: not JSON"):
        events_in(broken)
    assert len(events_in(broken, skip_bad_rows=True)) == 2


def test_only_a_change_of_state_counts_in_cloudwatchs_history(file):
    def item(offset, kind, state):
        data = json.dumps({"newState": {"stateValue": state}})
        return {"AlarmName": "cpu", "Timestamp": T + offset, "HistoryItemType": kind, "HistoryData": data}

    items = [item(9, "StateUpdate", "OK"), item(2, "Action", ""), item(1, "StateUpdate", "ALARM")]
    items += [item(0, "StateUpdate", "INSUFFICIENT_DATA"), item(-1, "ConfigurationUpdate", "ALARM")]
    (event,) = events_in(file(json.dumps({"AlarmHistoryItems": items}), "history.json"))
    assert (event.time, event.end) == (T + 1, T + 9)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "viewer.csv",
            "\ufeffLevel,Date and Time,Source,Event ID,Task Category\r\n"
            'Warning,2026-11-10 2:11:03 AM,disk,51,None,"An error,\r\nwhile paging"\r\n',
        ),
        (
            "winevent.csv",
            '"Message","Id","Level","RecordId","ProviderName","TimeCreated","LevelDisplayName"\n'
            '"An error","51","3","9","disk","2026-11-10 02:11:03","Warnung"\n',
        ),
        (
            "winevent.json",
            f'[{{"Id": 51, "Level": 3, "ProviderName": "disk", "TimeCreated": "\\/Date({T}000)\\/"}}]',
        ),
    ],
)
def test_a_windows_event_is_its_source_and_id(file, name, text):
    (event,) = events_in(file(text, name))
    assert (event.time, event.event, event.severity) == (T, "disk 51", "warning")


def test_two_exports_joined_into_one_file_read_as_one(file):
    for name in ("pagerduty-incidents.csv", "opsgenie-alerts.csv", "zabbix-problems.csv"):
        text = (EXPORTS / name).read_text()
        assert events_in(file(text + "\n" + text)) == events_in(EXPORTS / name)


def test_syslog_needs_its_year_which_rolls_over(file):
    log = [
        "Dec 31 23:59:50 web1 nginx[311]: upstream 12 timed out",
        "<11>Jan  1 00:00:05 db1 postgres: no room",
    ]
    with pytest.raises(InputError, match=r"line 1: .*--year"):
        events_in(file("\n".join(log), "syslog"))
    for order, year in (
        (log, 2026),
        ([log[0], log[1], log[0]], 2026),
        ([log[1], log[1].replace("05", "04"), log[0]], 2027),
    ):
        first, *_, last = events_in(file("\n".join(order), "syslog"), year=year)
        assert (first.time, first.host, first.event) == (1798761590, "web1", "nginx: upstream # timed out")
        assert (last.time - first.time, last.host, last.severity) == (15, "db1", "critical")


def test_any_log_is_read_with_a_pattern(file, caplog):
    path = file("starting\n11-10 02:11:03 [E] db1: no room\n\n  at line 3\nsoon x [W] db2: late\n", "app.csv")
    pattern = r"^(?P<time>\S+ \S+) \[(?P<severity>E|(W))\] (?<host>\w+): (?P<event>.*)"
    with pytest.raises(InputError, match="line 5: 'soon x'"):
        events_in(path, pattern=pattern, year=2026)
    (event,) = events_in(path, pattern=pattern, year=2026, skip_bad_rows=True, severity_map={"e": "Critical"})
    assert (event.time, event.host, event.event, event.severity) == (T, "db1", "no room", "critical")
    assert "2 of 4 lines match no pattern" in caplog.text
    for bad, message in (
        ("(.*)", "named groups"),
        ("(?P<time>", "missing"),
        ("(?P<time>!)(?P<event>!)", "no line"),
    ):
        with pytest.raises(InputError, match=message):
            events_in(path, pattern=bad)
