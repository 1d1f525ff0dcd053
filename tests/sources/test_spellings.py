from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knockon.sources.cells import as_times
from knockon.sources.spellings import parse_time

MOMENT = 1798902245_000000  # 2027-01-02T15:04:05Z


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-02T15:04:05Z",
        "2027-01-02t15:04:05z",
        "2027-01-02 16:04:05,000 +0100",
        "2027-01-02T15:04:05.000000000+00:00",
        "2027-01-02 15:04:05 +0000 UTC",
        "2027-01-02 16:04:05 CET",
        "2027-01-02 10:04:05 America/New_York",
        "2027/1/2 15:04:05",
        "2027年1月2日 15:04:05",
        "20270102T150405Z",
        "20270102150405",
        "2/1/27 3:04:05 pm",
        "02-01-2027 15:04:05",
        "02/Jan/2027:17:04:05 +0200",
        "January 2, 2027 at 3:04:05 PM",
        "Jan 2, 2027 @ 15:04:05.000",
        "Sat, 02 Jan 2027 15:04:05 GMT",
        "Sat Jan  2 15:04:05 UTC 2027",
        "Sat Jan 02 2027 16:04:05 GMT+0100 (Central European Standard Time)",
        "1798902245",
        "1798902245.0",
        "1.798902245E+09",
        "1798902245000",
        "1798902245000000",
        "1798902245000000000",
    ],
)
def test_one_moment_in_many_spellings(text):
    assert parse_time(text, order="dmy") == MOMENT
    assert as_times(pa.array([text, None]), UTC, lambda: "dmy").cast(pa.int64()).to_pylist() == [MOMENT, None]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Jan 2 15:04:05",
        "27-01-02",
        "2027-02-30",
        "2027-01-02 25:00",
        "2027-01-02 15:04 CST",
        "inf",
        "15:04",
    ],
)
def test_what_does_not_name_one_moment_is_not_guessed(text):
    assert parse_time(text) is None


@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2200, 1, 1)), st.sampled_from(["", "Z", "+05:30", "-0800"])
)
def test_iso_times_agree_with_the_standard_library(moment, offset):
    text = moment.isoformat() + offset
    expected = datetime.fromisoformat(text if offset else text + "Z")
    assert pa.scalar(parse_time(text), pa.timestamp("us", "UTC")).as_py() == expected


@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2200, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(
        ["%d/%b/%Y:%H:%M:%S -0330", "%Y/%m/%d %I:%M:%S.%f %p", "%b %d %Y %H:%M", "%Y%m%dT%H%M%S-03:30"]
    ),
)
def test_a_column_of_other_spellings_reads_as_its_cells_do(moments, spelling):
    cells, zone = [moment.strftime(spelling) for moment in moments], ZoneInfo("Europe/Berlin")
    column = as_times(pa.array(["", *cells])[1:], zone, lambda: None)
    assert column.cast(pa.int64()).to_pylist() == [parse_time(cell, zone) for cell in cells]


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([*"-+/.:, TZe9²٣\0", "2027", "01", "13", "Jan", "pm", "UTC", "Europe", ".."]))
)
def test_a_column_reads_as_its_cells_do_one_by_one(pieces):
    text = "".join(pieces)
    (in_column,) = as_times(pa.array([text]), UTC, lambda: None).cast(pa.int64()).to_pylist()
    if (alone := parse_time(text)) is not None:
        assert in_column == pytest.approx(alone, rel=1e-15, abs=1)
