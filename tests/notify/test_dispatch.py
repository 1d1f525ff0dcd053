"""Who hears of what."""

from datetime import datetime

import pytest
from msgspec.structs import replace

from knockon.core.alerts import Suspect
from knockon.core.errors import InputError
from tests.notify.desk import HOOK, PAGER, Desk, absence, event, incident, resolved
from tests.notify.servers import settings

DB, PAY = event("pg-1 Down", team="db", env="prod"), event("pay-1 Errors", team="pay", env="prod")


def teams(*more, **options):
    routes = [{"receivers": [team], "matchers": [f"team={team}"], **options} for team in ("db", "pay")]
    names = ["db", "pay", *(route["receivers"][0] for route in more)]
    return Desk(*(PAGER | {"name": name} for name in names), routes=[*routes, *more])


def test_an_incident_that_spans_teams_tells_each_once_with_their_part_first():
    desk = teams().at(0, incident(DB, PAY, replace(PAY, host="pay-2"))).until(1000)
    [to_db], [to_pay] = desk.messages("db"), desk.messages("pay")
    assert (to_db.notice.title, to_db.notice.lines[0]) == (
        "pg-1 Down, affecting pay-1 and pay-2",
        "Suspect: pg-1.",
    )
    assert to_pay.notice.title == "pay-1 Errors and 1 more; suspect: pg-1 Down (team db)"
    assert to_pay.notice.lines[:2] == [
        "Your part: pay-1 Errors and pay-2 Errors.",
        "Suspect: pg-1, which belongs to team db.",
    ]
    assert to_pay.notice.labels == {"env": "prod", "team": "pay"}


def test_a_team_whose_part_is_mild_is_not_paged_for_anothers():
    desk = teams(min_severity="warning").at(0, incident(DB, replace(PAY, severity="warning"))).until(60)
    assert (desk.steps("db"), desk.steps("pay")) == ([(30, "Critical")], [(30, "Warning")])


@pytest.mark.parametrize(
    ("cause", "hearers"),
    [
        (DB, ["db", "log"]),
        (replace(DB, severity="warning"), ["db", "log"]),
        (event("switch Down", env="prod"), ["log", "pay"]),
        (event("cdn Down", team="nobodys", env="prod"), ["log", "pay"]),
    ],
)
def test_an_owner_only_route_leaves_an_incident_to_the_suspects_owner_if_there_is_one(cause, hearers):
    desk = teams({"receivers": ["log"], "matchers": ["env=prod"]}, owner_only=True)
    assert desk.at(0, incident(cause, PAY)).until(60).hearers() == hearers


def test_an_owner_only_route_is_told_when_the_owner_is_silenced_or_the_cause_is_unclear():
    desk = teams(owner_only=True)
    desk.silence(matchers=("team=db",))
    assert desk.at(0, incident(DB, PAY)).until(60).hearers() == ["pay"]
    unclear = replace(incident(DB, PAY), suspects=(Suspect("pg-1", {}, 0.1, ()),))
    assert teams(owner_only=True).at(0, unclear).until(60).hearers() == ["db", "pay"]


def test_when_the_suspect_changes_its_new_owner_is_paged_and_the_old_one_is_told():
    alert = incident(DB, PAY)
    desk = teams(owner_only=True).at(0, alert).at(100, replace(alert, cause=PAY)).until(200)
    assert desk.steps("pay") == [(130, "Critical")]
    assert desk.told("db")[1] == (130, "[New suspect] pg-1 Down; suspect: pay-1 Errors (team pay)")


def test_a_critical_alert_that_no_route_takes_is_a_problem_until_a_route_does():
    desk = teams().at(0, incident(DB, event("cdn Down")), incident(event("x y", "warning")))
    assert desk.notifier.problems() == ["no route takes the critical alert cdn Down, so nobody is told"]
    desk.notifier.reload(settings(HOOK))
    assert (desk.until(60).notifier.problems(), desk.hearers()) == ([], ["hook"])


def test_a_brief_unrouted_alert_is_still_shown_and_a_discarded_one_is_not():
    nobody = {"type": "discard", "name": "nobody"}
    desk = Desk(nobody, routes=[{"receivers": ["nobody"], "matchers": ["team=db"]}]).at(0, incident(DB))
    assert (desk.until(60).notifier.problems(), desk.told()) == ([], [])
    assert "db1 heartbeat" in desk.at(70, resolved(absence())).notifier.problems()[0]


