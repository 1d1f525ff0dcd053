"""Alerts by id. Those that are over go to the database; the open ones are in the scorer's snapshot."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

import msgspec
from sqlalchemy import ColumnElement, Select, Table, and_, false, func, or_, select, true

from knockon.core.alerts import Alert, AlertKind, Incident, Prediction
from knockon.core.events import Event, Item
from knockon.core.matchers import Matcher, Matchers, parse_matchers
from knockon.core.wire import encode
from knockon.database import Database, DatabaseError
from knockon.server.alert_filter import (
    AlertFilter,
    Subject,
    is_about_a_site,
    own_words,
    searchable,
    subjects_of,
    words_of,
)
from knockon.server.state import ALERT_SERIES, ALERTS, State

MAX_ALERTS_KEPT = 200_000  # of each kind
MAX_EVENTS_KEPT = 1_000_000  # in the incidents that are kept
_MOST_WORDS = 10
_READ_AT_ONCE = 2000  # alerts, so that a long read does not hold up a checkpoint

Order = Literal["began", "resolved"]
Row = dict[str, Any]
Conditions = list[ColumnElement[bool]]

_decode: Callable[[bytes], Alert] = msgspec.msgpack.Decoder(Alert).decode


class ResponseTime(NamedTuple):
    """Seconds from an alert's first firing. Each is None until it has happened."""

    to_acknowledge_s: float | None
    to_resolve_s: float | None


def response_time(alert: Alert) -> ResponseTime:
    fired = min(each.time for each in alert.events) if isinstance(alert, Incident) else alert.time
    acknowledged = None if isinstance(alert, Prediction) else alert.acknowledged_at
    return ResponseTime(*(at and max(at - fired, 0) for at in (acknowledged, alert.resolved_at)))


