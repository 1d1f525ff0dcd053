import pytest

from knockon.core.alerts import KnownCause
from knockon.core.errors import InputError
from knockon.sources.causes import read_causes
from knockon.sources.options import ReadOptions


def test_causes_are_read_as_a_spreadsheet_saves_them(tmp_path):
    header = "Cause;Start;End;Kind\r\n"
    text = f"{header} db1 ;1970-01-02 00:00;1970-01-02T01:01:00+01:00;disk\r\n;;;\r\n{header}"
    (path := tmp_path / "causes.csv").write_text(text, encoding="utf-8-sig")
    assert read_causes(path) == [KnownCause(86400, 86460, "db1")]


def test_the_month_may_come_first_as_in_any_file(file):
    first = "start,end,cause\n01/02/1970 00:00,01/02/1970 00:01,db1\n"
    expected = KnownCause(86400, 86460, "db1")
    with pytest.raises(InputError, match="--date-order"):
        read_causes(file(first))
    assert read_causes(file(first), ReadOptions(date_order="mdy")) == [expected]
    assert read_causes(file(first + "01/13/1970 00:00,01/13/1970 00:01,db2\n"))[0] == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("start,cause\n2027-01-01,db1\n", "start, end and cause"),
        ("start,end,cause\n2027-01-01,soon,db1\n", "line 2: expected two times"),
        ("start,end,cause\n2027-01-02,2027-01-01,db1\n", "ends before it starts"),
        ("start,end,cause\n46401.4167,46401.4583,db1\n", "count of days"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, text, said):
    (path := tmp_path / "causes.csv").write_text(text)
    with pytest.raises(InputError, match=said):
        read_causes(path)
