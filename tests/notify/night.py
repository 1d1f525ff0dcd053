"""A seeded night: random alerts, settings and mishaps go through the real scorer, notifier and receivers."""

import random
import time
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple
from unittest.mock import patch

from msgspec.structs import replace

from knockon.core.events import Event, Item
from knockon.core.rules import Rule
from knockon.notify.receivers.http import HttpReceiver
from knockon.scoring import LiveScorer
from tests.notify.desk import CHAT, HOOK, PAGER, Desk
from tests.notify.far_side import FarSide
from tests.notify.servers import settings

TEAMS = ("db", "pay")
STEP_S, ALERTS_UNTIL_S, END_S = 10, 2400, 6600
ESCALATE_S, REPEAT_S = 300, 900
RECEIVERS = {
    "pagerduty": PAGER,
    "webhook": HOOK,
    "slack": CHAT | {"token": "xoxb-local", "channel": "ops"},
    "alertmanager": {"type": "alertmanager", "url": PAGER["url"]},
}
RULE = Rule(antecedent=(Item(event="warning-0"),), consequent=Item(event="critical-0"), confidence=0.8)
ACTIONS = (
    *("merge", "merge", "split", "acknowledge", "resolve", "silence"),
    *("mute", "restart", "crash", "outage"),
)


@dataclass(eq=False)
class Alert:
    start: Event
    end: float  # of one that has none, ten minutes after it fired
    late_s: float  # how long its start and its end are on their way

    def __post_init__(self):
        self.key, self.team = self.start.key, self.start.labels["team"]
        self.critical = self.start.severity == "critical"

    def __repr__(self):
        return f"{self.start.host} {self.start.event} ({self.start.time} to {self.end}, +{self.late_s})"


class Moment(NamedTuple):
    """How things stand at the end of a step."""

    incidents: dict  # by alert, the id of the open incident that holds it
    suspects: dict  # by incident, the team of its cause
    held: set  # the alerts that are silenced or muted
    pages: list  # copies of those that are open on the far side
    rung: list  # those that became critical
    reachable: bool


def random_alerts(chance):
    """A series fires again only once it has ended."""
    alerts, free_at = [], Counter()
    endless, late = chance.choice((0, 0.3)), chance.choice((0, 0.3))
    for at in sorted(chance.randrange(STEP_S, ALERTS_UNTIL_S, STEP_S) for _ in range(12)):
        team, severity = chance.choice(TEAMS), chance.choice(("critical", "warning"))
        host, kind = f"{team}-{chance.randrange(2)}", f"{severity}-{chance.randrange(2)}"
        lasting = chance.random() >= endless
        end = at + (chance.choice((10, 100, 300, 900, 2400)) if lasting else 600)
        late_s = chance.choice((40, 200, 700)) if chance.random() < late else 0
        if at > free_at[host, kind]:
            free_at[host, kind] = end + late_s
            start = Event(at, host, kind, severity, lasting=lasting, labels={"team": team})
            alerts.append(Alert(start, end, late_s))
    return alerts


