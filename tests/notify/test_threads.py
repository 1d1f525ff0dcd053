"""What is queued and when, with no network and a clock that the test moves."""

import pytest
from msgspec.structs import replace

from knockon.notify import Silence
from knockon.notify.dispatch import Dispatch
from tests.notify.desk import CHAT, HOOK, PAGER, Desk, absence, event, grown, incident, resolved, warning


def test_an_incident_is_one_thread_that_opens_after_the_grouping_wait():
    first = incident("db1 io_wait")
    second = grown(first, "web3 http_5xx")
    third = grown(second, "web4 http_5xx")
    desk = Desk().at(0, first).at(10, second).at(100, third)
    desk.at(400, replace(third, acknowledged_by="ops")).at(500, resolved(third))
    assert desk.told() == [
        (30, "[Critical] db1 io_wait, affecting web3"),
        (330, "[Updated] db1 io_wait, affecting web3 and web4"),
        (400, "[Acknowledged] db1 io_wait, affecting web3 and web4"),
        (500, "[Resolved] db1 io_wait, affecting web3 and web4"),
    ]
    assert {each.alert for each in desk.notifier.outbox.deliveries()} == {first.id}


def test_by_default_only_critical_incidents_and_absences_page_and_critical_warnings_go_to_chat_and_webhooks():
    alerts = (
        incident("a x"),
        incident("b y", severity="warning"),
        absence(),
        warning(),
        warning("c z", "warning"),
    )
    desk = Desk(PAGER, HOOK, CHAT).at(0, *alerts).until(60)
    pages = [(30, "[Critical] a x"), (30, "[Critical] db1 has gone silent")]
    assert desk.told("pager") == pages
    expected = [(0, "[Critical] web3 http_5xx is expected in about 45 s (82%)"), *pages]
    assert desk.told("hook") == desk.told("chat") == expected


def test_routes_choose_by_host_kind_and_severity_and_info_never_notifies():
    route = {"receivers": ["pager"], "hosts": ["db*", "[::1]"], "events": ["disk_*"], "min_severity": "info"}
    desk = Desk(routes=[route]).at(0, incident("web1 disk_full"), incident("db1 cpu"))
    desk.at(0, incident("db2 disk_slow", severity="info"), incident("[::1] disk_full", severity="warning"))
    desk.at(0, incident("web2 x", "db3 disk_full")).until(60)
    assert [title for _, title in desk.told()] == [
        "[Critical] db3 disk_full; suspect: web2 x",
        "[Warning] [::1] disk_full",
    ]


def test_an_incident_that_turns_critical_is_told_at_once():
    mild = incident("a x", severity="warning")
    desk = Desk(routes=[{"receivers": ["pager"], "min_severity": "warning"}]).at(0, mild)
    assert desk.at(60, grown(mild, "b y", "critical")).told() == [
        (30, "[Warning] a x"),
        (60, "[Now critical] a x, affecting b"),
    ]


def test_what_is_merged_acknowledged_or_no_longer_absent_within_the_wait_pages_nobody():
    merged, taken = incident("a x"), incident("b y")
    desk = Desk().at(0, merged, taken, absence())
    desk.at(
        10, resolved(merged, merged_into="other"), replace(taken, acknowledged_by="ops"), resolved(absence())
    )
    assert desk.at(100, resolved(taken)).until(200).told() == []


def test_nor_does_what_is_resolved_by_hand():
    alert = incident("a x")
    assert Desk().at(0, alert).at(10, resolved(alert, resolved_by="ops")).until(60).told() == []


def test_a_brief_incident_is_still_told():
    desk = Desk().at(0, incident("a x")).at(10, resolved(incident("a x"))).until(60)
    assert desk.told() == [(30, "[Critical] a x"), (30, "[Resolved] a x")]


@pytest.mark.limit("new threads to one receiver")
def test_past_the_rate_cap_alerts_are_summarised_and_none_is_dropped():
    storm = [incident(f"web{number} down") for number in range(10 + 1000 + 5)]
    later = [absence("db1"), absence("db2")]
    desk = Desk().at(0, *storm).at(20, *later).at(70, resolved(later[0])).until(200)
    assert [(second, title.split(" more ")[0]) for second, title in desk.told()[10:]] == [
        (30, "[Critical] 1,000"),
        (30, "[Critical] 5"),
        (90, "[Critical] 2"),
    ]
    desk.at(300, *map(resolved, storm[10:-1]))
    assert [title[:16] for _, title in desk.told()[13:]] == ["[Resolved] 1,000"]
    assert desk.at(700, incident("db9 down")).until(730).told()[-1] == (730, "[Critical] db9 down")