class AlertHistory:
    def __init__(self, state: State, open_alerts: Iterable[Alert] = ()) -> None:
        self.open: dict[AlertKind, dict[str, Alert]] = {kind: {} for kind in get_args(AlertKind)}
        self.editing = asyncio.Lock()  # held from reading a resolved incident until its change is stored
        self._state = state
        self._unsaved: dict[str, Alert] = {}
        self._has_grown = True
        self.add(open_alerts)

    def add(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            alert_id, listed = alert.id, self.open[alert.kind]
            if alert.resolved_at is not None:
                listed.pop(alert_id, None)
                self._unsaved[alert_id] = alert
            elif alert_id not in listed and isinstance(alert, Incident) and alert.reopened:
                listed[alert_id] = self._unsaved[alert_id] = alert  # Saving removes its resolved self.
            else:
                listed[alert_id] = alert

    async def save(self) -> None:
        alerts, self._unsaved = self._unsaved, {}
        try:
            if alerts:
                await self._state.transact(_store, alerts)
                self._has_grown = True
        except DatabaseError:
            if len(alerts) < MAX_ALERTS_KEPT:
                self._unsaved = alerts | self._unsaved
            raise

    async def find(self, kind: AlertKind, alert_id: str) -> Alert | None:
        in_memory = self.open[kind].get(alert_id) or self._unsaved.get(alert_id)
        if in_memory or "\0" in alert_id:  # PostgreSQL cannot be asked for a NUL.
            return in_memory
        return next(iter(await self._state.transact(_read, [alert_id])), None)

    async def still_open(self, kind: AlertKind, wanted: AlertFilter) -> list[Alert]:
        return await asyncio.to_thread(list[Alert], filter(wanted.takes, list(self.open[kind].values())))

    async def latest(
        self, kind: AlertKind, wanted: AlertFilter, limit: int, offset: int, order: Order = "began"
    ) -> tuple[list[Alert], int]:
        """Resolved alerts, the last to begin or to be resolved first, and how many there are in all."""
        return await self._state.transact(
            _latest, await self._conditions(kind, wanted, scan=False), limit, offset, order
        )

    async def batches(self, kind: AlertKind, wanted: AlertFilter) -> AsyncIterator[list[Alert]]:
        """All the wanted alerts, open and resolved."""
        yield (listed := await self.still_open(kind, wanted))
        rows = await self._rows(select(ALERTS.c.id).where(*await self._conditions(kind, wanted)))
        ids = sorted({alert_id for (alert_id,) in rows} - {alert.id for alert in listed})
        for start in range(0, len(ids), _READ_AT_ONCE):
            yield await self._state.transact(_read, ids[start : start + _READ_AT_ONCE])

    async def resolved_response_times(self, kind: AlertKind, wanted: AlertFilter) -> list[ResponseTime]:
        times = select(ALERTS.c.to_acknowledge_s, ALERTS.c.to_resolve_s)
        return [
            ResponseTime(*row) for row in await self._rows(times.where(*await self._conditions(kind, wanted)))
        ]

    async def trim(self) -> None:
        await self.save()
        if self._has_grown:
            self._has_grown = False
            for kind in (*self.open, "merged"):
                await self._state.transact(_trim, kind)

    async def _conditions(self, kind: AlertKind, wanted: AlertFilter, scan: bool = True) -> Conditions:
        """What `wanted.takes` asks, of the stored alerts."""
        with suppress(DatabaseError):  # A full disk can still be read.
            await self.save()
        found = [] if wanted.takes_any_subject else [await self._about(kind, wanted)]
        for word in wanted.words:
            in_any = AlertFilter(wanted.caller, since=wanted.since, until=wanted.until)
            found.append(ids := await self._about(kind, in_any, _holds(ALERT_SERIES, word)))
            if wanted.caller.whole_fleet:
                own = select(ALERTS.c.id).where(*_in_period(ALERTS, kind, wanted), _holds(ALERTS, word))
                ids.update(alert_id for (alert_id,) in await self._rows(own))
        if not found:
            return _in_period(ALERTS, kind, wanted, scan)
        return [await self._state.transact(Database.among, ALERTS.c.id, list(set.intersection(*found)))]

    async def _about(self, kind: AlertKind, wanted: AlertFilter, *more: ColumnElement[bool]) -> set[str]:
        """The ids of the alerts that have a wanted series. Each distinct one is tested once, here."""
        series, caller = ALERT_SERIES.c, wanted.caller
        conditions = [*_in_period(ALERT_SERIES, kind, wanted, scan=wanted.host is None), *more]
        if wanted.host is not None:
            conditions.append(series.host == _stored(wanted.host))
        if caller.hosts is not None and len(caller.hosts) <= _MOST_WORDS:
            hosts = (_has_all(re.split(r"[*?]", glob)) for glob in caller.hosts)
            labels = (_may_pass(parse_matchers(each.matchers)) for each in caller.selectors)
            conditions.append(or_(false(), *hosts, *labels))
        if wanted.matchers or caller.selectors:
            column, passes = series.series, cache(lambda text: wanted.takes_subject(_subject(text)))
        else:
            column, passes = series.host, cache(lambda host: caller.sees(host or None))
        rows = await self._rows(select(series.id, column).where(*conditions, _may_pass(wanted.matchers)))
        return await asyncio.to_thread(lambda: {alert_id for alert_id, text in rows if passes(text)})

    async def _rows(self, query: Select[Any]) -> list[Any]:
        return await self._state.transact(lambda database: list(database.execute(query).all()))


def rows_of(alerts: dict[str, Alert]) -> tuple[list[Row], list[Row]]:
    """The rows of ALERTS and of ALERT_SERIES for those of these alerts that are resolved."""
    rows: list[Row] = []
    series_rows: list[Row] = []
    for alert_id, alert in alerts.items():
        resolved_at, times = alert.resolved_at, response_time(alert)
        if resolved_at is None or times.to_resolve_s is None:
            continue
        # A merged incident is kept only so that its link leads to the one that took its events.
        is_merged = isinstance(alert, Incident) and alert.merged_into
        key = {"id": alert_id, "kind": "merged" if is_merged else alert.kind, "time": alert.time}
        own = {"resolved_at": resolved_at, "size": len(subjects_of(alert)), "words": own_words(alert)}
        rows.append(key | own | times._asdict() | {"body": encode(alert)})
        subjects = () if is_merged or is_about_a_site(alert) else subjects_of(alert)
        series_rows += [
            key | {"number": number, "host": _stored(each.host), "series": text, "words": words_of(each)}
            for number, (text, each) in enumerate({_text(each): each for each in subjects}.items())
        ]
    return rows, series_rows


def _text(subject: Subject) -> str:
    severity = subject.severity if isinstance(subject, Event) else None
    return msgspec.json.encode((subject.host, subject.event, severity, subject.labels)).decode()


def _subject(text: str) -> Subject:
    host, event, severity, labels = msgspec.json.decode(text)
    return (
        Event(0, host, event, severity, labels=labels)
        if severity
        else Item(host=host, event=event, labels=labels)
    )


def _stored(host: str | None) -> str:
    return (host or "").replace("\0", "\ufffd")


def _holds(table: Table, word: str) -> ColumnElement[bool]:
    return table.c.words.contains(word, autoescape=True)


def _may_pass(matchers: Matchers) -> ColumnElement[bool]:
    """That a series has the text which the matchers require. It spares most rows the real test."""
    return _has_all(map(_required_text, matchers))


def _has_all(texts: Iterable[str]) -> ColumnElement[bool]:
    return and_(true(), *(_holds(ALERT_SERIES, word) for word in searchable(*texts).split()[:_MOST_WORDS]))


def _required_text(matcher: Matcher) -> str:
    """
    >>> [_required_text(Matcher("env", "=~", value)) for value in ("prod.*", "prods?", "prod|test")]
    ['prod', 'prod', '']
    """
    if matcher.operator == "=~" and "|" not in matcher.value:
        start = re.match(r"[\w-]+(?![?*{])", matcher.value)
        return start[0] if start else ""
    return matcher.value if matcher.operator == "=" else ""


def _in_period(table: Table, kind: str, wanted: AlertFilter, scan: bool = True) -> Conditions:
    """With `scan` and no start, it keeps the database off its index: a plain read is far quicker."""
    conditions = [(table.c.kind + "" if scan and wanted.since is None else table.c.kind) == kind]
    if wanted.since is not None:
        conditions.append(table.c.time >= wanted.since)
    if wanted.until is not None:
        conditions.append(table.c.time < wanted.until)
    return conditions


def _store(database: Database, alerts: dict[str, Alert]) -> None:
    database.execute(ALERTS.delete().where(database.among(ALERTS.c.id, list(alerts))))
    for table, rows in zip((ALERTS, ALERT_SERIES), rows_of(alerts), strict=True):
        if rows:
            database.execute(table.insert(), rows)


def _read(database: Database, ids: list[str]) -> list[Alert]:
    """Those that are still kept, in the order asked for."""
    rows = database.execute(select(ALERTS.c.id, ALERTS.c.body).where(database.among(ALERTS.c.id, ids)))
    bodies = {row.id: row.body for row in rows}
    return [_decode(bodies[each]) for each in ids if each in bodies]


def _latest(
    database: Database, conditions: Conditions, limit: int, offset: int, order: Order
) -> tuple[list[Alert], int]:
    total = database.execute(select(func.count()).select_from(ALERTS).where(*conditions)).scalar_one()
    time = ALERTS.c.time if order == "began" else ALERTS.c.resolved_at
    page = select(ALERTS.c.id).where(*conditions).order_by(time.desc(), ALERTS.c.id.desc())
    return _read(database, list(database.execute(page.limit(limit).offset(offset)).scalars())), total


def _trim(database: Database, kind: str) -> None:
    """Delete the oldest alerts of a kind until both limits hold."""
    totals = select(func.count(), func.coalesce(func.sum(ALERTS.c.size), 0)).where(ALERTS.c.kind == kind)
    count, size = database.execute(totals).one()
    old = []
    with database.execute(
        select(ALERTS.c.id, ALERTS.c.size)
        .filter_by(kind=kind)
        .order_by(ALERTS.c.time)
        .limit(max(count - MAX_ALERTS_KEPT, size - MAX_EVENTS_KEPT, 0))
    ) as oldest:
        for row in oldest:
            if count > MAX_ALERTS_KEPT or size > MAX_EVENTS_KEPT:
                old.append(row.id)
                count, size = count - 1, size - row.size
    if old:
        database.execute(ALERTS.delete().where(database.among(ALERTS.c.id, old)))
