import pytest

from knockon.server.web.dashboard.pages.notifications import SilenceForm, read_form


@pytest.mark.parametrize(
    ("typed", "field", "message"),
    [
        ({"hosts": " ", "duration": "1h"}, "matchers", "say what to silence"),
        (
            {"hosts": " , ", "events": ",", "matchers": "{}", "duration": "1h"},
            "matchers",
            "say what to silence",
        ),
        ({"hosts": "db1", "duration": "30"}, "duration", "needs a unit"),
        ({"hosts": "db1", "duration": "1h30"}, "duration", "needs a unit"),
        ({"hosts": "db1"}, "duration", "how long"),
        ({"matchers": "pay", "duration": "1h"}, "matchers", "not a matcher"),
        (
            {"hosts": "db1", "duration": "1h", "starts": "2027-03-01T02:00", "zone": "CEST"},
            "zone",
            "time zone",
        ),
    ],
)
def test_the_form_guesses_nothing(typed, field, message):
    [(found_field, found_message)] = read_form(SilenceForm(**typed))[1].items()
    assert found_field == field and message in found_message


def test_times_in_the_form_are_in_its_zone():
    form = SilenceForm(hosts="a", starts="2027-07-01T02:00", repeat="sun 2:00-4:00", zone="Europe/Berlin")
    body, _ = read_form(form)
    assert (body["starts_at"], body["repeat"]) == (
        "2027-07-01T02:00:00+02:00",
        "Sundays 02:00 to 04:00, Europe/Berlin",
    )
