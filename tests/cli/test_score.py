import csv
import json
import subprocess

import pytest

from testbed.support import KNOCKON, call_knockon
from tests.pmml.documents import apply, expression_document, field

FIELDS = [field("cpu"), field("rack", "string")]


@pytest.fixture
def score(tmp_path):
    def run(expression, text, *options, status=0, source="rows.csv"):
        (tmp_path / "model.pmml").write_bytes(expression_document(expression, FIELDS))
        if source != "-":
            source = tmp_path / source
            source.write_text(text)
        result = call_knockon(
            "score", tmp_path / "model.pmml", source, "--format=csv", *options, status=status, input=text
        )
        lines = result.stdout.splitlines()
        if status:
            return result.stderr
        return list(map(json.loads, lines) if source == "-" else csv.DictReader(lines))

    return run


def test_a_bad_row_gets_an_error_and_the_others_go_on(score):
    rows = score(
        apply("concat", "rack", "cpu"), "id,cpu,rack\na,1,007\nb,high,1\nc,2.5,1.0\n", "--keep", "id"
    )
    assert [(row["id"], row["result"], row["error"]) for row in rows] == [
        ("a", "0071.0", ""),
        ("b", "", "'high' is not a valid value of the double field 'cpu'"),
        ("c", "1.02.5", ""),
    ]


def test_two_columns_may_share_a_name_unless_it_is_needed(score):
    expression = apply("concat", "rack", "cpu")
    assert score(expression, "name,cpu,rack,name\na,1,r,b\n")[0]["result"] == "r1.0"
    assert "two columns named 'cpu'" in score(expression, "cpu,rack,cpu\n1,r,2\n", status=2)
    assert "two columns named 'id'" in score(
        expression, "id,cpu,rack,id\na,1,r,b\n", "--keep", "id", status=2
    )


def test_a_spreadsheets_semicolons_and_decimal_commas_are_read(score):
    assert score(apply("concat", "rack", "cpu"), "CPU;Rack\n1.001,5;2,5\n")[0]["result"] == "2,51001.5"


def test_a_point_beside_decimal_commas_is_not_guessed_at(score):
    rows = score(apply("abs", "cpu"), "cpu;rack;load\n950;a;1,5\n1.234;a;2,5\n")
    assert rows[1]["error"].startswith("'1.234 beside decimal commas' is not a valid value")


def test_a_row_with_too_few_or_too_many_cells_gets_an_error_in_its_place(score):
    rows = score(apply("abs", "cpu"), "cpu,rack\n1,a\n2,a\n3,a\n4\n\n5,a,b\n6,a\n7,a\n8")
    assert [row["result"] for row in rows] == ["1", "2", "3", "", "", "6", "7", ""]
    assert rows[4]["error"] == "'5,a,b' does not have a cell for each column"


def test_a_missing_column_is_named(score):
    assert "rows.csv: the model needs the column 'rack'" in score(
        apply("abs", "cpu"), "cpu,x\n1,2\n", status=2
    )


@pytest.mark.parametrize(
    "place_in_file",
    [lambda at: at, lambda at: -at, lambda at: (at % 2, at), lambda at: at or 70_000],
    ids=["by time", "backwards", "by host", "one row late"],
)
def test_lag_follows_each_hosts_time_in_whatever_order_the_file_is(score, place_in_file):
    moments = sorted(range(70_000), key=place_in_file)
    lines = [f"{1_800_000_000 + at},{'ab'[at % 2]},{at * at},r\n" for at in moments]
    rows = score(apply("-", "cpu", '<Lag field="cpu"/>'), "".join(["time,host,cpu,rack\n", *lines]))
    assert [row["result"] for row in rows] == [str(4 * at - 4) if at > 1 else "" for at in moments]


@pytest.mark.limit("a line on the standard input of `knockon score`")
@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_a_line_of_16_mib_is_scored_and_a_longer_one_ends_the_run(score, ending):
    line = '{"cpu": -2, "rack": "'.ljust((16 << 20) - 2, "r") + '"}'
    assert score(apply("abs", "cpu"), line + ending, source="-")[0]["result"] == 2
    message = score(apply("abs", "cpu"), f"{{}}\n {line}{ending}", source="-", status=2)
    assert "line 2: it is longer than 16 MiB" in message


def test_standard_input_is_understood_as_a_file_is(score):
    rows = [
        {"Hostname": host, "CPU": cpu, "rack": "r", "result": "mine", "labels": {"site": "x"}}
        for host, cpu in [("a", 1), ("b", 2), ("a", 3)]
    ]
    text, keep = "\n".join(map(json.dumps, rows)), ("--keep", "result", "--keep", "labels.site")
    answers = score('<Lag field="cpu"/>', text, *keep, source="-")
    assert [answer["result_2"] for answer in answers] == [None, None, 1]
    assert answers[2] == {"result": "mine", "labels.site": "x", "y": 0, "result_2": 1, "error": None}


def test_each_line_of_standard_input_is_answered_before_the_next_is_sent(tmp_path):
    (tmp_path / "model.pmml").write_bytes(expression_document('<Lag field="cpu"/>', FIELDS))
    command = [*KNOCKON, "score", tmp_path / "model.pmml", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        assert ask('{"cpu": "93.5"}') == {"y": 0, "result": None, "error": None}
        assert ask("{oops")["error"].startswith("line 2: JSON is malformed")
        assert ask('{"CPU load": 1}')["error"] == "line 3: it has none of the model's inputs, such as 'cpu'"
        assert ask('{"cpu": 1}')["result"] == 93.5
    assert process.returncode == 0


@pytest.mark.parametrize("broken", ['{"cpu": 2, "ra', "not json", "12"])
@pytest.mark.parametrize("place", [0, 1, 3])
def test_a_broken_line_in_a_file_of_json_gets_an_error_in_its_place(score, broken, place):
    lines, expected = ['{"cpu": 1, "rack": "a"}\n', "{}", '{"cpu": -3, "rack": "b"}'], ["1", "", "3"]
    lines.insert(place, broken)
    expected.insert(place, f"{broken!r} is not a JSON object")
    rows = score(apply("abs", "cpu"), "\n".join(lines), source="rows.jsonl")
    assert [row["error"] or row["result"] for row in rows] == expected
