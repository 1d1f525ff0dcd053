from datetime import datetime

import pytest

from knockon.notify.time_intervals import TimeInterval


@pytest.mark.parametrize(
    ("fields", "inside", "outside"),
    [
        ({"times": ("09:00-17:00",)}, "2027-01-04T09:00", "2027-01-04T17:00"),
        ({"times": ("09:00-17:00",), "location": "Europe/Berlin"}, "2027-07-05T07:00", "2027-01-04T07:00"),
        ({"weekdays": ("Sunday:tuesday",)}, "2027-01-03T12:00", "2027-01-02T12:00"),
        ({"days_of_month": ("-2:-1",)}, "2027-02-27T12:00", "2027-03-29T12:00"),
        ({"days_of_month": ("29:-1",)}, "2027-03-29T12:00", "2027-02-28T12:00"),
        ({"months": ("november:12",), "years": ("2027",)}, "2027-11-01T00:00", "2028-11-01T00:00"),
    ],
)
def test_a_time_is_inside_if_it_fits_every_list(fields, inside, outside):
    contains = TimeInterval(name="x", **fields).compile()
    assert [contains(datetime.fromisoformat(f"{time}Z").timestamp()) for time in (inside, outside)] == [
        True,
        False,
    ]
