import json
import logging
import random
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knockon.core.errors import InputError
from knockon.core.events import Event
from knockon.reading import read_events, source_kind
from knockon.reading.importing import import_source
from knockon.sources.label_maps import LABELS
from knockon.sources.options import ReadOptions
from testbed.support import outside_data
from tests.sources.support import events_in

T = 1794276663


def table(header, row, count=40):
    return header + "\n" + "".join(f"{T + n},{row(n)}\n" for n in range(count))


def test_well_known_columns_are_labels_and_others_can_be(file):
    path = file(
        "time,onset,host,event,Service,caller,Summary\n90,30,web-1,slow,web,cart,It is slow\n91,,a,b,-,,\n"
    )
    slow = Event(
        90, "web-1", "slow", onset=30, labels={"service": "web"}, annotations={"summary": "It is slow"}
    )
    assert events_in(path) == [slow, Event(91, "a", "b")]
    assert events_in(path, labels=["caller"])[0].labels == {"caller": "cart", "service": "web"}
    assert events_in(path, labels=[])[0].labels == {}


def test_labels_name_the_host_even_when_none_is_kept(file):
    labels = '{"alertname": "Down", "instance": "db1:9100", "severity": "critical"}'
    path = file(f'[{{"startsAt": "1970-01-01T00:01:00Z", "labels": {labels}}}]', "alerts.json")
    assert events_in(path, labels=[]) == [Event(60, "db1", "Down", "critical")]


def test_real_alerts_have_their_service_and_node():
    first = events_in(outside_data("storms/boutique-1/alerts.csv"))[0]
    assert first.labels == {"service": "productcatalogservice", "node": "node-6"}


def test_labels_read_alike_as_an_object_a_map_or_text(file, tmp_path):
    labels = {"alertname": "Full", "instance": "db1:9100", "severity": "page"}
    pq.write_table(pa.table({"time": [1], "labels": pa.array([labels], LABELS)}), tmp_path / "map.parquet")
    sources = [
        pa.table({"time": [1], "labels": [labels]}),
        tmp_path / "map.parquet",
        file(
            'time\tlabels\n1\t{"alertname": "Full", "instance": "db1:9100", "severity": "page"}\n', "json.tsv"
        ),
        file('time\tlabels\n1\t{alertname="Full", instance="db1:9100", severity="page"}\n', "prometheus.tsv"),
    ]
    expected = Event(1, "db1", "Full", "critical", labels={"instance": "db1:9100", "severity": "page"})
    assert [events_in(source) for source in sources] == [[expected]] * len(sources)
    with pytest.raises(InputError, match=r"line 2: .* is not a JSON object"):
        read_events(file('time\tevent\tlabels\n1\ta\t{"env": \n'))


@pytest.mark.parametrize(
    ("header", "row", "host"),
    [
        ("instance", "db1:9100", "db1"),
        ("host", "db1:9100", "db1:9100"),
        ("host,service", "NULL,\\N", "fleet"),
        ("instance,job", "db1:9100,node", "db1"),
        ("instance,pod", "10.0.0.7:8080,cart-1", "cart-1"),
        ("node,service", "28,radio", "28"),
        ("host,pod", "n1,cart-1", "n1"),
        ("host,service", "?,cart", "cart"),
        ("host", "-", "fleet"),
        ("colour", "red", "fleet"),
    ],
)
def test_the_host_is_its_column_or_else_what_the_labels_say(file, header, row, host):
    assert events_in(file(f"time,event,{header}\n1,a,{row}\n"))[0].host == host


@pytest.mark.parametrize(
    ("header", "row", "kinds"),
    [
        ("alert_id,title", lambda n: f"{n},disk {'ab'[n % 2]}", {"disk a", "disk b"}),
        ("kind,type,reason", lambda n: f"Event,{('Normal', 'Warning')[n % 2]},{'abc'[n % 3]}", set("abc")),
        ("event,message", lambda n: f"Event,took {n} ms", {"took # ms"}),
        ("event,type", lambda n: f"disk_full,{'ab'[n % 2]}", {"disk_full"}),
        ("message", lambda n: f"HTTP {500 + n % 2}", {"HTTP 500", "HTTP 501"}),
        ("type,name", lambda n: f"{'aab'[n % 3]},{'xyz'[n % 3]}", set("xyz")),
    ],
)
def test_the_kind_is_chosen_by_what_the_columns_hold(file, header, row, kinds):
    assert {event.event for event in events_in(file(table(f"time,{header}", row)))} == kinds


def test_two_likely_readings_are_both_shown(file):
    path = file(table("time,type,name", lambda n: f"{'ab'[n % 2]},{'xyz'[n % 3]}"))
    with pytest.raises(InputError, match=r"(?s)event='type' gives 'a', 'b'.*event='name' gives 'x'"):
        read_events(path)
    assert len(events_in(path, columns={"event": "name"})) == 40


