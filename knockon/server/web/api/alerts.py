"""Listing incidents, warnings and absences, and acting on them."""

import asyncio
import time
from collections.abc import Callable
from heapq import nlargest
from typing import Literal, TypeVar

from knockon.core.alerts import Absence, Alert, Incident, Prediction
from knockon.core.errors import Conflict, Forbidden
from knockon.core.events import SEVERITIES
from knockon.scoring import LiveScorer
from knockon.server.access import Caller
from knockon.server.history import History, subject_hosts
from knockon.server.pipeline import Pipeline
from knockon.server.web.api.alert_views import (
    AbsenceView,
    IncidentView,
    WarningView,
    absence_view,
    incident_view,
    warning_view,
)
from knockon.server.web.api.paging import Page, Paging
from knockon.server.web.api.routing import Route
from knockon.server.web.api.views import not_found

EVENTS_IN_A_LIST = 20  # of each incident; its own route gives them all
_MOST_MERGES = 100

A = TypeVar("A", Incident, Prediction, Absence)
B = TypeVar("B", Incident, Absence)
V = TypeVar("V")


class AlertQuery(Paging, kw_only=True):
    state: Literal["open", "resolved", "all"] = "all"
    host: str | None = None


async def list_incidents(history: History, caller: Caller, query: AlertQuery) -> Page[IncidentView]:
    """List incidents: the open ones, gravest and newest first, then the resolved ones."""
    return await _page(
        history, caller, query, Incident, lambda each: incident_view(each, caller, EVENTS_IN_A_LIST)
    )


async def get_incident(history: History, caller: Caller, id: str) -> IncidentView:
    """Show an incident with all its events and evidence. One that was merged leads to its successor."""
    return incident_view(await _find(history, caller, Incident, id), caller, None)


async def acknowledge_incident(
    history: History, scorer: LiveScorer, pipeline: Pipeline, caller: Caller, id: str
) -> IncidentView:
    """Acknowledge an open incident."""
    return incident_view(
        await _act(history, scorer, pipeline, caller, Incident, id, resolve=False), caller, EVENTS_IN_A_LIST
    )


async def resolve_incident(
    history: History, scorer: LiveScorer, pipeline: Pipeline, caller: Caller, id: str
) -> IncidentView:
    """Resolve an incident by hand, as when an event's end will never come."""
    return incident_view(
        await _act(history, scorer, pipeline, caller, Incident, id, resolve=True), caller, EVENTS_IN_A_LIST
    )


async def list_warnings(history: History, caller: Caller, query: AlertQuery) -> Page[WarningView]:
    """List warnings: the pending ones, which are open, then those whose outcome is known."""
    return await _page(history, caller, query, Prediction, lambda each: warning_view(each, caller))


async def list_absences(history: History, caller: Caller, query: AlertQuery) -> Page[AbsenceView]:
    """List what should have come and did not."""
    return await _page(history, caller, query, Absence, lambda each: absence_view(each, caller))


async def acknowledge_absence(
    history: History, scorer: LiveScorer, pipeline: Pipeline, caller: Caller, id: str
) -> AbsenceView:
    """Acknowledge an open absence."""
    return absence_view(await _act(history, scorer, pipeline, caller, Absence, id, resolve=False), caller)


async def resolve_absence(
    history: History, scorer: LiveScorer, pipeline: Pipeline, caller: Caller, id: str
) -> AbsenceView:
    """Resolve an absence by hand."""
    return absence_view(await _act(history, scorer, pipeline, caller, Absence, id, resolve=True), caller)


async def gravest_incidents(history: History, caller: Caller, hosts: set[str]) -> dict[str, IncidentView]:
    """The gravest and newest open incident of each of these hosts that is in one."""
    candidates = [each for each in history.open["incident"].values() if isinstance(each, Incident)]

    def gravest() -> dict[str, Incident]:
        candidates.sort(key=_gravity)
        return {event.host: each for each in candidates for event in each.events if event.host in hosts}

    by_host = await asyncio.to_thread(gravest)
    distinct = {each.id: each for each in by_host.values()}
    views = {key: incident_view(each, caller, 0) for key, each in distinct.items()}
    return {host: views[each.id] for host, each in by_host.items()}


def sees_alert(caller: Caller, alert: Alert) -> bool:
    return caller.whole_fleet or any(map(caller.sees, subject_hosts(alert)))


def _gravity(alert: Alert) -> tuple[int, float]:
    return SEVERITIES.index(alert.severity), alert.time


async def _page(
    history: History, caller: Caller, query: AlertQuery, kind: type[A], view: Callable[[A], V]
) -> Page[V]:
    def sees(host: str) -> bool:
        return query.host in (None, host) and caller.sees(host)

    chosen = None if caller.whole_fleet and query.host is None else sees
    candidates = [] if query.state == "resolved" else list(history.open[kind.kind].values())
    stop = query.offset + query.limit

    def gravest() -> tuple[list[Alert], int]:
        alerts = (
            [each for each in candidates if any(map(chosen, subject_hosts(each)))] if chosen else candidates
        )
        # Newest first: most are then turned away by one comparison.
        first = nlargest(stop, reversed(alerts), _gravity)
        return first[query.offset :], len(alerts)

    alerts, total = await asyncio.to_thread(gravest)
    if query.state != "open":
        offset = max(query.offset - total, 0)
        past, past_total = await history.latest(kind.kind, chosen, query.limit - len(alerts), offset)
        alerts += past
        total += past_total
    return Page(
        [view(each) for each in alerts if isinstance(each, kind)], total, stop if stop < total else None
    )


async def _find(history: History, caller: Caller, kind: type[A], alert_id: str) -> A:
    current = alert_id
    for _ in range(_MOST_MERGES):
        alert = await history.find(kind.kind, current)
        if isinstance(alert, Incident) and alert.merged_into:
            current = alert.merged_into
        elif isinstance(alert, kind) and sees_alert(caller, alert):
            return alert
        else:
            break
    raise not_found(kind.kind, alert_id)


async def _act(
    history: History,
    scorer: LiveScorer,
    pipeline: Pipeline,
    caller: Caller,
    kind: type[B],
    alert_id: str,
    resolve: bool,
) -> B:
    alert = await _find(history, caller, kind, alert_id)
    if not caller.sees_all(subject_hosts(alert)):
        raise Forbidden("this incident reaches beyond your projects, so others must still hear of it")
    if alert.id not in history.open[kind.kind]:
        raise Conflict(f"this {kind.kind} is resolved already")
    scorer = scorer
    pipeline.publish(
        scorer.resolve(alert, time.time()) if resolve else scorer.acknowledge(alert, caller.name)
    )
    await pipeline.checkpoint()
    return alert


ROUTES = [
    Route("GET", "incidents", "viewer", list_incidents),
    Route("GET", "incidents/{id}", "viewer", get_incident),
    Route("POST", "incidents/{id}/acknowledge", "operator", acknowledge_incident),
    Route("POST", "incidents/{id}/resolve", "operator", resolve_incident),
    Route("GET", "warnings", "viewer", list_warnings),
    Route("GET", "absences", "viewer", list_absences),
    Route("POST", "absences/{id}/acknowledge", "operator", acknowledge_absence),
    Route("POST", "absences/{id}/resolve", "operator", resolve_absence),
]
