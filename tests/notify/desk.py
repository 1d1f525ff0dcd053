"""A notifier with no network and a clock that the test moves, and alerts to give it."""

import time
from unittest.mock import patch

import msgspec
from msgspec.structs import replace

from knockon.core.alerts import Absence, Incident, Prediction
from knockon.core.events import SEVERITIES, Event, Item
from knockon.database import open_sqlite
from knockon.notify import OUTBOX_SCHEMA, Notifier, Silence
from knockon.notify.notices import Message
from knockon.notify.tables import MESSAGES
from tests.notify.servers import ROUTING_KEY, SECRET, settings

START = 1798761600.0
PAGER = {"type": "pagerduty", "name": "pager", "url": "http://127.0.0.1:9", "routing_key": ROUTING_KEY}
HOOK = {"type": "webhook", "name": "hook", "url": "http://127.0.0.1:9", "secret": SECRET}
CHAT = {"type": "slack", "name": "chat", "url": "http://127.0.0.1:9"}


def event(name, severity="critical", at=START, **labels):
    return Event(at, *name.split(" ", 1), severity, lasting=True, labels=labels)


def incident(*events, severity="critical", at=START):
    """Of events or their names. The first is the cause."""
    events = [
        event(each, severity, at + index) if isinstance(each, str) else each
        for index, each in enumerate(events)
    ]
    worst = max((each.severity for each in events), key=SEVERITIES.index)
    return Incident(events[0], events, worst, at + 600, affected=tuple(each.host for each in events[1:]))


def grown(alert, name, severity=None, **labels):
    more = event(name, severity or alert.severity, alert.time + len(alert.events), **labels)
    larger = incident(*alert.events, more)
    return replace(alert, events=larger.events, severity=larger.severity, affected=larger.affected)


def resolved(alert, **fields):
    return replace(alert, resolved_at=1.0, **fields)


def warning(name="web3 http_5xx", severity="critical", at=START):
    host, kind = name.split()
    because = (Event(at, "db1", "io_wait"),)
    return Prediction(at, Item(host=host, event=kind), 0.82, at + 45, at + 600, because, "rule", severity)


def absence(host="db1"):
    return Absence(START, Item(host=host, event="heartbeat"), "host", f"{host} has gone silent")


class Desk:
    def __init__(self, *receivers, database=None, now=0, **table):
        self.settings = settings(*receivers or [PAGER], **table)
        self.database, self.now = database or open_sqlite(None, OUTBOX_SCHEMA), now
        self.restart()

    def until(self, second):
        while self.now < second:
            self.now = min(self.now + 5, second)
            self.notifier.release(self.now)
        return self

    def at(self, second, *alerts):
        self.until(second).notifier.submit(alerts, second)
        self.notifier.release(second)
        return self

    def restart(self, down_s=0):
        self.now += down_s
        with patch.object(time, "time", lambda: self.now):
            self.notifier = Notifier(self.settings, self.database)
        return self

    def silence(self, until=9000, **fields):
        return self.notifier.silencer.add(Silence(until=until, **fields), self.now)

    def told(self, receiver=None):
        return [
            (each.created, each.title)
            for each in reversed(self.notifier.outbox.deliveries(99_999, 0, receiver))
        ]

    def steps(self, receiver=None):
        return [(second, title[1 : title.index("]")]) for second, title in self.told(receiver)]

    def hearers(self):
        return sorted(each.receiver for each in self.notifier.outbox.deliveries() if each.step == "opened")

    def messages(self, receiver=None):
        rows = self.database.execute(MESSAGES.select().order_by(MESSAGES.c.number))
        return [
            msgspec.json.decode(row.body, type=Message) for row in rows if receiver in (None, row.receiver)
        ]
