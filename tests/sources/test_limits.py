import gzip
import json
import random

import pytest

from knockon.analysis.query import query
from knockon.core.errors import InputError
from knockon.core.events import Sample
from knockon.reading import read_events, read_samples, stream_rows
from knockon.reading.importing import import_source
from knockon.sources.files.unpack import Unpacked
from knockon.sources.options import ReadOptions
from knockon.store import Store
from tests.sources.support import events_in

MIB = 1 << 20
HEADER = "time,host,event\n"


@pytest.mark.limit("a row of a CSV file")
@pytest.mark.parametrize("rows_above", [0, 170_000])
def test_a_csv_row_of_a_mebibyte_is_read(file, rows_above):
    above, name = HEADER + "1,a,b\n" * rows_above, "x" * (MIB - len("2,a,\n"))
    assert read_events(file(f"{above}2,a,{name}\n"))["event"][-1].as_py() == name
    with pytest.raises(InputError, match=f"line {rows_above + 3}: 'soon'"):
        read_events(file(f"{above}2,a,{name}\nsoon,a,b\n"))
    for row in (f"2,a,{name}{'x' * (MIB + 2)}", f"2,{name},{name}xxxxxxxx"):
        with pytest.raises(InputError, match=f"line {rows_above + 2}: .* longer than 1 MiB"):
            read_events(file(f"{above}{row}\n3,a,b\n"))


@pytest.mark.limit("rows above a CSV file's header")
@pytest.mark.parametrize("row", ["A note\n", "\n", "Setting,on\n"])
def test_a_header_is_found_below_sixty_rows(file, row):
    table = HEADER + "".join(f"{time},a,b\n" for time in range(100))
    assert len(read_events(file(row * 60 + table))) == 100
    with pytest.raises(
        InputError, match=r"no header|no time or event column among|more cells than the header"
    ):
        read_events(file(row * 122 + table))


@pytest.mark.limit("an object in a JSON file")
@pytest.mark.parametrize(("name", "form"), [("a.json", "[{},{}]"), ("a.jsonl", "{}\n{}\n")])
def test_a_json_object_of_sixteen_mebibytes_is_read(file, name, form):
    def holding(size):
        events = ({"time": 1, "host": "a", "event": event} for event in ("small", "x" * size))
        return file(form.format(*map(json.dumps, events)), name)

    assert len(read_events(holding(16 * MIB - 40))["event"][1].as_py()) == 16 * MIB - 40
    with pytest.raises(InputError, match="an object is larger than 16 MiB"):
        read_events(holding(32 * MIB))


@pytest.mark.limit("nesting in a JSON file")
def test_json_below_the_eighth_level_stays_text(file):
    def nested(depth):
        return '{"a":' * depth + "1" + "}" * depth

    for depth in (8, 9, 200):
        rows = stream_rows(file(nested(depth), "a.jsonl")).read_all()
        assert rows.to_pydict() == {".".join("a" * 8): [nested(depth - 8)]}
    with pytest.raises(InputError, match="nested too deeply"):
        stream_rows(file(nested(100_000), "a.jsonl"))


@pytest.mark.limit("different keys in a JSON file")
def test_json_may_have_ten_thousand_keys(file):
    def with_keys(count):
        rows = ({"time": n, "host": "a", "event": "b", "tags": {f"k{n}": 1}} for n in range(count - 3))
        return file("\n".join(map(json.dumps, rows)), "a.jsonl")

    assert len(read_events(with_keys(10_000))) == 9_997
    with pytest.raises(InputError, match="over 10,000 different keys"):
        read_events(with_keys(10_001))


@pytest.mark.heavy
@pytest.mark.limit("a compressed file, unpacked")
def test_a_file_unpacks_to_a_gibibyte_or_two_hundred_times_its_size(file):
    gibibyte = gzip.compress(bytes(MIB)) * 1024
    assert Unpacked(file(gibibyte, "a.csv.gz")).path.name.startswith("knockon-")
    with pytest.raises(InputError, match="unpacks to over 1,024 MiB"):
        read_events(file(gibibyte + gzip.compress(b"x"), "a.csv.gz"))

    larger = gibibyte + gzip.compress(random.Random(1).randbytes(5 * MIB))
    room = 200 * len(larger) // MIB - 1029
    unpacked = Unpacked(file(larger + gzip.compress(bytes(MIB)) * room, "a.csv.gz"))
    assert unpacked.path.stat().st_size == (1029 + room) * MIB
    with pytest.raises(InputError, match=r"unpacks to over 1,2\d\d MiB"):
        read_events(file(larger + gzip.compress(bytes(MIB)) * (room * 3 // 2), "a.csv.gz"))


@pytest.mark.limit("labels on an event in a file")
@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_a_row_may_have_as_many_labels_as_any_event(file, name):
    def holding(labels):
        if name == "a.csv":
            return file(f"time\tevent\tlabels\n1\ta\t\n2\ta\t{json.dumps(labels)}\n")
        return file(json.dumps({"time": 2, "event": "a", "labels": labels}), name)

    for most in ({f"k{n}": "v" for n in range(256)}, {"k": "é" * 65_535}):
        assert events_in(holding(most))[-1].labels == most
        with pytest.raises(InputError, match=r"line [13]: .* limits of 256 labels and 65,536 characters"):
            read_events(holding(most | {"one": "more"}))


@pytest.mark.limit("a time in a file")
@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("2027-01-02T15:04:05.".ljust(80, "0"), "2027-01-02T15:04:05.".ljust(81, "0")),
        ("1900-01-01T00:00:00Z", "1899-12-31T23:59:59Z"),
        ("2999-12-31T23:59:59Z", "3000-01-01T00:00:00Z"),
        ("32503679999", "32503680000"),
    ],
)
def test_a_time_that_no_record_has_is_a_bad_row(file, good, bad):
    path = file(f"{HEADER}{good},a,good\n{bad},a,bad\n")
    with pytest.raises(InputError, match=r"line 3: .* is not a time"):
        read_events(path)
    assert read_events(path, ReadOptions(skip_bad_rows=True))["event"].to_pylist() == ["good"]


@pytest.mark.limit("attributes in a file with a row for each value")
def test_a_long_file_may_name_two_thousand_attributes(file):
    rows = "time,host,metric,value\n" + "".join(f"{n},a,m{n % 2000},{n}\n" for n in range(3000))
    samples = read_samples(file(rows))
    assert samples.shape == (3000, 2002)
    assert samples["m999"].drop_null().to_pylist() == [999, 2999]
    with pytest.raises(InputError, match="'metric' names over 2,000 attributes"):
        read_samples(file(rows + "1,a,one_more,1\n"))


@pytest.mark.heavy
@pytest.mark.limit("attributes in a store")
def test_a_store_takes_two_thousand_attributes_and_goes_on_without_more(file, tmp_path, caplog):
    names = [f"m{n}" for n in range(2000)]
    store = Store(tmp_path / "store", create=True)
    import_source(file(f"time,host,{','.join(names)}\n1,a{',1' * 2000}\n"), store)
    assert "left out" not in caplog.text
    store.append_samples([Sample(2, "a", {"one_more": 5, "m1999": 2})])
    assert "left out 'one_more'" in caplog.text
    assert store.attribute_names() == names
    assert query("SELECT m1999 FROM samples ORDER BY time", store).fetchall() == [(1,), (2,)]
    assert store.samples(hosts=["a"]).shape == (2, 2002)
