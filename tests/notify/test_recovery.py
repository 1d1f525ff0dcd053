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


@pytest.mark.parametrize("window_s", [600, 3600])
def test_an_event_with_no_end_keeps_its_page_for_a_window_and_does_not_page_again(window_s):
    alert = replace(incident(replace(DB, lasting=False), SLOW), window_s=window_s)
    desk = live().at(0, alert).at(5000, resolved(alert)).at(5100, replace(alert, reopened=1)).until(5200)
    assert desk.steps() == [(30, "Critical"), (window_s + 600, "Resolved")]


def test_a_merge_does_not_hand_a_page_to_a_thread_whose_end_has_yet_to_be_delivered():
    over, ours = incident(ENDED, SLOW), incident(PAY)
    desk = recovered().at(1000, ours).until(1100)
    desk.at(1100, resolved(ours, merged_into=over.id), incident(ENDED, SLOW, PAY)).until(1200)
    # Or the resolve that waits would close the page of what fires.
    assert [each.opened_for for each in desk.messages()] == [None] * 5
    assert desk.steps()[-1] == (1130, "Critical")


def test_a_webhook_gets_no_new_thread_for_what_ended_before_a_merge():
    ours, theirs = incident(ENDED), incident(other := replace(PAY, severity="warning"))
    desk = live(HOOK).at(0, incident(DB), theirs).at(100, ours)
    desk.at(300, resolved(ours, merged_into=theirs.id), incident(other, ENDED)).until(400)
    assert desk.steps() == [(30, "Critical"), (300, "Merged")]


def test_a_silenced_alert_that_still_fires_keeps_the_page_open():
    desk = live().at(0, incident(DB, PAY)).until(60)
    desk.silence(matchers=("team=pay",))
    assert desk.at(100, incident(ENDED, PAY)).until(2000).steps() == [(30, "Critical")]


def test_what_has_recovered_does_not_page_again_in_the_incident_that_it_merges_into():
    ours, whole = incident(ENDED, SLOW), incident(PAY, ENDED, SLOW)
    desk = teams().at(0, incident(DB, SLOW), incident(PAY)).at(100, ours)
    desk.at(1000, resolved(ours, merged_into=whole.id), whole).restart().notifier.reconcile([whole], 1000)
    assert desk.until(1200).steps("db") == [(30, "Critical"), (700, "Resolved")]


def test_a_silenced_alert_that_joins_afterwards_pages_only_when_the_silence_ends():
    desk, alert = recovered(), incident(ENDED, SLOW, replace(PAY, time=1000))
    desk.silence(until=2000, matchers=("team=pay",))
    desk.at(1000, alert).restart().notifier.reconcile([alert], 1000)
    assert desk.until(2100).steps()[2:] == [(2030, "Critical")]


def test_what_has_recovered_does_not_make_a_later_warning_critical():
    desk, other = teams(min_severity="warning"), replace(PAY, severity="warning")
    alert = incident(ENDED, other, replace(SLOW, time=1000))
    desk.at(0, incident(DB, other)).at(100, incident(ENDED, other)).at(1000, alert).until(1100)
    desk.restart().notifier.reconcile([alert], 1100)
    desk.at(1200, incident(*alert.events, replace(DB, time=1200)))
    assert desk.steps("db")[2:] == [(1030, "Warning"), (1200, "Now critical")]


def test_nor_a_warning_that_it_merges_with():
    desk, other = teams(min_severity="warning"), replace(PAY, severity="warning")
    ours, whole = incident(ENDED, other), incident(slow := replace(SLOW, time=900), ENDED, other)
    desk.at(0, incident(DB, other)).at(100, ours).at(900, incident(slow))
    desk.at(1000, resolved(ours, merged_into=whole.id), whole).until(2000)
    assert [step for _, step in desk.steps("db")] == ["Critical", "Resolved", "Warning", "Updated"]


def test_alertmanager_is_not_sent_the_part_of_a_team_that_has_recovered():
    desk = recovered({"type": "alertmanager", "name": "am", "url": "http://127.0.0.1:9"})
    desk.at(1000, incident(ENDED, SLOW, replace(PAY, time=1000))).until(1100)
    assert [part.subject.host for part in desk.messages()[-1].notice.parts] == ["pay-1"]


def test_a_later_alert_is_not_left_to_an_owner_that_has_recovered():
    desk = teams(owner_only=True).at(0, incident(DB, PAY, SLOW))
    ended = ENDED, replace(PAY, end=100), SLOW
    desk.at(100, incident(*ended)).at(1000, incident(*ended)).at(
        2000, incident(*ended, replace(PAY, time=2000))
    )
    assert desk.until(2100).steps("db") == [(30, "Critical"), (700, "Resolved")]
    assert desk.steps("pay") == [(2030, "Critical")]


