"""Listing and showing incidents, warnings and absences."""

import asyncio
from collections.abc import Callable, Iterable
from heapq import nlargest
from math import ceil
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct

from knockon.core.alerts import Absence, Alert, Incident, Prediction
from knockon.core.events import SEVERITIES
from knockon.core.matchers import parse_matchers
from knockon.server.access import Caller
from knockon.server.alert_filter import AlertFilter, searchable
from knockon.server.history import AlertHistory, Order, response_time
from knockon.server.jobs.tasks import Moment
from knockon.server.web.api.alert_views import (
    A,
    AbsenceView,
    IncidentView,
    Viewer,
    WarningView,
    by_onset,
    own_part,
)
from knockon.server.web.api.paging import Page, Paging, page_of
from knockon.server.web.api.routing import route
from knockon.server.web.api.views import EventView, MatcherText, Words, event_view, span_of

V = TypeVar("V")


class SubjectQuery(Paging, kw_only=True):
    host: str | None = None
    matchers: MatcherText = ""
    q: Words = ""

    def wanted_by(self, caller: Caller, since: Moment = None, until: Moment = None) -> AlertFilter:
        words = searchable(self.q).split()
        return AlertFilter(caller, self.host, parse_matchers(self.matchers), words, *span_of(since, until))


class AlertQuery(SubjectQuery, kw_only=True):
    state: Literal["open", "resolved", "all"] = "all"
    since: Moment = None  # of its beginning
    until: Moment = None
    order: Annotated[Order, Meta(description="Of the resolved ones, the latest first.")] = "began"


class Durations(Struct):
    count: int
    median_s: float | None
    p90_s: float | None


class ResponseTimes(Struct):
    incidents: int
    to_acknowledge: Durations
    to_resolve: Durations


@route("GET", "incidents", "viewer")
async def list_incidents(viewer: Viewer, query: AlertQuery) -> Page[IncidentView]:
    """List incidents: the open ones, gravest, widest and newest first, then the resolved ones."""
    return await _page(viewer, query, Incident, viewer.incident)


@route("GET", "incidents/{id}", "viewer")
async def get_incident(viewer: Viewer, id: str) -> IncidentView:
    """Show an incident with all its events and evidence. One that was merged leads to its successor."""
    return await viewer.in_full(await viewer.find(Incident, id))


@route("GET", "incidents/{id}/events", "viewer")
async def list_incident_events(viewer: Viewer, id: str, query: SubjectQuery) -> Page[EventView]:
    """List an incident's events by onset."""
    events, wanted = list((await viewer.find(Incident, id)).events), query.wanted_by(viewer.caller)
    return page_of(await asyncio.to_thread(by_onset, filter(wanted.takes_event, events)), query, event_view)


@route("GET", "response-times", "viewer")
async def get_response_times(history: AlertHistory, caller: Caller, query: AlertQuery) -> ResponseTimes:
    """Show how long incidents took to be acknowledged and resolved, from their first alert."""
    wanted = query.wanted_by(caller, query.since, query.until)
    times = [] if query.state == "open" else await history.resolved_response_times("incident", wanted)
    still_open = [] if query.state == "resolved" else await history.still_open("incident", wanted)

    def summarize() -> ResponseTimes:
        times.extend(map(response_time, still_open))
        acknowledged = _durations(each.to_acknowledge_s for each in times)
        return ResponseTimes(len(times), acknowledged, _durations(each.to_resolve_s for each in times))

    return await asyncio.to_thread(summarize)


@route("GET", "warnings", "viewer")
async def list_warnings(viewer: Viewer, query: AlertQuery) -> Page[WarningView]:
    """List warnings: the pending ones, which are open, then those whose outcome is known."""
    return await _page(viewer, query, Prediction, viewer.warning)


@route("GET", "absences", "viewer")
async def list_absences(viewer: Viewer, query: AlertQuery) -> Page[AbsenceView]:
    """List what should have come and did not."""
    return await _page(viewer, query, Absence, viewer.absence)


async def gravest_incidents(history: AlertHistory, caller: Caller, hosts: set[str]) -> dict[str, Incident]:
    """The caller's part of the gravest open incident of each of these hosts that is in one."""
    candidates = [each for each in history.open["incident"].values() if isinstance(each, Incident)]

    def gravest() -> dict[str, Incident]:
        candidates.sort(key=_gravity)
        by_host = {event.host: each for each in candidates for event in each.events if event.host in hosts}
        parts = {
            key: own_part(each, caller) for key, each in {one.id: one for one in by_host.values()}.items()
        }
        return {host: parts[each.id] for host, each in by_host.items()}

    return await asyncio.to_thread(gravest)


def _gravity(alert: Alert) -> tuple[int, bool, float]:
    return SEVERITIES.index(alert.severity), isinstance(alert, Incident) and len(alert.events) > 1, alert.time


def _durations(values: Iterable[float | None]) -> Durations:
    known = sorted(each for each in values if each is not None)
    median, p90 = (known[ceil(share * len(known)) - 1] if known else None for share in (0.5, 0.9))
    return Durations(len(known), median, p90)


async def _page(viewer: Viewer, query: AlertQuery, kind: type[A], view: Callable[[A], V]) -> Page[V]:
    history, wanted = viewer.history, query.wanted_by(viewer.caller, query.since, query.until)
    still_open = [] if query.state == "resolved" else await history.still_open(kind.kind, wanted)
    # Newest first: most are then turned away by one comparison.
    alerts = (await asyncio.to_thread(nlargest, query.stop, reversed(still_open), _gravity))[query.offset :]
    total = len(still_open)
    if query.state != "open":
        limit, offset = query.limit - len(alerts), max(query.offset - total, 0)
        past, past_total = await history.latest(kind.kind, wanted, limit, offset, query.order)
        alerts += past
        total += past_total
    views = await asyncio.to_thread(lambda: [view(each) for each in alerts if isinstance(each, kind)])
    return query.page(views, total)