def test_a_ticket_export_with_unusual_names_and_counts_holds_events(file):
    path = file(
        "number,u_reported_when,sys_updated_on,short_description,cmdb_ci,priority,reassignments,closed_at\n"
        "INC1,2026-11-10 02:11:03,2026-11-12 00:00:00,No disk,db1,1 - Critical,2,2026-11-10 02:11:09\n"
        "INC2,2026-11-10 02:11:04,2026-11-12 00:00:00,Slow,db2,3,0,\n"
    )
    assert source_kind(path) == "events"
    assert events_in(path) == [Event(T, "db1", "No disk", "critical", T + 6), Event(T + 1, "db2", "Slow")]


def test_an_unknown_severity_is_a_warning_and_is_named(file, caplog):
    caplog.set_level(logging.INFO)
    path = file("time,event,severity\n1,a,High\n2,a,purple\n")
    assert [event.severity for event in events_in(path)] == ["critical", "warning"]
    assert "'purple' read as warning" in caplog.text
    assert [event.severity for event in events_in(path, severity_map={"Purple": "info"})] == [
        "critical",
        "info",
    ]
    with pytest.raises(InputError, match="'loud' is not one of"):
        ReadOptions(severity_map={"purple": "loud"})


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(["PROBLEM", "Ack", "OK", "pending"]))),
    st.booleans(),
)
def test_a_status_log_reads_as_one_would_follow_it_by_hand(rows, newest_first):
    expected, pending, firing = [], {}, {}
    for time, (host, status) in enumerate(rows):
        if status == "PROBLEM" and host not in firing:
            firing[host] = len(expected)
            expected.append([time, host, None, pending.get(host)])
        elif status == "pending":
            pending.setdefault(host, time)
        elif status == "OK":
            pending.pop(host, None)
            if host in firing:
                expected[firing.pop(host)][2] = time
    log = [
        {"time": time, "host": host, "check": "x", "state": word} for time, (host, word) in enumerate(rows)
    ]
    shape = pa.schema({"time": "int64", "host": "string", "check": "string", "state": "string"})
    found = events_in(pa.Table.from_pylist(log[:: 1 - 2 * newest_first], shape), columns={"status": "state"})
    assert [[event.time, event.host, event.end, event.onset] for event in found] == expected


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ("status", ["firing", "resolved"]),
        ("state", ["wobbly", "OK"]),
        ("log_state", ["CRIT", "OK"]),
        ("severity", ["Major", "Cleared"]),
        ("event_type", ["trigger", "resolve"]),
    ],
)
def test_recoveries_are_found_in_whichever_column_has_them(file, column, words):
    path = file(table(f"time,alarm,{column}", lambda n: f"x,{words[n % 2]}"))
    assert [event.end - event.time for event in events_in(path, since=T + 2)] == [1] * 19


@pytest.mark.parametrize(
    "status", [lambda n: "closed" if n < 37 else "open", lambda n: "OK", lambda n: "200"]
)
def test_a_list_whose_rows_have_a_status_keeps_every_row(file, status):
    assert len(events_in(file(table("time,alarm,status", lambda n: f"{'xy'[n % 2]},{status(n)}")))) == 40


def test_a_file_that_may_be_a_log_or_a_list_is_not_guessed(file):
    path = file(table("time,alarm,status", lambda n: f"x,{('open', 'closed', 'closed', 'open')[n % 4]}"))
    with pytest.raises(InputError, match=r"(?s)status='status' gives 11 events.*status= gives 40"):
        read_events(path)
    assert len(events_in(path, columns={"status": ""})) == 40


@pytest.mark.parametrize(
    ("rows", "first"),
    [
        (["081109,203615", "081110,000117"], "2008-11-09 20:36:15"),
        (["81109,203615", "81110,117"], "2008-11-09 20:36:15"),
        (["17/06/09,20:10:40", "17/06/10,01:00:02"], "2017-06-09 20:10:40"),
        (["17/06/09,20:10:40", "18/06/09,01:00:02"], "2009-06-17 20:10:40"),
        (["06-17-09,20:10:40"], "2009-06-17 20:10:40"),
        (["14.01.27,20:10:40"], "2027-01-14 20:10:40"),
    ],
)
def test_a_two_digit_year_is_where_it_gives_by_far_the_shortest_period(file, rows, first):
    path = file("Date,Time,Event\n" + "".join(f"{row},a\n" for row in rows))
    assert events_in(path)[0].time == datetime.fromisoformat(first).replace(tzinfo=UTC).timestamp()


