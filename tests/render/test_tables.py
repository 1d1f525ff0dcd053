import csv
import io
import json

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from knockon.cli._output import print_rows
from knockon.render.tables import csv_bytes, json_values
from knockon.sources.duck import connect


def parsed(table):
    return list(csv.reader(io.StringIO(csv_bytes(table).decode(), newline="")))


@given(st.lists(st.text('a,;" \n').map("x".__add__) | st.just("")))
def test_csv_gives_its_text_back(cells):
    assert parsed(pa.table({"a,b": pa.array(cells, pa.string())})) == [["a,b"], *([cell] for cell in cells)]


@given(st.lists(st.none() | st.dictionaries(st.text("ab"), st.none() | st.integers(0, 9))), st.integers(0, 4))
def test_maps_become_dictionaries_however_their_column_is_cut(maps, cut):
    column = pa.array(maps, pa.map_(pa.string(), pa.int64()))
    assert json_values(column[cut:]) == maps[cut:]
    assert json_values(pa.chunked_array([column[:cut], column[cut:]])) == maps


def test_a_spreadsheet_runs_nothing_and_numbers_stay_numbers():
    table = pa.table({"=name": ["=1+1", "@x", "-2+3", "\tx", "-1.5"], "n": [-1.0] * 5})
    assert [row[0] for row in parsed(table)] == ["'=name", "'=1+1", "'@x", "'-2+3", "'\tx", "-1.5"]
    assert parsed(table)[1][1] == "-1"


def test_a_table_shows_control_characters_instead_of_sending_them(capsys):
    print_rows(pa.table({"host": ["\x1b[2J", "中文"], "n": [1.5, None]}), "table")
    assert capsys.readouterr().out.splitlines() == ["host       n", "───────  ───", "\\x1b[2J  1.5", "中文"]


def test_every_sql_type_prints_in_every_format(capsys):
    sql = """SELECT to_timestamp(1.5) AS t, DATE '2027-01-02' AS d, sum(2) AS n, 'nan'::DOUBLE AS n,
        NULL AS z, INTERVAL 2 MINUTE AS i, [1.5] AS l, {'a': true} AS s, 'x'::BLOB AS b,
        TIME '03:04' AS c, 0.1::FLOAT AS f"""
    table = connect().sql(sql).to_arrow_table()
    print_rows(table, "json")
    assert json.loads(capsys.readouterr().out) == [
        {
            **{"t": "1970-01-01T00:00:01.500000Z", "d": "2027-01-02", "n": 2, "n_2": None, "z": None},
            **{"i": 120, "l": [1.5], "s": {"a": True}, "b": "x", "c": "03:04:00", "f": 0.1},
        }
    ]
    for output_format in ("csv", "table"):
        print_rows(table, output_format)
        assert "1970-01-01T00:00:01.500000Z" in capsys.readouterr().out


def test_a_long_result_is_one_json_list(capsys):
    print_rows(pa.table({"n": range(40_000)}).to_reader(), "json")
    assert [row["n"] for row in json.loads(capsys.readouterr().out)] == list(range(40_000))
