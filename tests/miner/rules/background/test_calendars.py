"""Jobs that keep a calendar are mined, and then watched for a year."""

from datetime import datetime, timedelta
from functools import cache
from random import Random
from zoneinfo import ZoneInfo

import pytest

import knockon
from knockon.core.events import Event
from knockon.scoring import LiveScorer
from knockon.sources.shapes import events_table

START, DAY = 1798761600, 86400

JOBS = {
    "weekdays": ("Europe/Berlin", lambda at: at.weekday() < 5),
    "nightly-pause": ("America/Los_Angeles", lambda at: at.hour not in (2, 3)),
    "not-sundays": ("America/New_York", lambda at: at.hour == 5 and at.weekday() != 6),
    "daily": ("Europe/London", lambda at: at.hour == 23),
    "daily-utc": ("UTC", lambda at: at.hour == 4),
    "in-the-lost-hour": ("Europe/Berlin", lambda at: at.hour == 2 and not at.fold),
    "office-hours": ("Australia/Sydney", lambda at: 9 <= at.hour < 17 and at.weekday() < 5),
    "six-hourly": ("America/Chicago", lambda at: at.hour % 6 == 0),
    "mon-wed-fri": ("Asia/Tokyo", lambda at: at.hour == 3 and at.weekday() in (0, 2, 4)),
}


@cache
def all_runs():
    random, first = Random(0), datetime.fromtimestamp(START + 600, ZoneInfo("UTC"))
    hours = [first + timedelta(hours=hour) for hour in range(24 * (90 + 365))]
    events = [
        Event(hour.timestamp() + random.uniform(0, 20), name, "backup", "info")
        for name, (zone, is_due) in JOBS.items()
        for hour in hours
        if is_due(hour.astimezone(ZoneInfo(zone)))
    ]
    return sorted(events, key=lambda event: event.time)


def runs(days):
    return [event for event in all_runs() if event.time < START + days * DAY]


@cache
def mine(days):
    return knockon.mine(events_table(runs(days)))


def absences(rules, events):
    return [alert for alert in LiveScorer(rules=rules).replay(events).raised if alert.kind == "absence"]


def test_a_year_shows_the_days_hours_and_zone_that_a_job_keeps():
    found = mine(365)
    assert not found.rules
    assert "Europe/Berlin" in found.to_json()
    assert len(found.schedules) == len(JOBS)
    by_host = {each.host: each for each in found.schedules}
    assert (by_host["weekdays"].time_zone, by_host["weekdays"].days) == ("Europe/Berlin", (0, 1, 2, 3, 4))
    assert by_host["office-hours"].hours == tuple(range(9, 17))
    assert by_host["daily"].period_s == DAY


@pytest.mark.parametrize("mined_days", [28, 90])
def test_no_job_is_missed_in_the_year_that_follows(mined_days):
    later = [event for event in runs(mined_days + 365) if event.time > START + mined_days * DAY]
    assert absences(mine(mined_days), later) == []


@pytest.mark.parametrize("last_day", [40.3, 73.4, 86.2, 150.7, 303.9])
def test_a_job_that_stops_is_reported_at_its_first_missed_run(last_day):
    stop, events = START + last_day * DAY, runs(int(last_day) + 5)
    kept = [event for event in events if START + 28 * DAY < event.time < stop]
    clock = [Event(stop + 600 * step, "other", "tick", "info") for step in range(600)]
    reported = {absence.expected.host: absence.time for absence in absences(mine(28), kept + clock)}
    for name in JOBS:
        missed = next(event.time for event in events if event.host == name and event.time >= stop)
        assert missed < reported[name] <= missed + 2 * 3600 + 60, name
