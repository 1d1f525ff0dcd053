import bz2
import gzip
import json
import lzma
import zipfile
from collections import defaultdict, deque
from contextlib import suppress
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knockon.core.errors import InputError
from knockon.core.events import Event, Sample
from knockon.reading import read_events, read_numbers, read_samples, source_kind, stream_rows
from knockon.sources.files import open_rows
from knockon.sources.options import ReadOptions
from knockon.sources.shapes import iter_events
from knockon.sources.topology import read_topology
from testbed.support import outside_data
from tests.sources.support import events_in, iter_samples

CLEAN = "time,host,event\n2027-01-02T03:04:05Z,007,café\n2027-01-14T13:04:06Z,web3,5\n"
FIRST, SECOND = 1798859045, 1799931846
EXPECTED = [Event(FIRST, "007", "café"), Event(SECOND, "web3", "5")]
RECORDS = [{"time": event.time, "host": event.host, "event": event.event} for event in EXPECTED]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace("time,host,event", "Timestamp ,NODE,Alert Name"),
        "Alarm export,,\nExported,2027-02-01,\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "event,host,time\n5,web3,1799931846000\ncafé,007,1798859045000\n",
        CLEAN + CLEAN,
        "date,time,host,event\n20270102,030405,007,café\n20270114,130406,web3,5\n",
        "date,time,host,event\n20270102,3:04:05,007,café\n2027-01-14 00:00:00,13:04:06,web3,5\n",
        "Date,Time,Device,Alarm\n02.01.2027,03:04:05,007,café\n14.01.2027,13:04:06,web3,5\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(file, text):
    assert events_in(file(text)) == EXPECTED


def test_every_format_and_compression_gives_the_same_events(file, tmp_path):
    lines = "".join(json.dumps(record) + "\n" for record in RECORDS).encode()
    nested = [
        {"startsAt": r["time"], "about": {"instance": r["host"], "alertname": r["event"]}} for r in RECORDS
    ]
    pq.write_table(pa.Table.from_pylist(nested), tmp_path / "nested.parquet")
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("export.csv", CLEAN)
    sources = [
        file(json.dumps(RECORDS, indent=2), "list [1].json"),
        file("\ufeff" + json.dumps(nested), "nested.JSON"),
        file(lines, "no-suffix"),
        file(bz2.compress(lines), "lines.jsonl.bz2"),
        file(gzip.compress(CLEAN.encode()), "rows.csv.gz"),
        file(lzma.compress(CLEAN.encode()), "rows.csv.xz"),
        file(pa.compress(CLEAN.encode(), "zstd", asbytes=True), "rows.csv.zst"),
        tmp_path / "export.zip",
        tmp_path / "nested.parquet",
        pa.Table.from_pylist(RECORDS),
    ]
    assert [events_in(source) for source in sources] == [EXPECTED] * len(sources)


def test_real_alarms_need_no_options():
    events = read_events(outside_data("alarms/wireless-18/alarms.csv"))
    assert len(events) == 34838
    assert next(iter_events(events)) == Event(30685, "28", "1", end=32414)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CLEAN + '2027-01-15,"two\nlines",x\n\nsoon,a,b\n', "line 9: 'soon' in column 'time'"),
        (CLEAN + "2027-01-15,a,\n", "line 4: 'event' is empty"),
        (CLEAN + "Total: 2\n", "line 4: 'Total: 2' has 1 of the header's 3 cells"),
        (CLEAN + "2027-01-15,a,b,c\n", "line 4: .* more cells"),
        (CLEAN + '2027-01-15,a,"open\n2027-01-16,a,b\n', "line 4: a quote is not closed"),
        (CLEAN.encode("latin-1"), "line 2: it is not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("when,box,event\n1,a,b\n", "--columns time=NAME"),
        ("time,host,event\n46389.1278,a,b\n", "spreadsheet's count of days"),
        ("time,host,event\n1.79886E+12,a,b\n", "rounded by a spreadsheet"),
        ("time,host,host,event\n1,a,b,c\n", "two columns are named 'host'"),
        ("\n", "empty"),
    ],
    ids=lambda value: "" if len(value) > 60 or isinstance(value, bytes) else value,
)
def test_a_bad_file_is_refused_with_its_line_and_the_cause(file, content, message):
    with pytest.raises(InputError, match=f"input.csv.*{message}"):
        read_events(file(content))


