"""Random alerts and corrections through the real scorer and notifier: no page is missed, false or stuck."""

import math
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from knockon.core.alerts import STEADY_S
from knockon.core.events import Event
from knockon.scoring import LiveScorer
from tests.notify.desk import PAGER, Desk

TEAMS = ("db", "pay")
STEP_S, ALERTS_UNTIL_S, END_S = 10, 3000, 7000
WAIT_S = 30 + 2 * STEP_S  # `group_wait`, and the steps in which time passes here
JUST_ENDED_S = 60 + WAIT_S


def random_alerts(chance):
    """Each with its end. A series fires again only once it has ended."""
    alerts, free_at = [], Counter()
    for time in sorted(chance.randrange(STEP_S, ALERTS_UNTIL_S, STEP_S) for _ in range(14)):
        team, severity = chance.choice(TEAMS), chance.choice(("critical", "warning"))
        host, kind = f"{team}-{chance.randrange(2)}", f"{severity}-{chance.randrange(2)}"
        if time > free_at[host, kind]:
            end = free_at[host, kind] = time + chance.choice((10, 100, 300, 900, 3000))
            alerts.append(Event(time, host, kind, severity, end, labels={"team": team}))
    return alerts


class Night:
    def __init__(self, seed, **options):
        self.chance, self.scorer = random.Random(seed), LiveScorer()
        self.alerts, self.silenced = random_alerts(self.chance), []
        routes = [{"receivers": [team], "matchers": [f"team={team}"], **options} for team in TEAMS]
        self.desk = Desk(*(PAGER | {"name": team, "rate_cap": 100} for team in TEAMS), routes=routes)
        self.desk.notifier.reconcile([], 0)
        self.incidents = {}  # by time: each open one's events, who acknowledged it, and whom it has told what
        self.actions = []
        for now in range(STEP_S, END_S, STEP_S):
            events = [replace(each, end=None, lasting=True) for each in self.alerts if each.time == now]
            events += [each for each in self.alerts if each.end == now]
            self.desk.until(now)
            self.desk.at(now, *self.scorer.score(events, now).alerts(), *self.scorer.tick(now).alerts())
            self.incidents[now] = [
                ({each.key for each in incident.events}, incident.acknowledged_by, self.told_of(incident))
                for incident in self.scorer.open_alerts()
            ]
            if self.chance.random() < 0.03:
                self.act(now)

    def told_of(self, incident):
        return {team: self.desk.notifier.thread_history(team, incident.id).told for team in TEAMS}

    def act(self, now):
        chance, scorer, desk = self.chance, self.scorer, self.desk
        incidents = scorer.open_alerts()
        chance.shuffle(incidents)
        action = chance.choice(("merge", "merge", "split", "acknowledge", "silence", "restart"))
        if action == "merge" and len(incidents) > 1:
            desk.at(now, *scorer.merge(*incidents[:2], now).alerts())
        elif action == "split" and incidents and len(events := incidents[0].events) > 1:
            leaving = chance.sample(events, chance.randrange(1, len(events)))
            desk.at(now, *scorer.split(incidents[0], {each.key for each in leaving}, now).alerts())
        elif action == "acknowledge" and incidents:
            desk.notifier.expect_acknowledgement(incidents[0].id)
            desk.at(now, *scorer.acknowledge(incidents[0], "ops").alerts())
        elif action == "silence":
            team, until = chance.choice(TEAMS), now + chance.choice((100, 600))
            desk.silence(until, matchers=(f"team={team}", *chance.choice(([], ["severity=critical"]))))
            self.silenced.append((team, now, until))
        elif action == "restart":
            desk.restart().at(now, *incidents).notifier.reconcile(incidents, now)
        else:
            return
        self.actions.append((now, action))

    def pages(self, team):
        """When each critical page of the team began and ended."""
        spans, since = [], {}
        for message in self.desk.messages(team):
            key = message.opened_for or message.notice.id
            if message.step != "resolved" and message.notice.severity == "critical":
                since.setdefault(key, message.created)
            elif key in since:
                spans.append((since.pop(key), message.created))
        return spans + [(start, math.inf) for start in since.values()]

    def critical(self, teams, since, until):
        """The critical alerts of these teams that fired at some time in that period."""
        own = (each for each in self.alerts if each.severity == "critical" and each.labels["team"] in teams)
        return [each for each in own if each.time <= until and each.end >= since]

    def is_excused(self, alert, now):
        """It was silenced or acknowledged before it could page."""
        team, since = alert.labels["team"], max(alert.time, now - 2 * WAIT_S)
        if any(name == team and start <= now and until >= since for name, start, until in self.silenced):
            return True
        return any(by for by, _ in self.holders(alert, since, now))

    def holders(self, alert, since, until):
        """Of the alert's incident at each step of that period: who acknowledged it, and who was told what."""
        steps = (self.incidents[time] for time in range(int(since), until + 1, STEP_S))
        return [(by, told) for step in steps for keys, by, told in step if alert.key in keys]


def faults(night, min_severity, owner_only):
    pages = {team: night.pages(team) for team in TEAMS}
    for team in TEAMS:
        concerned = TEAMS if owner_only else (team,)
        for start, end in pages[team]:
            if not night.critical(concerned, start - JUST_ENDED_S, start):
                yield f"{team} was paged at {start} for what had ended"
            if not night.critical(concerned, min(end, END_S) - STEADY_S - WAIT_S, end):
                yield f"{team}'s page of {start} stayed open until {end}"
        for alert in night.alerts:
            if alert.labels["team"] != team or min_severity not in (alert.severity, "warning"):
                continue
            first = int(alert.time) + WAIT_S
            for now in range(first, max(int(alert.end), first + 1), STEP_S):
                holders = night.holders(alert, max(alert.time, now - 2 * WAIT_S), now)
                heard = {told[name] for _, told in holders for name in concerned}
                if heard.isdisjoint((alert.severity, "critical")) and not night.is_excused(alert, now):
                    yield f"nobody had been told of {alert.host} {alert.event} at {now}"
                    break


@pytest.mark.parametrize("owner_only", [False, True])
@pytest.mark.parametrize("min_severity", ["critical", "warning"])
def test_no_page_is_missed_false_or_stuck(min_severity, owner_only):
    for seed in range(12):
        night = Night(seed, min_severity=min_severity, owner_only=owner_only)
        assert list(faults(night, min_severity, owner_only)) == [], (seed, night.actions)