class Night:
    def __init__(self, seed, kind):
        self.chance = chance = random.Random(f"{seed} {kind}")
        self.kind, self.alerts = kind, random_alerts(chance)
        self.is_shared = kind == "alertmanager"  # One receiver serves both teams.
        self.route = {
            "min_severity": chance.choice(("critical", "warning")),
            "owner_only": chance.random() < 0.5,
            "group_wait": chance.choice((0, 30, 30, 240)),
            "escalate_to": chance.choice(([], ["boss"])),
            "alerts": chance.choice((["incident"], ["incident", "warning"])),
        }
        self.rate_cap = 100 if self.is_shared else chance.choice((1, 100, 100))
        self.rules = chance.choice(([], [], [RULE]))
        self.mutes, self.silences, self.actions, self.moments = [], [], [], {}
        self.acknowledgements = []  # when, and the alerts that the incident held
        self.merged_into, self.unsaved = {}, []
        self.far_side, self.outage_until = FarSide(), 0

    async def play(self):
        self.desk = Desk(PAGER)
        self.desk.settings = self._settings()
        self._start(None)
        with (
            patch.object(time, "time", lambda: self.desk.now),
            patch.object(HttpReceiver, "post", lambda *args, **more: self.far_side.post(*args, **more)),
        ):
            for now in range(STEP_S, END_S, STEP_S):
                await self._step(now)
        return self

    async def _step(self, now):
        self.desk.now = now
        events = [each.start for each in self.alerts if each.start.time + each.late_s == now]
        ending = (each for each in self.alerts if each.start.lasting and each.end + each.late_s == now)
        events += [replace(each.start, end=each.end, lasting=False) for each in ending]
        if now % 60 == 0:  # The sender says again what was resolved by hand.
            ended = {each.key for each in events}
            events += [each.event for key, each in self.scorer.backlog.dismissed.items() if key not in ended]
        acts = self.chance.random() < (0.05 if now < ALERTS_UNTIL_S + 1000 else 0)
        action = self.chance.choice(ACTIONS) if acts else None
        if events and action in ("resolve", "split"):  # An alert is seen in its incident for a step.
            action = None
        checkpoint = self.scorer.snapshot() if action == "crash" else None
        self._score(events, now)
        if checkpoint:
            self._start(checkpoint, events)
        self._confirm()
        if action and (checkpoint or self._act(action, now)):
            self.actions.append((now, action))
        self._confirm()
        self.desk.notifier.release(now)
        if reachable := now >= self.outage_until:
            await self._deliver(now)
        self._observe(now, reachable)

    def _settings(self):
        names = ["all"] if self.is_shared else TEAMS
        receivers = [RECEIVERS[self.kind] | {"name": name, "rate_cap": self.rate_cap} for name in names]
        options = self.route | {"escalate_after": ESCALATE_S, "repeat_every": REPEAT_S}
        routes = [
            {
                "receivers": ["all" if self.is_shared else team],
                "matchers": [f"team={team}"],
                "mute_time_intervals": [name for name, _, _ in self.mutes if name == team],
                **options,
            }
            for team in TEAMS
        ]
        intervals = [
            {"name": team, "times": ["-".join(f"{at // 3600}:{at // 60 % 60:02}" for at in span)]}
            for team, *span in self.mutes
        ]
        boss = [PAGER | {"name": "boss", "rate_cap": 100}] * len(self.route["escalate_to"])
        return settings(
            *receivers, *boss, routes=routes, time_intervals=intervals, dashboard_url=PAGER["url"]
        )

    def _start(self, checkpoint, journal=()):
        """As the server does."""
        self.scorer, notifier, now = LiveScorer(), self.desk.restart().notifier, self.desk.now
        if checkpoint:
            self.scorer.restore(checkpoint)
        self.scorer.set_rules(None, self.rules)
        self.scorer.is_silenced = notifier.is_silenced
        notifier.submit(self.scorer.open_alerts(), now)
        self._score(journal, now)
        notifier.reconcile(self.scorer.open_alerts(), now)

    def _score(self, events, now):
        if events:
            self._publish(self.scorer.score(events, now))
        self._publish(self.scorer.tick(now))

    def _publish(self, update):
        if alerts := update.alerts():
            self.merged_into |= {each.id: getattr(each, "merged_into", None) for each in alerts}
            new = [each.id for each in update.raised if each.kind == "incident"]
            self.desk.notifier.submit(alerts, self.desk.now, provisional=new)
            self.unsaved += new

    def _confirm(self):
        """A checkpoint now holds the new incidents."""
        if self.unsaved:
            self.desk.notifier.confirm(self.unsaved, self.desk.now)
            self.unsaved = []

    def _incidents(self):
        return [each for each in self.scorer.open_alerts() if each.kind == "incident"]

    def _act(self, action, now):
        chance, scorer, desk, incidents = self.chance, self.scorer, self.desk, self._incidents()
        chance.shuffle(incidents)
        team, for_s = chance.choice(TEAMS), chance.choice((120, 600))
        if action == "merge" and len(incidents) > 1:
            self._publish(scorer.merge(*incidents[:2], now))
        elif action == "split" and incidents and len(events := incidents[0].events) > 1:
            leaving = chance.sample(events, chance.randrange(1, len(events)))
            self._publish(scorer.split(incidents[0], {each.key for each in leaving}, now))
        elif action == "acknowledge" and incidents:
            desk.notifier.expect_acknowledgement(incidents[0].id)
            self._publish(scorer.acknowledge(incidents[0], "ops"))
            keys = {each.key for each in incidents[0].events}
            self.acknowledgements.append((now, incidents[0].id, [a for a in self.alerts if a.key in keys]))
        elif action == "resolve" and incidents:
            self._publish(scorer.resolve(incidents[0], now, "ops"))
        elif action == "silence":
            only = chance.choice(([], ["severity=critical"], [f"host={team}-0"]))
            desk.silence(now + for_s, matchers=(f"team={team}", *only))
            self.silences.append(({f"team={team}", *only}, now, now + for_s))
        elif action == "mute" and not self.is_shared:  # Alertmanager has time intervals of its own.
            self.mutes.append((team, now // 60 * 60 + 60, now // 60 * 60 + 60 + for_s))
            desk.settings = self._settings()
            desk.notifier.reload(desk.settings)
        elif action == "restart":
            self._start(scorer.snapshot())
        elif action == "outage":
            self.outage_until = now + for_s
        else:
            return False
        return True

    async def _deliver(self, now):
        notifier = self.desk.notifier
        for name, sender in notifier._senders.items():
            while sender.status.waiting:
                waiting = notifier.outbox.next_message(name)
                assert waiting, f"a message to {name} was lost at {now}"
                self.far_side.message = waiting.message
                await sender._deliver(None, waiting)
                assert not sender.status.last_error
            self.far_side.message = None
            if sender.threads.receiver.refresh_every_s and now % 60 == 0:
                await sender._refresh(None)

    def _observe(self, now, reachable):
        incidents = self._incidents()
        ids = {event.key: each.id for each in incidents for event in each.events}
        self.moments[now] = Moment(
            {alert: ids[alert.key] for alert in self.alerts if alert.key in ids},
            {each.id: each.unsure or each.cause.labels["team"] for each in incidents},
            {alert for alert in self.alerts if self.is_held(alert, now)},
            [self._copy(page) for page in self.far_side.open_pages()],
            [self._copy(page) for page in self.far_side.rung],
            reachable,
        )
        self.far_side.rung = []

    def is_held(self, alert, now):
        start = alert.start
        return any(team == alert.team and since <= now < until for team, since, until in self.mutes) or any(
            since <= now < until
            and matchers <= {f"team={alert.team}", f"severity={start.severity}", f"host={start.host}"}
            for matchers, since, until in self.silences
        )

    def survivor_of(self, incident_id):
        while self.merged_into.get(incident_id):
            incident_id = self.merged_into[incident_id]
        return incident_id

    def _copy(self, page):
        return type(page)(**vars(page) | {"alerts": set(map(self.survivor_of, page.alerts))})
