from datetime import UTC, datetime
from itertools import islice

import pytest

from knockon.core.errors import InputError
from knockon.notify.repeats import parse_repeat


def windows(text, after, count):
    found = islice(parse_repeat(text).windows(datetime.fromisoformat(f"{after}Z").timestamp()), count)
    return [
        f"{datetime.fromtimestamp(start, UTC):%m-%d %H:%M} {(end - start) / 3600:g}h" for start, end in found
    ]


@pytest.mark.parametrize(
    ("text", "after", "in_utc"),
    [
        (
            "Sundays 02:00 to 04:00, Europe/Berlin",
            "2027-03-20T00:00",
            ["03-21 01:00 2h", "03-28 01:00 1h", "04-04 00:00 2h"],
        ),
        (
            "Sundays 02:00 to 04:00, Europe/Berlin",
            "2027-10-23T00:00",
            ["10-24 00:00 2h", "10-31 00:00 3h", "11-07 01:00 2h"],
        ),
        ("sun 2:00-3:00 Europe/Berlin", "2027-03-27T00:00", ["03-28 01:00 1h"]),
        ("every day from 22:00 to 01:00", "2027-01-02T00:30", ["01-01 22:00 3h", "01-02 22:00 3h"]),
        ("Fri to Mon 00:00 to 24:00", "2027-01-04T12:00", ["01-04 00:00 24h", "01-08 00:00 24h"]),
        ("second Tuesday 18:00 to 19:00", "2027-01-01T00:00", ["01-12 18:00 1h", "02-09 18:00 1h"]),
        ("last Sundays 18:00 to 19:00", "2027-01-01T00:00", ["01-31 18:00 1h", "02-28 18:00 1h"]),
        ("weekdays 09:00 to 10:00", "2027-01-02T00:00", ["01-04 09:00 1h"]),
    ],
)
def test_windows_follow_the_wall_clock(text, after, in_utc):
    assert windows(text, after, len(in_utc)) == in_utc
    assert parse_repeat(str(parse_repeat(text))) == parse_repeat(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Sundays", "needs days and times"),
        ("02:00 to 04:00", "needs days and times"),
        ("Sundys 02:00 to 04:00", "not a day"),
        ("Sundays 02:00 to 25:00", "not a time of day"),
        ("Sundays 02:00 to 02:00", "unclear"),
        ("Sundays 02:00 to 04:00, Berlin", "not a time zone"),
        ("Sundays 02:00 to 04:00, Europe", "not a time zone"),
        ("first weekends 02:00 to 04:00", "one day of the week"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_repeat(text)
