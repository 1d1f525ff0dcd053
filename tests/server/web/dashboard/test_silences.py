import pytest
from playwright.sync_api import expect

from knockon.server.web.dashboard.pages.notifications import SilenceForm, read_form
from testbed.browser import ODD_HOST, scrolls_sideways
from testbed.server import event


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


def test_a_silence_is_corrected_previewed_saved_and_ended_on_a_phone(site):
    alerts = [event(host, "Down", lasting=True, labels={"note": ODD_HOST}) for host in ("db1", "db2", "db3")]
    site.run(site.api.post("events", alerts))
    site.run(site.api.wait_for_items("incidents"))
    page = site.visit("/silences", viewport={"width": 380, "height": 800}, timezone_id="Europe/Berlin")
    page.get_by_role("link", name="New silence").click()
    expect(page.locator("[name=zone]")).to_have_value("Europe/Berlin")
    page.fill("[name=hosts]", "db1:9100 db2")
    page.fill("[name=duration]", "30")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("label:has([name=duration])")).to_contain_text("needs a unit")
    page.fill("[name=duration]", "30m")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#matched")).to_contain_text("2 open alerts")
    expect(page.locator("#understood")).to_contain_text("30 min")
    assert not scrolls_sideways(page) and site.run(site.api.items("silences")) == []
    page.get_by_role("button", name="Silence", exact=True).click()
    expect(page.locator("#silences")).to_contain_text("db2")
    page.get_by_role("button", name="End").click()
    expect(page.locator("#silences")).to_contain_text("Nothing is silenced")
