"""A thread ends with the alerts that were routed to its receiver, though the incident may linger."""

import pytest
from msgspec.structs import replace

from knockon.scoring import LiveScorer
from tests.notify.desk import CHAT, HOOK, PAGER, Desk, event, incident, resolved, warning

DB, PAY = event("pg-1 Down", at=0, team="db"), event("pay-1 Errors", at=0, team="pay")
SLOW = event("pg-1 Slow", "warning", at=0, team="db")
ENDED = replace(DB, end=100)


def live(*receivers, **table):
    desk = Desk(*receivers, **table)
    desk.notifier.reconcile([], 0)
    return desk


def teams(**options):
    routes = [{"receivers": [team], "matchers": [f"team={team}"], **options} for team in ("db", "pay")]
    return live(*(PAGER | {"name": name} for name in ("db", "pay", "boss")), routes=routes)


def recovered(*receivers):
    return live(*receivers).at(0, incident(DB, SLOW)).at(100, incident(ENDED, SLOW)).until(1000)


@pytest.mark.parametrize("receiver", [PAGER, HOOK, CHAT])
def test_a_page_resolves_ten_minutes_after_its_alert_and_once_only(receiver):
    desk, alert = recovered(receiver), incident(ENDED, SLOW)
    assert "Others keep the incident open" in desk.messages()[-1].text
    desk.restart().at(1000, alert).notifier.reconcile([alert], 1000)
    desk.at(2000, resolved(incident(ENDED, replace(SLOW, end=1900)))).until(2100)
    assert desk.steps() == [(30, "Critical"), (700, "Resolved")]


@pytest.mark.parametrize("acknowledged_by", [None, "ops"])
def test_a_critical_alert_that_joins_afterwards_pages(acknowledged_by):
    alert = replace(incident(ENDED, SLOW, PAY), acknowledged_by=acknowledged_by)
    desk = recovered().at(1000, alert).at(1200, resolved(alert))
    assert desk.steps()[2:] == [(1030, "Critical"), (1200, "Resolved")]


def test_so_does_one_that_is_heard_of_only_when_all_is_over():
    desk = recovered().at(5000, resolved(incident(ENDED, SLOW, replace(PAY, time=2000, end=2100))))
    assert desk.until(5100).steps()[2:] == [(5030, "Critical"), (5030, "Resolved")]


def test_an_alert_that_is_soon_back_is_one_page_and_pagerduty_is_reminded_under_its_key():
    back = incident(ENDED, SLOW, replace(DB, time=600))
    desk = (
        live(PAGER, CHAT).at(0, incident(DB, SLOW)).at(100, incident(ENDED, SLOW)).at(600, back).until(2000)
    )
    assert desk.steps("chat") == [(30, "Critical")]
    assert desk.steps("pager") == [(30, "Critical"), (600, "Updated")]


def test_each_team_and_whoever_it_escalated_to_is_released_when_its_own_part_is_over():
    desk = teams(escalate_to=["boss"], escalate_after="1m")
    desk.at(0, incident(DB, PAY, SLOW)).at(100, incident(ENDED, PAY, SLOW))
    desk.at(900, incident(ENDED, replace(PAY, end=900), SLOW)).until(2000)
    ends = [desk.steps(name)[-1] for name in ("db", "pay", "boss")]
    assert ends == [(700, "Resolved"), (1500, "Resolved"), (1500, "Resolved")]


def test_the_suspects_owner_keeps_its_page_while_another_team_leaves_a_firing_alert_to_it():
    desk = teams(owner_only=True).at(0, incident(DB, PAY)).at(100, incident(ENDED, PAY)).until(2000)
    assert (desk.steps("db"), desk.steps("pay")) == ([(30, "Critical")], [])


def test_a_silenced_alert_that_still_fires_keeps_the_page_open():
    desk = live().at(0, incident(DB, PAY)).until(60)
    desk.silence(matchers=("team=pay",))
    assert desk.at(100, incident(ENDED, PAY)).until(2000).steps() == [(30, "Critical")]


def test_what_has_recovered_does_not_page_again_in_the_incident_that_it_merges_into():
    ours, whole = incident(ENDED, SLOW), incident(PAY, ENDED, SLOW)
    desk = teams().at(0, incident(DB, SLOW), incident(PAY)).at(100, ours)
    desk.at(1000, resolved(ours, merged_into=whole.id), whole).restart().notifier.reconcile([whole], 1000)
    assert desk.until(1200).steps("db") == [(30, "Critical"), (700, "Resolved")]


def test_nor_in_an_incident_that_lingers_for_over_a_week():
    desk = recovered()
    desk.now = 8 * 86400
    desk.notifier.trim(desk.now)
    desk.restart().notifier.reconcile([incident(ENDED, SLOW)], desk.now)
    assert len(desk.until(desk.now + 60).steps()) == 2


def test_a_warning_in_a_recovered_incident_is_told_as_a_warning():
    expected = replace(warning(), incident=incident(DB).id)
    desk = recovered(CHAT).at(1000, expected).at(1600, resolved(expected, outcome="missed"))
    assert desk.steps()[2:] == [(1000, "Warning"), (1600, "Resolved")]


def test_an_alert_that_is_known_to_flap_pages_once_and_one_that_is_not_resolves_in_a_minute():
    desk, scorer = live(), LiveScorer()
    starts = [first + 180 * turn for first in (0, 5000) for turn in range(4)]
    for now in range(0, 7000, 10):
        events = [replace(DB, time=now, lasting=True)] if now in starts else []
        events += [replace(DB, time=now - 60, end=now)] if now - 60 in starts else []
        desk.at(now, *scorer.score(events, now).alerts(), *scorer.tick(now).alerts())
    assert [(second, step) for second, step in desk.steps() if step != "Updated"] == [
        *((30, "Critical"), (130, "Resolved"), (210, "Critical"), (1200, "Resolved")),
        *((5030, "Critical"), (6200, "Resolved")),
    ]