def test_bad_rows_can_be_skipped_and_are_counted(file, caplog):
    assert events_in(file(CLEAN + "soon,a,b\nTotal\n,,\n"), skip_bad_rows=True) == EXPECTED
    assert "skipped 2 bad rows" in caplog.text


def test_a_broken_json_line_is_named_or_skipped(file):
    path = file(f'{json.dumps(RECORDS[0])}\n\n{{"time": \n{json.dumps(RECORDS[1])}\n', "events.jsonl")
    with pytest.raises(InputError, match="line 3: not JSON"):
        read_events(path)
    assert events_in(path, skip_bad_rows=True) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"time": 1\n}\n{\n"time": 2,,\n}', "line 5: not JSON"),
        ('[{"time": 1}, 12]', "expected an object for each row"),
        ("{}", "no object has a key"),
        ('{"time": 1, "a.b": 1, "a": {"b": 2}}', "two values for 'a.b'"),
        ('{"time": 1, "cpu": 1}\n{"time": 2, "CPU": 2}', "'cpu' and 'CPU' differ only in letter case"),
    ],
)
def test_bad_json_is_refused_with_the_cause(file, text, message):
    with pytest.raises(InputError, match=f"input.json.*{message}"):
        read_samples(file(text, "input.json"))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("skip", [False, True])
def test_the_rows_of_an_apis_answer_are_the_list_inside_it(file, indent, skip):
    alerts = [{"activeAt": r["time"], "about": {"host": r["host"], "event": r["event"]}} for r in RECORDS]
    answer = json.dumps({"status": "success", "data": {"alerts": alerts}}, indent=indent)
    assert events_in(file(answer, "answer.json"), skip_bad_rows=skip) == EXPECTED


def test_a_lone_event_with_a_list_inside_it_is_one_event(file):
    assert events_in(file(json.dumps(RECORDS[0] | {"history": RECORDS}), "one.json")) == EXPECTED[:1]


def test_a_compressed_file_that_is_cut_short_is_refused(file):
    with pytest.raises(InputError, match="cannot read the file"):
        read_events(file(gzip.compress(CLEAN.encode())[:-12], "cut.csv.gz"))


def test_day_or_month_is_settled_by_the_file_or_by_the_user(file):
    ambiguous = "time,host,event\n02/01/2027 03:04:05,007,café\n"
    with pytest.raises(InputError, match=r"ambiguous.*--date-order"):
        read_events(file(ambiguous))
    assert events_in(file(ambiguous), date_order="dmy") == EXPECTED[:1]
    assert events_in(file(ambiguous + "14/01/2027 13:04:06,web3,5\n")) == EXPECTED
    with pytest.raises(InputError, match="has the day first"):
        read_events(file(ambiguous + "14/01/2027,a,b\n01/14/2027,a,b\n"))


def test_a_date_without_separators_is_not_an_epoch_number(file):
    midnight = FIRST - FIRST % 86400
    assert events_in(file("time,host,event\n202701020304,a,b\n"))[0].time == FIRST - 5
    assert events_in(file("date,host,event\n20270102,a,b\n"))[0].time == midnight
    assert events_in(file(CLEAN), since="20270103") == EXPECTED[1:]
    for seconds in ("20270102", "3.0685E+04"):
        assert events_in(file(f"time,host,event\n{seconds},a,b\n"))[0].time == float(seconds)


def test_the_zone_applies_only_to_times_that_state_none(file):
    local = "time,host,event\n2027-01-02 04:04:05,007,café\n"
    assert events_in(file(local), timezone="Europe/Berlin") == EXPECTED[:1]
    assert events_in(file(local + "2027-01-14T08:04:06-05:00,web3,5\n"), timezone="Europe/Berlin") == EXPECTED
    twice_that_night = file("time,host,event\n2027-10-31 02:30:00,a,b\n")
    first_time = datetime(2027, 10, 31, 0, 30, tzinfo=UTC).timestamp()
    assert events_in(twice_that_night, timezone="Europe/Berlin")[0].time == first_time


def test_columns_can_be_named_and_a_period_chosen(file):
    path = file(CLEAN.replace("time,host,event", "When,Box,What"))
    columns = {"time": "when", "host": "Box", "event": "What"}
    assert events_in(path, columns=columns, since="2027-01-03") == EXPECTED[1:]
    assert events_in(path, columns=columns, since=FIRST, until=SECOND) == EXPECTED[:1]
    with pytest.raises(InputError, match="did you mean 'Box'"):
        events_in(path, columns={"host": "Boxx"})


