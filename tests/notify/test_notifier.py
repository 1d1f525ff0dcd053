"""Random histories of incidents, silences, merges and restarts."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from tests.notify.desk import HOOK, PAGER, Desk, event, incident, resolved

TEAMS = ("db", "pay")
ACTIONS = ("open", "open", "grow", "end", "end", "merge", "resolve", "silence", "restart", "check")


def with_events(alert, events):
    return replace(alert, events=events, severity=incident(*events).severity)


def paged(desk, team):
    """The incidents of which the team has an unresolved critical page, by itself or in a summary."""
    latest = {}
    for message in desk.messages(team):
        latest[message.opened_for or message.notice.id] = message
    threads = desk.notifier._senders[team].threads.open.values()
    keys = {
        key
        for key, message in latest.items()
        if message.step != "resolved" and message.notice.severity == "critical"
    }
    return {
        each.notice.id for each in threads if (each.folded_into or each.opened_for or each.notice.id) in keys
    }


@pytest.mark.parametrize("seed", range(3))
def test_each_unsilenced_critical_alert_pages_its_team_and_each_page_is_resolved(seed):
    rng, open_alerts = random.Random(seed), {}
    routes = [
        {"receivers": [team, "hook"], "matchers": [f"team={team}"], "min_severity": "warning"}
        for team in TEAMS
    ]
    desk = Desk(
        *(PAGER | {"name": team, "rate_cap": 3} for team in TEAMS), HOOK, routes=routes, repeat_every=400
    )

    desk.notifier.reconcile([], 0)

    def publish(*alerts):
        desk.at(desk.now, *alerts)
        for alert in alerts:
            open_alerts[alert.id] = alert
            if alert.resolved_at:
                del open_alerts[alert.id]

    for step in range(80):
        new = event(f"h{step} x", rng.choice(["warning", "critical"]), desk.now, team=rng.choice(TEAMS))
        chosen = rng.sample(list(open_alerts.values()), min(2, len(open_alerts)))
        match rng.choice(ACTIONS), chosen:
            case "grow", [alert, *_]:
                publish(with_events(alert, [*alert.events, new]))
            case "end", [alert, *_]:
                publish(
                    with_events(alert, [replace(each, end=each.end or desk.now) for each in alert.events])
                )
            case "merge", [kept, gone]:
                publish(resolved(gone, merged_into=kept.id), with_events(kept, kept.events + gone.events))
            case "resolve", [alert, *_]:
                publish(resolved(alert))
            case "silence", _:
                desk.silence(desk.now + rng.randrange(10, 300), matchers=(f"team={rng.choice(TEAMS)}",))
            case "restart", _:
                desk.restart().notifier.reconcile(list(open_alerts.values()), desk.now)
            case "check", _:
                since = desk.now
                desk.until(since + 100)
                for alert in open_alerts.values():
                    for each in alert.events:
                        firing = each.severity == "critical" and each.end is None
                        if firing and not desk.notifier.silencer.silenced_by(each, since):
                            assert alert.id in paged(desk, each.labels["team"])
            case _:
                publish(incident(new))
        desk.until(desk.now + rng.choice([0, 5, 40, 400]))
    publish(*map(resolved, list(open_alerts.values())))
    for receiver in (*TEAMS, "hook"):
        messages = desk.until(desk.now + 100).messages(receiver)
        opened, ended = (
            Counter(each.opened_for or each.notice.id for each in messages if each.step == step)
            for step in ("opened", "resolved")
        )
        assert opened == ended
        assert len(opened) > 0.7 * opened.total()  # Only what recovered and came back opens twice.