@pytest.mark.parametrize("severity", ["info", "change"])
def test_info_and_changes_never_notify(severity):
    desk = Desk(routes=[{"receivers": ["pager"], "min_severity": severity, "owner_only": True}])
    assert desk.at(0, incident("a deploy", severity=severity)).until(60).told() == []


def test_what_a_time_interval_mutes_is_told_when_it_ends():
    monday = datetime.fromisoformat("2027-01-04T00:00+01:00").timestamp()
    weekend = {"name": "weekend", "weekdays": ["saturday", "sunday"], "location": "Europe/Berlin"}
    routes = [
        {"receivers": ["pager"], "mute_time_intervals": ["weekend"]},
        {"receivers": ["hook"], "active_time_intervals": ["weekend"]},
    ]
    desk = Desk(PAGER, HOOK, routes=routes, time_intervals=[weekend], now=monday - 100)
    desk.at(monday - 100, incident("a x")).at(monday, incident("b y")).until(monday + 60)
    assert desk.told("hook") == [(monday - 70, "[Critical] a x")]
    assert desk.steps("pager") == [(monday + 30, "Critical")] * 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"routes": [{"matchers": ["a=b"]}]}, "needs `receivers`"),
        ({"routes": [{"receivers": ["pager"], "routes": [{"matchers": ["pay"]}]}]}, "not a matcher"),
        ({"routes": [{"receivers": ["pager"], "escalate_to": ["pagr"]}]}, "did you mean 'pager'"),
        ({"routes": [{"receivers": ["pager"], "mute_time_intervals": ["x"]}]}, "no time interval"),
        ({"time_intervals": [{"name": "x", "times": ["22:00-06:00"]}]}, "split at 24:00"),
        ({"time_intervals": [{"name": "x", "weekdays": ["mondy"]}]}, "did you mean 'monday'"),
    ],
)
def test_wrong_routes_name_the_cause(table, message):
    with pytest.raises(InputError, match=message):
        settings(PAGER, **table)


def escalating(**options):
    routes = [{"receivers": [team], "matchers": [f"team={team}"], **options} for team in ("db", "pay")]
    names = ("db", "pay", "boss")
    return Desk(*(PAGER | {"name": name} for name in names), routes=routes, repeat_every="10m")


def test_a_team_that_joins_an_acknowledged_incident_is_reminded_until_somebody_else_acknowledges():
    alert = replace(incident(DB, PAY), acknowledged_by="dba")
    desk = escalating(escalate_to=["boss"]).at(0, incident(DB))
    desk.at(60, replace(incident(DB), acknowledged_by="dba")).at(100, alert).until(500).restart()
    desk.at(500, alert).at(1100, replace(alert, acknowledged_by="payer")).until(3000)
    assert desk.steps("pay") == [(130, "Critical"), (730, "Still open"), (1100, "Acknowledged")]
    assert desk.steps("boss") == [(1030, "Critical"), (1100, "Acknowledged")]
    assert [step for _, step in desk.steps("db")] == ["Critical", "Acknowledged", "Updated"]


def test_a_merge_into_another_teams_acknowledged_incident_does_not_acknowledge_a_page():
    theirs, ours = replace(incident(DB), acknowledged_by="dba"), incident(PAY)
    desk = escalating().at(0, incident(DB), ours).at(60, theirs)
    desk.at(100, resolved(ours, merged_into=theirs.id), replace(theirs, events=[DB, PAY])).until(700)
    assert [step for _, step in desk.steps("pay")] == ["Critical", "New suspect", "Still open"]


def test_a_page_whose_acknowledgement_a_merge_undoes_is_sent_again_before_it_escalates():
    theirs, ours = incident(DB), incident(PAY)
    desk = escalating(escalate_to=["boss"], escalate_after="5m").at(0, ours)
    desk.at(60, replace(ours, acknowledged_by="payer")).at(900, theirs)
    desk.at(1000, resolved(ours, merged_into=theirs.id), replace(theirs, events=[DB, PAY]))
    again = desk.messages("pay")[-1]
    assert (again.step, again.worse, desk.steps("boss")) == ("repeated", True, [])


