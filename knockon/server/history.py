"""Alerts by id. Those that are over go to disk; the open ones are in the scorer's snapshot."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import get_args

import msgspec
from sqlalchemy import func, select

from knockon.core.alerts import Alert, AlertKind, Incident
from knockon.core.wire import encode
from knockon.database import Database, DatabaseError
from knockon.server.state import ALERT_HOSTS, ALERTS, State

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
        except DatabaseError:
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
        with suppress(DatabaseError):  # A full disk can still be read.
            await self.save()
        return await self._state.transact(_latest, kind, sees, limit, offset)

    async def trim(self) -> None:
        await self.save()
        for kind in (*self.open, "merged"):
            await self._state.transact(_trim, kind)


def _insert(database: Database, alerts: dict[str, Alert]) -> None:
    # A merged incident is kept only so that its link leads to the one that took its events.
    kinds = {
        key: "merged" if getattr(each, "merged_into", None) else each.kind for key, each in alerts.items()
    }
    rows = {key: {"id": key, "kind": kinds[key], "time": alert.time} for key, alert in alerts.items()}
    database.upsert(ALERTS, [rows[key] | {"body": encode(alert)} for key, alert in alerts.items()])
    database.upsert(
        ALERT_HOSTS,
        [rows[key] | {"host": host} for key, alert in alerts.items() for host in subject_hosts(alert)],
    )


def _find(database: Database, alert_id: str) -> Alert | None:
    body = database.execute(select(ALERTS.c.body).filter_by(id=alert_id)).scalar()
    return _decode(body) if body else None


def _latest(
    database: Database, kind: str, sees: Sees | None, limit: int, offset: int
) -> tuple[list[Alert], int]:
    table = ALERT_HOSTS if sees else ALERTS
    chosen = select(table.c.time, table.c.id).filter_by(kind=kind)
    if sees:
        hosts = database.execute(select(table.c.host).distinct().filter_by(kind=kind)).scalars()
        chosen = chosen.distinct().where(database.among(table.c.host, list(filter(sees, hosts))))
    total = database.execute(select(func.count()).select_from(chosen.subquery())).scalar_one()
    page = chosen.order_by(table.c.time.desc(), table.c.id.desc()).limit(limit).offset(offset).subquery()
    bodies = select(ALERTS.c.body).join(page, page.c.id == ALERTS.c.id)
    rows = database.execute(bodies.order_by(page.c.time.desc(), page.c.id.desc()))
    return [_decode(body) for (body,) in rows], total


def _trim(database: Database, kind: str) -> None:
    old = select(ALERTS.c.id).filter_by(kind=kind).order_by(ALERTS.c.time.desc()).offset(MAX_ALERTS_KEPT)
    database.execute(ALERTS.delete().where(ALERTS.c.id.in_(old)))
