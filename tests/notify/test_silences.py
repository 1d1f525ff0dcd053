import random
from datetime import datetime

import pytest
from msgspec.structs import replace

from knockon.core.errors import InputError
from knockon.core.globs import matches_any
from knockon.core.matchers import labels_of, parse_matchers
from tests.notify.desk import PAGER, Desk, event, grown, incident, resolved


def test_a_silence_holds_an_incident_back_until_it_ends():
    desk, alerts = Desk(), [incident("db1 x"), incident("db2 x"), incident("db3 x", "web1 y")]
    desk.silence(300, hosts=("db*",))
    desk.at(0, *alerts).at(100, resolved(alerts[1])).restart().at(100, alerts[0], alerts[2]).until(400)
    assert [(second, title) for second, title in desk.told() if "Updated" not in title] == [
        (30, "[Critical] db3 x, affecting web1"),
        (330, "[Critical] db1 x"),
    ]


def test_ending_a_silence_lets_its_alerts_go():
    desk = Desk()
    silence = desk.silence(alert=incident("a x").id)
    desk.at(0, incident("a x")).until(100).notifier.silencer.end(silence.id, 100)
    assert desk.until(200).told() == [(135, "[Critical] a x")]
    assert desk.restart().notifier.silencer.get(silence.id).state(200) == "expired"


def test_a_silence_made_during_the_grouping_wait_stops_the_page():
    desk = Desk().at(0, incident("a x")).until(25)
    desk.silence(matchers=("alertname=x",))
    assert desk.until(100).told() == []


def test_a_silence_does_not_keep_a_page_open():
    desk = Desk().at(0, incident("a x")).until(60)
    desk.silence()
    desk.at(70, grown(incident("a x"), "b y")).at(1000, resolved(grown(incident("a x"), "b y")))
    assert desk.steps() == [(30, "Critical"), (1000, "Resolved")]


@pytest.mark.parametrize("times", [{"until": 5}, {"starts_at": 99, "until": 50}])
def test_a_silence_must_end_in_the_future_and_after_it_starts(times):
    with pytest.raises(InputError, match="future"):
        Desk(now=10).silence(**times)


def test_an_incident_under_several_silences_is_held_until_one_of_its_events_is_uncovered():
    desk, alert = Desk(), incident("db1 x", "web1 y")
    for until, host in ((100, "db1"), (200, "db*"), (300, "web1"), (400, "other")):
        desk.silence(until, hosts=(host,))
    assert [each.until for each in desk.notifier.silencer.silences_of(alert, 150)] == [200, 300]
    assert desk.notifier.silencer.silences_of(alert, 250) == []
    assert desk.at(0, alert).until(500).steps() == [(230, "Critical")]


@pytest.mark.parametrize("least", ["warning", "critical"])
def test_an_incident_that_was_silenced_as_a_warning_pages_when_it_turns_critical(least):
    mild = incident("a x", severity="warning")
    desk = Desk(routes=[{"receivers": ["pager"], "min_severity": least}]).at(0, mild)
    desk.silence(alert=mild.id)
    assert desk.at(100, grown(mild, "a y", "critical")).until(200).steps() == [(130, "Critical")]


def test_a_silenced_incident_may_grow_but_still_pages_a_team_that_it_did_not_concern():
    routes = [{"receivers": [team], "matchers": [f"team={team}"]} for team in ("db", "pay")]
    desk = Desk(PAGER | {"name": "db"}, PAGER | {"name": "pay"}, routes=routes)
    alert = incident(event("db1 x", team="db"))
    desk.at(0, alert).silence(alert=alert.id)
    alert = grown(alert, "db2 y", team="db")
    assert desk.at(10, alert).until(100).hearers() == []
    assert desk.at(100, grown(alert, "pay1 z", team="pay")).until(200).hearers() == ["pay"]


def test_what_ended_during_maintenance_does_not_page_when_the_maintenance_ends():
    desk = Desk()
    desk.silence(300, starts_at=100, hosts=("db*",))
    early, over, lasting = (incident(event(f"db{number} x", at=150)) for number in range(3))
    desk.at(0, early).at(150, over, lasting)
    over.events[0] = replace(over.events[0], end=280)
    assert desk.at(280, over).at(340, resolved(over)).told() == [
        (30, "[Critical] db0 x"),
        (330, "[Critical] db2 x"),
    ]


def test_a_repeating_silence_holds_alerts_back_only_in_its_windows():
    sunday = datetime.fromisoformat("2027-01-03T02:00+01:00").timestamp()
    desk = Desk(now=sunday - 7 * 86400 - 600)
    desk.silence(None, repeat="Sundays 02:00 to 02:10, Europe/Berlin")
    desk.now = sunday - 100
    desk.restart().at(sunday - 100, incident("a x")).at(sunday, incident("b y")).until(sunday + 700)
    assert desk.told() == [(sunday - 70, "[Critical] a x"), (sunday + 630, "[Critical] b y")]


def test_the_index_finds_just_the_silences_that_a_plain_search_does():
    rng, desk = random.Random(3), Desk()
    conditions = [
        "a=1",
        "a=2",
        "b=1",
        'b=""',
        "a!=1",
        "b=~1|2",
        "host=db1",
        "severity=warning",
        "alertname=x",
    ]
    for _ in range(60):
        hosts, events = rng.choice(["*", "*", "DB?", "web1"]), rng.choice(["*", "*", "y"])
        desk.silence(
            matchers=tuple(rng.sample(conditions, rng.randint(0, 3))), hosts=(hosts,), events=(events,)
        )
    for _ in range(300):
        labels = {name: rng.choice("123") for name in rng.sample("abc", rng.randint(0, 3))}
        name = f"{rng.choice(['db1', 'db2', 'web1'])} {rng.choice('xy')}"
        each = event(name, rng.choice(["warning", "critical"]), **labels)
        assert set(desk.notifier.silencer.silenced_by(each, 1)) == {
            silence.id
            for silence in desk.notifier.silencer.all()
            if parse_matchers(silence.matchers).matches(labels_of(each))
            and matches_any(each.host, silence.hosts)
            and matches_any(each.event, silence.events)
        }


def test_an_incident_that_paged_and_was_then_silenced_by_its_labels_is_closed_to_unexplained_alerts():
    paged, never_told = incident(event("a x", team="db")), incident(event("b y", team="db"))
    desk = Desk().at(0, paged).until(60)
    assert not desk.notifier.is_silenced(paged.id)
    desk.silence(200, matchers=("team=db",))
    desk.at(70, never_told)
    # What joins the second pages by itself, so maintenance need not break up into many incidents.
    assert (desk.notifier.is_silenced(paged.id), desk.notifier.is_silenced(never_told.id)) == (True, False)
    assert not desk.until(210).notifier.is_silenced(paged.id)