def test_whoever_it_escalates_to_is_paged_again_for_a_team_that_joined_after_the_acknowledgement():
    desk = escalating(escalate_to=["boss"], escalate_after="1m").at(0, incident(DB))
    desk.at(100, replace(incident(DB), acknowledged_by="dba"))
    desk.at(200, replace(incident(DB, PAY), acknowledged_by="dba")).until(300)
    assert desk.steps("boss")[-1] == (290, "Still open") and desk.messages("boss")[-1].worse


@pytest.mark.parametrize("severity", ["warning", "critical"])
def test_an_owner_is_reminded_and_escalated_from_while_what_was_left_to_it_fires(severity):
    cause = replace(DB, severity=severity)
    desk = escalating(owner_only=True, escalate_to=["boss"]).at(0, incident(cause, PAY))
    desk.at(100, incident(replace(cause, end=100), PAY)).until(1000)
    assert (desk.steps("db")[-1], desk.steps("boss")) == ((630, "Still open"), [(930, "Critical")])


def test_but_not_once_that_has_ended():
    cause = replace(DB, severity="warning")
    desk = escalating(owner_only=True, escalate_to=["boss"], escalate_after="5m").at(0, incident(cause, PAY))
    assert desk.at(100, incident(cause, replace(PAY, end=100))).until(600).hearers() == ["db"]


def test_an_owner_is_not_paged_for_what_is_discarded():
    routes = [{"receivers": ["pager"], "matchers": ["team=db"], "owner_only": True}]
    routes.append({"receivers": ["nobody"], "matchers": ["team=pay"]})
    desk = Desk(PAGER, {"type": "discard", "name": "nobody"}, routes=routes)
    assert desk.at(0, incident(replace(DB, severity="warning"), PAY)).until(60).told() == []


def test_a_suspect_that_keeps_changing_owners_does_not_put_off_the_page():
    desk = teams(owner_only=True)
    for turn in range(3):
        desk.at(20 * turn, replace(incident(DB, PAY), cause=(DB, PAY)[turn % 2]))
    assert desk.steps("db") == [(40, "Critical")]


def test_alertmanager_gets_a_critical_alert_for_the_owner_of_a_mild_suspect():
    receiver = {"type": "alertmanager", "name": "am", "url": PAGER["url"]}
    routes = [
        {"receivers": ["am"], "matchers": [f"team={team}"], "owner_only": True} for team in ("db", "pay")
    ]
    desk = Desk(receiver, routes=routes).at(0, incident(replace(DB, severity="warning"), PAY)).until(60)
    first = desk.messages()[0].notice.parts[0]
    assert (first.severity, first.subject.labels["team"], first.held) == ("critical", "db", False)


def test_a_new_suspects_owner_is_paged_although_the_old_one_had_acknowledged():
    alert = replace(incident(DB, PAY), acknowledged_by="dba")
    desk = teams(owner_only=True).at(0, incident(DB, PAY)).at(60, alert).until(300)
    assert desk.steps("pay") == []
    assert desk.at(300, replace(alert, cause=PAY)).until(400).steps("pay") == [(330, "Critical")]


@pytest.mark.parametrize("hold", ["mute", "silence"])
def test_an_alert_that_ended_while_it_was_held_back_never_pages_though_its_incident_lingers(hold):
    lingering = event("pg-1 Slow", "warning")
    muted = {"mute_time_intervals": ["night"]} if hold == "mute" else {}
    desk = Desk(
        routes=[{"receivers": ["pager"], **muted}],
        time_intervals=[{"name": "night", "times": ["00:00-00:10"]}],
    )
    desk.notifier.reconcile([], 0)
    if hold == "silence":
        desk.silence(600, hosts=("pg-1",))
    over = incident(replace(DB, end=100), lingering)
    desk.at(0, incident(DB, lingering)).at(100, over).until(700)
    desk.notifier.silencer.trim(now=1e6)  # Expired silences are forgotten after some days.
    assert desk.at(700, over).until(800).told() == []
    assert desk.at(800, incident(*over.events, PAY)).until(900).steps() == [(830, "Critical")]