@pytest.mark.limit("new threads to one receiver")
@pytest.mark.heavy
def test_a_webhook_gets_10_000_threads_in_ten_minutes_even_beside_a_thousand_silences():
    desk = Desk(HOOK)
    for number in range(1000):
        desk.notifier.silencer.add(Silence(until=9000, hosts=(f"db{number}-*",)), 0)
    desk.at(0, *(incident(f"web{number} down") for number in range(10_002)))
    told = desk.at(595, incident("last down")).at(600, incident("next down")).until(630).told()
    assert len(told) == 10_003
    assert told[-3:] == [
        (30, "[Critical] 2 more alerts than the rate cap allows"),
        (625, "[Critical] last down"),
        (630, "[Critical] next down"),
    ]


def test_all_that_wait_for_the_rate_cap_go_in_the_next_summary_of_their_severity():
    desk = Desk(PAGER | {"rate_cap": 1}, routes=[{"receivers": ["pager"], "min_severity": "warning"}])
    for second in range(8):
        desk.at(second, incident(f"web{second} down", severity="warning" if second > 5 else "critical"))
    for second in range(8, 200):
        desk.at(second)
    assert desk.told()[2:] == [
        (91, "[Critical] 4 more alerts than the rate cap allows"),
        (91, "[Warning] 2 more alerts than the rate cap allows"),
    ]


def test_warnings_do_not_use_up_the_cap_of_incidents():
    desk = Desk(CHAT).at(0, *(warning(f"web{number} slow") for number in range(50)), incident("a x"))
    assert desk.until(30).told()[-1] == (30, "[Critical] a x")


def test_a_restart_starts_nothing_again_though_the_scorer_repeats_itself():
    first, over = incident("a x"), incident("c z")
    second = grown(first, "b y")
    desk = Desk().at(0, second, over).at(60, resolved(over))
    before = desk.told()
    assert desk.restart().at(70, first, over).at(500, second, resolved(over)).until(1000).told() == before


def test_a_restart_resolves_nothing_before_the_scorer_has_its_state_back():
    desk = Desk().at(0, incident("a x")).until(60).restart(down_s=3000).until(3100)
    desk.notifier.reconcile([incident("a x")], 3100)
    assert desk.until(3200).told() == [(30, "[Critical] a x")]


def test_a_restart_during_the_grouping_wait_loses_nothing():
    desk = Desk().at(0, incident("a x"), absence()).restart(down_s=3000)
    desk.notifier.reconcile([incident("a x")], 3000)
    assert sorted(title for _, title in desk.until(3100).told()) == [
        "[Critical] a x",
        "[Critical] db1 has gone silent",
        "[Resolved] db1 has gone silent",
    ]


def test_an_open_critical_incident_is_repeated_until_it_is_acknowledged():
    alert = incident("a x")
    desk = Desk(repeat_every="10m").at(0, alert).until(700).restart().at(700, alert)
    desk.at(1300, replace(alert, acknowledged_by="ops")).until(3000)
    assert desk.steps() == [
        (30, "Critical"),
        (630, "Still open"),
        (1230, "Still open"),
        (1300, "Acknowledged"),
    ]


def test_what_is_mild_silenced_or_over_is_not_repeated():
    ended = incident("c z")
    ended.events[0] = replace(ended.events[0], end=ended.time + 1)
    desk = Desk(routes=[{"receivers": ["pager"], "min_severity": "warning", "repeat_every": "1m"}])
    desk.at(0, incident("a x", severity="warning"), incident("b y"), ended).until(40).silence(hosts=("b",))
    assert [second for second, _ in desk.until(500).told()] == [30, 30, 30]


ESCALATING = [{"receivers": ["pager"], "escalate_to": ["hook"], "escalate_after": "5m"}]


def test_what_nobody_acknowledges_goes_to_a_second_receiver_even_across_a_restart():
    alert = incident("a x")
    desk = Desk(PAGER, HOOK, routes=ESCALATING).at(0, alert).until(100).restart().at(100, alert)
    desk.at(400, replace(alert, acknowledged_by="ops")).at(500, resolved(alert))
    assert desk.steps("hook") == [(330, "Critical"), (400, "Acknowledged"), (500, "Resolved")]


def test_what_is_acknowledged_resolved_or_silenced_in_time_is_not_escalated():
    alerts = [incident("a x"), incident("b y"), incident("c z")]
    desk = Desk(PAGER, HOOK, routes=ESCALATING).at(0, *alerts)
    desk.at(300, replace(alerts[0], acknowledged_by="ops"), resolved(alerts[1])).silence(hosts=("c",))
    assert desk.until(1000).told("hook") == []


@pytest.mark.parametrize("least", ["warning", "critical"])
def test_an_incident_that_was_acknowledged_as_a_warning_pages_when_it_turns_critical(least):
    mild = incident("a x", severity="warning")
    taken = replace(mild, acknowledged_by="ops")
    desk = Desk(routes=[{"receivers": ["pager"], "min_severity": least}]).at(0, mild).at(10, taken)
    assert desk.at(100, grown(taken, "b y", "critical")).until(200).steps() == [(130, "Critical")]