def test_an_open_event_has_no_end_however_the_export_marks_it(file):
    ends = ["", "0", "0001-01-01T00:00:00Z", "9999-12-31", "N/A"]
    rows = "".join(f"{FIRST},a,e{index},{end},Fatal\n" for index, end in enumerate(ends))
    found = events_in(file("time,host,event,end,level\n" + rows))
    assert [(event.end, event.severity) for event in found] == [(None, "critical")] * len(ends)


def test_rows_for_scoring_keep_their_text_and_their_count(file):
    rows = stream_rows(file("id,cpu\n007, 1.50\n,\nNA,\n")).read_all().to_pydict()
    assert rows == {"id": ["007", None, "NA"], "cpu": [" 1.50", None, None]}
    assert stream_rows(file("cpu\n1\n\n2\n")).read_all().to_pydict() == {"cpu": ["1", None, "2"]}
    assert stream_rows(file("a;b\n1,5;x,y\n")).read_all().to_pydict() == {"a": ["1.5"], "b": ["x,y"]}


def test_a_table_to_learn_from_needs_no_time_or_host(file):
    table = read_numbers(file("start;kind;label\n1.234,5;a;1\n;;\nn/a;b;0\n"), text=["label"])
    assert table.to_pydict() == {"start": [1234.5, None], "kind": ["a", "b"], "label": ["1", "0"]}


@pytest.mark.parametrize("rows", ["1;2\n2;oops\n3;4", "1;2,5\n2;1.200"])
def test_a_cell_that_is_not_plainly_a_number_is_never_guessed(file, rows):
    with pytest.raises(InputError, match=r"line 3: .* is not a number"):
        read_samples(file(f"time;cpu\n{rows}\n"))


def test_samples_without_a_host_are_named_after_their_file(file):
    path = file("timestamp,value,note\n" + "60,1.5,\n" * 200_000 + "0,2,restarted\n", "10.0.0.1.csv")
    assert source_kind(path) == "samples"
    assert read_samples(path).drop_columns("time")[:1].to_pydict() == {"host": ["10.0.0.1"], "value": [2]}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Time,Recovery time,Host,Problem,Tags\n1,2,a,CPU high,", "events"),
        ("id,time,host,message,severity,end\n7,1,a,disk failed,3,2", "events"),
        ("id,time,host,type,cpu\n7,1,a,small,3", "samples"),
    ],
)
def test_ids_ends_and_empty_columns_do_not_make_samples_of_events(file, text, kind):
    assert source_kind(file(text)) == kind


def test_text_with_an_empty_column_beside_it_is_not_samples(file):
    with pytest.raises(InputError, match="no column holds numbers"):
        read_samples(file("time,host,trouble,tags\n1,a,disk failed,\n"))


def test_a_column_of_text_named_host_is_left_out_when_another_is_chosen(file):
    path = file("time,host,box,bytes\n1,prod,db1,1 234 567\n")
    samples = read_samples(path, ReadOptions(columns={"host": "box"}))
    assert list(iter_samples(samples)) == [Sample(1, "db1", {"bytes": 1234567})]


@given(
    st.dictionaries(
        st.tuples(st.integers(0, 3), st.sampled_from("ab"), st.sampled_from(["cpu", "mem", "host"])),
        st.integers(0, 9),
        min_size=1,
    )
)
def test_a_row_for_each_value_reads_as_a_row_for_each_sample(values):
    samples = defaultdict(dict)
    for (time, host, metric), value in sorted(values.items()):
        samples[time, host]["host_" if metric == "host" else metric] = value
    rows = [{"id": 1, "time": t, "host": h, "metric": m, "value": v} for (t, h, m), v in values.items()]
    found = read_samples(pa.Table.from_pylist(rows + rows[:1]))
    assert list(iter_samples(found)) == [Sample(*key, sample) for key, sample in samples.items()]


def test_a_name_that_describes_the_host_does_not_name_the_attribute(file):
    described = "time,host,name,value\n60,a,Main DB,1\n120,a,,2\n60,b,Web,3\n"
    assert read_samples(file(described))["value"].to_pylist() == [1, 3, 2]
    named = read_samples(file("time,host,name,value\n60,a,cpu,1\n61,a,mem,2\n"))
    assert named.column_names == ["time", "host", "cpu", "mem"]