def test_one_day_with_a_two_digit_year_needs_the_date_order(file):
    path = file("time,event\n17/06/09 00:00,a\n")
    with pytest.raises(InputError, match="--date-order ymd"):
        read_events(path)
    assert events_in(path, date_order="ymd")[0].time == datetime(2017, 6, 9, tzinfo=UTC).timestamp()


def test_a_time_of_day_finds_its_date_in_other_columns(file):
    both = file("Start Date,Start Time,End Date,End Time,Alarm\n2026-11-10,02:11:03,2026-11-11,02:11:03,a\n")
    assert events_in(both) == [Event(T, "fleet", "a", end=T + 86400)]
    apart = file("Month,Date,Time,Event\nNov,10,02:11:03,a\n")
    with pytest.raises(InputError, match="--year"):
        read_events(apart)
    assert events_in(apart, year=2026)[0].time == T


def test_an_end_without_a_year_follows_its_start(file):
    (event,) = events_in(file("time,end,event\n31 Dec 23:59,1 Jan 00:01,a\n"), year=2026)
    assert event.end - event.time == 120


@pytest.mark.parametrize("rows", ["soon,a,b\nlater,a,b\n", "soon,a,b\nshort\n"])
def test_skipping_every_row_is_an_error(file, tmp_path, rows):
    with pytest.raises(InputError, match=r"no row could be read.*'soon'"):
        import_source(file("time,host,event\n" + rows), tmp_path / "store", ReadOptions(skip_bad_rows=True))
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "time\thost\tevent\r\n1\tköln\tx\r\n"),
        ("a.json", '[{"time": 1, "host": "köln", "event": "x"}]'),
        ("a.log", "[1700000000] HOST ALERT: köln;DOWN;HARD;1;x\n"),
    ],
)
def test_another_encoding_is_named_and_never_guessed(file, encoding, name, text):
    path = file(text.encode(encoding), name)
    with pytest.raises(InputError, match="--encoding"):
        read_events(path)
    assert events_in(path, encoding=encoding)[0].host == "köln"
    with pytest.raises(InputError, match="it is not ascii text"):
        events_in(path, encoding="ascii")


@pytest.mark.parametrize(
    "row",
    [
        {"_source": {"ts": T, "host": {"name": "a"}, "rule": {"name": "Full"}, "tags": {"env": "prod"}}},
        {"time": T, "host": "a", "agent": {"name": "beat"}, "title": "Full", "env": "prod"},
        {"alert": {"startsAt": T, "host": "a", "labels": {"alertname": "Full", "env": "prod"}}},
        {"time": T, "host": "a", "event": "Full", "labels": [{"name": "env", "value": "prod"}]},
        {"time": T, "host": "a", "labels": "alertname=Full,env=prod"},
    ],
)
def test_a_nested_field_is_known_by_what_holds_it(file, row):
    path = file(json.dumps(row), "alerts.jsonl")
    assert events_in(path) == [Event(T, "a", "Full", labels={"env": "prod"})]
    assert source_kind(path) == "events"


def test_each_interface_of_a_switch_has_its_own_event(file):
    rows = "1,sw,Gi1,Down,raised\n2,sw,Gi2,Down,raised\n3,sw,Gi2,Down,cleared\n"
    assert [each.end for each in events_in(file("time,device,interface,alarm,state\n" + rows))] == [None, 3]


@pytest.mark.parametrize("closed", [0.1, 0.2, 0.5, 0.9])
def test_a_list_of_open_and_closed_alerts_is_never_taken_for_a_status_log(file, closed):
    statuses = random.Random(0).choices(["closed", "open"], [closed, 1 - closed], k=2000)
    path = file(table("time,host,alert,status", lambda n: f"h{n % 7},Full,{statuses[n]}", 2000))
    try:
        assert len(events_in(path)) == 2000
    except InputError as error:
        assert "a status log or a list" in str(error)


@pytest.mark.parametrize(
    ("heading", "zone", "hour"),
    [
        ("time", "CET", 8),
        ("Time (CET)", "UTC", 8),
        ("Time (CET)", "+01:00", 9),
        ("time_utc", "Europe/Berlin", 10),
        ("TimeGenerated [UTC]", "Europe/Berlin", 10),
        ("Time (local)", "Europe/Berlin", 8),
    ],
)
def test_a_zone_is_the_headings_or_the_options_and_has_summer_time(file, heading, zone, hour):
    [event] = events_in(file(f"{heading},event\n2027-07-02 10:00,a\n"), timezone=zone)
    assert event.time == datetime(2027, 7, 2, hour, tzinfo=UTC).timestamp()


def test_an_end_that_shares_the_date_of_its_start_may_be_past_midnight(file):
    path = file("Date,Start,End,event\n2027-01-02,09:00,22:00,a\n2027-01-02,23:50,00:10,a\n")
    assert [each.end - each.time for each in events_in(path)] == [13 * 3600, 1200]