def test_a_summarised_incident_is_told_again_when_it_turns_critical():
    first, second = incident("a x", severity="warning"), incident("b y", severity="warning")
    desk = Desk(PAGER | {"rate_cap": 1}, routes=[{"receivers": ["pager"], "min_severity": "warning"}])
    desk.at(0, first, second).at(700, grown(second, "c z", "critical"))
    assert sorted(desk.until(710).told()[2:]) == [
        (700, "[Critical] b y, affecting c"),
        (700, "[Resolved] b y"),
    ]


def test_an_incident_that_comes_back_pages_again_and_a_replay_of_its_past_does_not():
    alert = incident("a x")
    again = replace(alert, reopened=1)
    desk = Desk().at(0, alert).at(60, resolved(alert)).restart().at(200, again).until(300)
    desk.restart().at(300, alert).at(305, resolved(alert)).at(310, again).at(900, resolved(again))
    assert desk.steps() == [(30, "Critical"), (60, "Resolved"), (230, "Critical"), (900, "Resolved")]


def test_warnings_are_one_line_in_their_incidents_thread_and_say_when_they_come_true():
    mild = incident("db1 io_wait", severity="warning")
    warnings = [replace(warning(f"web{number} http_5xx"), incident=mild.id) for number in range(50)]
    desk = Desk(CHAT, HOOK).at(0, mild, *warnings)
    desk.at(45, resolved(warnings[0], outcome="came_true"), grown(mild, "web0 http_5xx", "critical"))
    desk.at(600, *(resolved(each, outcome="missed") for each in warnings[1:])).until(1000)
    opened, worse = desk.messages("chat")
    assert desk.steps("chat") == [(0, "Warning"), (45, "Now critical")]
    [line] = [
        line for line in opened.notice.lines if line.startswith("Likely next: web0 http_5xx in about 45 s")
    ]
    assert line.endswith("and 47 more.")
    assert "Came true, as warned: web0 http_5xx." in worse.notice.lines
    assert sum(message.notice.kind == "warning" for message in desk.messages("hook")) == 100


def test_of_a_warning_without_an_incident_people_hear_again_only_if_it_comes_true():
    warnings = [warning(f"web{number} http_5xx") for number in range(15)]
    desk = Desk(CHAT).at(0, *warnings).at(45, resolved(warnings[0], outcome="came_true"))
    desk.at(600, *(resolved(each, outcome="missed") for each in warnings[1:])).until(700)
    assert desk.told()[11:] == [(45, "[Came true] web0 http_5xx was expected in about 45 s (82%)")]


def test_a_provisional_incident_waits_to_be_confirmed_unless_it_resolves():
    first, second, desk = incident("a x"), incident("b y"), Desk(group_wait=0)
    desk.notifier.submit([first, second], 0, [first.id, second.id])
    desk.at(10, resolved(second)).until(20).notifier.confirm([first.id, second.id], 20)
    assert desk.told() == [(10, "[Critical] b y"), (10, "[Resolved] b y"), (20, "[Critical] a x")]


def test_a_storm_is_shared_out_a_few_times_and_its_page_is_up_to_date(monkeypatch):
    storm, desk, walks = incident("db1 down"), Desk(), []
    dispatch = Dispatch.__init__
    monkeypatch.setattr(Dispatch, "__init__", lambda *args: walks.append(1) or dispatch(*args))
    for batch in range(200):
        storm.events += [event(f"web{batch}-{number} down") for number in range(50)]
        desk.notifier.submit([storm], batch / 200)
    [page] = desk.until(30).messages()
    assert (page.notice.size, len(walks) < 15) == (10_001, True)


def test_an_incident_that_a_crash_took_back_to_before_its_end_pages_if_it_is_still_open():
    alert = incident("a x")
    desk = Desk().at(0, alert).at(60, resolved(alert)).restart().at(70, alert)
    desk.notifier.reconcile([alert], 70)
    desk.at(200, resolved(alert)).at(300, replace(alert, reopened=1)).at(400, resolved(alert))
    assert [second for second, step in desk.steps() if step == "Critical"] == [30, 100, 330]
    assert [second for second, step in desk.steps() if step == "Resolved"] == [60, 200, 400]


def test_a_merge_that_a_crash_undid_leaves_no_incident_without_its_page():
    kept, gone = incident("a x", severity="warning"), incident("b y")
    desk = (
        Desk().at(0, kept, gone).at(60, resolved(gone, merged_into=kept.id), grown(kept, "b y", "critical"))
    )
    desk.restart().notifier.reconcile([kept, gone], 60)
    desk.at(70, resolved(kept)).until(200)
    last = desk.messages()[-1]
    assert (last.step, last.notice.id) == ("opened", gone.id)