def test_a_table_to_learn_from_does_not_mix_the_attributes_of_long_samples(file):
    one = "time,host,metric,value\n60,a,cpu,40\n"
    assert read_numbers(file(one))["value"].to_pylist() == [40]
    both = read_numbers(file(one + "60,a,mem,900\n"))
    assert both.drop_columns(["time", "host"]).to_pydict() == {"cpu": [40], "mem": [900]}


def test_a_recovery_time_is_an_end_only_beside_a_problem(file):
    assert events_in(file("Time,Recovery time,Host,Problem\n60,120,a,b\n"))[0].end == 120
    assert events_in(file("time,host,event,recovery_time\n60,a,b,5m\n"))[0].end is None


def test_a_list_named_day_is_not_the_date():
    assert len(read_events(pa.table({"time": [60], "host": ["a"], "event": ["b"], "day": [[1]]}))) == 1


def test_a_json_field_may_be_dotted_in_one_row_and_nested_in_another(file):
    rows = [{"time": 1, "labels.host": "a", "event": "x"}, {"time": 2, "labels": {"host": "b"}, "event": "x"}]
    assert [event.host for event in events_in(file(json.dumps(rows), "log.json"))] == ["a", "b"]


def test_two_series_under_one_name_are_not_mixed(file):
    path = file("time,host,metric,mount,value\n60,a,used,/,1\n60,a,used,/var,2\n")
    with pytest.raises(InputError, match="'a' has two values of 'used' at 1970-01-01T00:01:00Z"):
        read_samples(path)
    assert read_samples(path, ReadOptions(skip_bad_rows=True))["used"].to_pylist() == [1]


@pytest.mark.parametrize("header", ["host,neighbour\n", "Links\nSource Node,Target Node\n", ""])
def test_a_topology_may_have_a_header(file, header):
    assert read_topology(file(header + "007,1\n\n1,db\n")).pairs == [("007", "1"), ("1", "db")]


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from([*'",;\t\r\n {}[]:\0é', "time", "host", "event", "1", "02/01/2027", CLEAN])),
    st.sampled_from([read_events, read_numbers, read_topology]),
)
def test_no_file_gives_anything_but_a_result_or_an_input_error(tmp_path_factory, pieces, read):
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    path.write_bytes("".join(pieces).encode())
    with suppress(InputError):
        assert len(read(path)) <= path.stat().st_size


def test_rows_of_the_wrong_width_can_be_listed_with_their_place(file):
    rows = open_rows(file('a,b\n1,2\n\n \nshort\n"x\ny",2\n' + "1,2\n" * 300_000 + "1,2,3\n"))
    rows.skipped = deque()
    assert sum(map(len, rows.batches(["a"]))) == 300_002
    assert list(rows.skipped) == [(1, "short"), (300_002, "1,2,3")]


@pytest.mark.parametrize(
    ("early", "late", "column"),
    [
        ({}, {"end": "5"}, "end"),
        ({"labels": {"a": "1"}}, {"labels": {"b": "5"}}, "labels.b"),
        ({"labels": {}}, {"labels": {"b": "5"}}, "labels.b"),
        ({"labels": None}, {"labels": {"b": "5"}}, "labels.b"),
        ({"labels": {"a": None}}, {"labels": {"a": {"b": "5"}}}, "labels.a.b"),
    ],
)
def test_a_json_key_that_first_appears_far_down_is_kept(file, early, late, column):
    lines = (json.dumps({"time": 1} | early) + "\n") * 9000 + json.dumps({"time": 2} | late)
    assert stream_rows(file(lines, "late.jsonl")).read_all()[column].to_pylist() == [None] * 9000 + ["5"]


def test_an_apis_first_pages_may_be_empty(file):
    empty, page = '{"data": {"alerts": []}}\n', '{"data": {"alerts": [{"time": 1, "event": "a"}]}}\n'
    assert len(events_in(file(300 * empty + page + empty, "pages.jsonl"))) == 1
    with pytest.raises(InputError, match=r"the list 'data\.alerts' is empty"):
        events_in(file(empty, "empty.json"))
    with pytest.raises(InputError, match="line 1: not JSON"):
        events_in(file(page.replace("}]", "},]"), "comma.json"))
