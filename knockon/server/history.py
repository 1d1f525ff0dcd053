"""Alerts by id. Those that are over go to disk; the open ones are in the scorer's snapshot."""

import json
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import get_args

import msgspec

from knockon.core.alerts import Alert, AlertKind, Incident
from knockon.core.wire import encode
from knockon.server.state import State

MAX_ALERTS_KEPT = 200_000  # of each kind

Sees = Callable[[str], bool]

_decode: Callable[[bytes], Alert] = msgspec.msgpack.Decoder(Alert).decode


def subject_hosts(alert: Alert) -> set[str]:
    """The hosts that an alert is about, and whose projects may see it."""
    if isinstance(alert, Incident):
        return {event.host for event in alert.events}
    about_a_site = getattr(alert, "reason", None) == "site"
    return set() if about_a_site or alert.expected.host is None else {alert.expected.host}


class History:
    def __init__(self, state: State, open_alerts: Iterable[Alert] = ()) -> None:
        self.open: dict[AlertKind, dict[str, Alert]] = {kind: {} for kind in get_args(AlertKind)}
        self._state = state
        self._unsaved: dict[str, Alert] = {}
        self.add(open_alerts)

    def add(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            alert_id = alert.id
            if alert.resolved_at is None:
                self.open[alert.kind][alert_id] = alert
            else:
                self.open[alert.kind].pop(alert_id, None)
                self._unsaved[alert_id] = alert

    async def save(self) -> None:
        alerts, self._unsaved = self._unsaved, {}
        try:
            if alerts:
                await self._state.transact(_insert, alerts)
        except sqlite3.OperationalError:
            if len(alerts) < MAX_ALERTS_KEPT:
                self._unsaved = alerts | self._unsaved
            raise

    async def find(self, kind: AlertKind, alert_id: str) -> Alert | None:
        in_memory = self.open[kind].get(alert_id) or self._unsaved.get(alert_id)
        return in_memory or await self._state.transact(_find, alert_id)

    async def latest(
        self, kind: AlertKind, sees: Sees | None, limit: int, offset: int
    ) -> tuple[list[Alert], int]:
        """Resolved alerts about the hosts that pass `sees`, newest first, and how many there are in all."""
        with suppress(sqlite3.OperationalError):  # A full disk can still be read.
            await self.save()
        return await self._state.transact(_latest, kind, sees, limit, offset)

    async def trim(self) -> None:
        await self.save()
        for kind in (*self.open, "merged"):
            await self._state.transact(_trim, kind)


def _insert(database: sqlite3.Connection, alerts: dict[str, Alert]) -> None:
    # A merged incident is kept only so that its link leads to the one that took its events.
    kinds = {
        key: "merged" if getattr(each, "merged_into", None) else each.kind for key, each in alerts.items()
    }
    database.executemany(
        "INSERT OR REPLACE INTO alerts VALUES (?, ?, ?, ?)",
        [(key, kinds[key], alert.time, encode(alert)) for key, alert in alerts.items()],
    )
    database.executemany(
        "INSERT OR REPLACE INTO alert_hosts VALUES (?, ?, ?, ?)",
        [
            (key, host, kinds[key], alert.time)
            for key, alert in alerts.items()
            for host in subject_hosts(alert)
        ],
    )


def _find(database: sqlite3.Connection, alert_id: str) -> Alert | None:
    row = database.execute("SELECT body FROM alerts WHERE id = ?", (alert_id,)).fetchone()
    return _decode(row[0]) if row else None


def _latest(
    database: sqlite3.Connection, kind: str, sees: Sees | None, limit: int, offset: int
) -> tuple[list[Alert], int]:
    chosen, values = "SELECT time, id FROM alerts WHERE kind = ?", [kind]
    if sees:
        hosts = database.execute("SELECT DISTINCT host FROM alert_hosts WHERE kind = ?", values)
        chosen = "SELECT DISTINCT time, id FROM alert_hosts"
        chosen += " WHERE kind = ? AND host IN (SELECT value FROM json_each(?))"
        values = [kind, json.dumps([host for (host,) in hosts if sees(host)])]
    (total,) = database.execute(f"SELECT count(*) FROM ({chosen})", values).fetchone()
    rows = database.execute(
        f"SELECT body FROM ({chosen} ORDER BY time DESC, id DESC LIMIT ? OFFSET ?) AS page"
        " JOIN alerts USING (id) ORDER BY page.time DESC, id DESC",
        (*values, limit, offset),
    )
    return [_decode(body) for (body,) in rows], total


def _trim(database: sqlite3.Connection, kind: str) -> None:
    database.execute(
        "DELETE FROM alerts WHERE rowid IN"
        " (SELECT rowid FROM alerts WHERE kind = ? ORDER BY time DESC LIMIT -1 OFFSET ?)",
        (kind, MAX_ALERTS_KEPT),
    )