def test_an_alert_that_flaps_does_not_page_the_other_teams_of_its_incident_again():
    over = incident(ENDED, replace(PAY, end=100))
    back = replace(incident(*over.events, replace(DB, time=400)), reopened=1)
    desk = teams().at(0, incident(DB, PAY)).at(160, resolved(over)).at(400, back).until(2000)
    assert desk.steps("db")[2:] == [(430, "Critical")]
    assert desk.steps("pay") == [(30, "Critical"), (160, "Resolved")]


def test_a_merge_does_not_page_for_what_ended_while_it_was_left_to_an_owner():
    ours, other = incident(DB, replace(PAY, end=100)), event("sw-1 Flaky", "warning", at=0)
    whole = incident(other, *ours.events)
    desk = teams(owner_only=True).at(0, incident(DB, PAY), incident(other)).at(100, ours)
    assert desk.at(300, resolved(ours, merged_into=whole.id), whole).until(2000).steps("pay") == []


def test_whoever_acknowledged_the_first_page_can_acknowledge_the_next():
    def acknowledged(*events):
        return replace(incident(*events), acknowledged_by="ops")

    desk, back = (
        teams(escalate_to=["boss"], escalate_after="5m"),
        acknowledged(ENDED, SLOW, replace(DB, time=1000)),
    )
    desk.at(0, incident(DB, SLOW)).at(60, acknowledged(DB, SLOW)).at(100, acknowledged(ENDED, SLOW))
    assert desk.at(1000, back).until(1100).notifier.is_unanswered(back.id)
    desk.notifier.expect_acknowledgement(back.id)
    assert not desk.at(1100, back).until(2000).notifier.is_unanswered(back.id)
    assert (desk.steps("db")[-1], desk.steps("boss")) == ((1100, "Acknowledged"), [])


def test_what_has_recovered_does_not_page_in_an_incident_that_lingers_for_over_a_week():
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


def test_a_page_resolves_with_its_critical_alert_and_a_lingering_warning_goes_on_as_a_warning():
    desk = teams(min_severity="warning").at(0, incident(DB, SLOW)).at(100, incident(ENDED, SLOW)).until(1000)
    assert "The critical alerts that you were told of have ended" in desk.messages("db")[1].text
    desk.at(1000, incident(ENDED, SLOW, replace(DB, time=1000)))
    assert desk.steps("db") == [(30, "Critical"), (700, "Resolved"), (735, "Warning"), (1000, "Now critical")]


def test_a_critical_alert_that_is_heard_of_late_pages_in_a_thread_of_warnings():
    desk = teams(min_severity="warning").at(0, incident(SLOW)).at(2000, incident(SLOW, ENDED))
    steps = [step for _, step in desk.until(2100).steps("db")]
    assert steps == ["Warning", "Now critical", "Resolved", "Warning"]


def test_a_critical_alert_that_ended_in_its_silence_does_not_page_in_a_thread_of_warnings():
    desk = teams(min_severity="warning")
    desk.silence(until=300, matchers=("severity=critical",))
    desk.at(0, incident(DB, SLOW)).at(100, incident(ENDED, SLOW))
    assert desk.until(2000).steps("db") == [(30, "Warning")]


def test_a_new_suspects_owner_is_not_paged_for_a_critical_alert_that_is_over():
    desk = teams(owner_only=True).at(0, incident(PAY, SLOW)).at(100, incident(replace(PAY, end=100), SLOW))
    desk.at(300, replace(incident(replace(PAY, end=100), SLOW), cause=SLOW)).until(2000)
    assert (desk.steps("db"), desk.steps("pay")[-1]) == ([], (700, "Resolved"))


def test_a_split_moves_a_page_with_what_fires_and_does_not_page_for_what_has_ended():
    def parts(*sides):
        return [replace(incident(*side), split_at=300) for side in sides]

    desk = teams().at(0, incident(DB, PAY)).at(300, *parts([DB], [PAY])).until(400)
    assert desk.steps("pay") == [(30, "Critical"), (300, "Resolved"), (330, "Critical")]
    assert "were split off" in desk.messages("pay")[1].text
    desk = teams().at(0, incident(PAY, DB)).at(100, incident(PAY, ENDED)).at(300, *parts([PAY], [ENDED]))
    assert desk.until(2000).steps("db") == [(30, "Critical"), (300, "Resolved")]


def test_a_brief_critical_alert_pages_though_a_silenced_warning_ended_after_it():
    desk = teams(min_severity="warning")
    desk.silence(matchers=("severity=warning",))
    alert = incident(replace(DB, end=5), replace(SLOW, end=10), PAY)
    assert desk.at(10, alert).at(20, alert).until(100).steps("db") == [(40, "Critical")]
