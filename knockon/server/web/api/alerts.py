"""Listing and showing incidents, warnings and absences."""

import asyncio
from collections.abc import Callable, Iterable
from heapq import nlargest
from math import ceil
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct

from knockon.core.alerts import Absence, Alert, Incident, Prediction
from knockon.core.events import SEVERITIES, Event
from knockon.core.matchers import parse_matchers
from knockon.notify import Notifier
from knockon.server.access import Caller
from knockon.server.alert_filter import AlertFilter, searchable, words_of
from knockon.server.history import AlertHistory, Order, response_time
from knockon.server.jobs.tasks import Moment
from knockon.server.web.api.alert_views import (
    AbsenceView,
    IncidentView,
    SimilarView,
    Viewer,
    WarningView,
    by_onset,
    own_part,
)
from knockon.server.web.api.paging import Page, Paging, page_of
from knockon.server.web.api.routing import Route
from knockon.server.web.api.views import (
    EventView,
    MatcherText,
    Words,
    event_view,
    moment,
    not_found,
    span_of,
)

EVENTS_IN_A_LIST = 20  # of each incident; its own route gives them all
_MOST_MERGES = 100

A = TypeVar("A", Incident, Prediction, Absence)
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


async def list_incidents(
    history: AlertHistory, notifier: Notifier, caller: Caller, query: AlertQuery
) -> Page[IncidentView]:
    """List incidents: the open ones, gravest, widest and newest first, then the resolved ones."""
    viewer = Viewer(history, notifier, caller)
    return await _page(history, caller, query, Incident, lambda each: viewer.incident(each, EVENTS_IN_A_LIST))


async def get_incident(history: AlertHistory, notifier: Notifier, caller: Caller, id: str) -> IncidentView:
    """Show an incident with all its events and evidence. One that was merged leads to its successor."""
    incident = await find_alert(history, caller, Incident, id)
    view = await asyncio.to_thread(Viewer(history, notifier, caller).incident, incident, None)
    for each in () if view.partial else incident.similar:
        past = await _successor(history, Incident, each.id)
        if past and past.id != incident.id and all(map(caller.sees_event, past.events)):
            own = own_part(past, caller)  # Its cause may have been confirmed since.
            cause = own.confirmed or (own.suspects[0].name if own.suspects else own.cause.host)
            note, began = own.notes[-1].text if own.notes else None, moment(own.time)
            view.similar.append(
                SimilarView(own.id, began, own.title, cause, bool(own.confirmed), each.similarity, note)
            )
    return view


async def list_incident_events(
    history: AlertHistory, caller: Caller, id: str, query: SubjectQuery
) -> Page[EventView]:
    """List an incident's events by onset."""
    events, wanted = list((await find_alert(history, caller, Incident, id)).events), query.wanted_by(caller)

    def takes(event: Event) -> bool:
        return wanted.takes_subject(event) and all(word in words_of(event) for word in wanted.words)

    return page_of(await asyncio.to_thread(by_onset, filter(takes, events)), query, event_view)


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


async def list_warnings(
    history: AlertHistory, notifier: Notifier, caller: Caller, query: AlertQuery
) -> Page[WarningView]:
    """List warnings: the pending ones, which are open, then those whose outcome is known."""
    return await _page(history, caller, query, Prediction, Viewer(history, notifier, caller).warning)


async def list_absences(
    history: AlertHistory, notifier: Notifier, caller: Caller, query: AlertQuery
) -> Page[AbsenceView]:
    """List what should have come and did not."""
    return await _page(history, caller, query, Absence, Viewer(history, notifier, caller).absence)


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


async def find_alert(history: AlertHistory, caller: Caller, kind: type[A], alert_id: str) -> A:
    """The alert, or the incident that took its events, if the caller sees any of it."""
    if (alert := await _successor(history, kind, alert_id)) and AlertFilter(caller).takes(alert):
        return alert
    raise not_found(kind.kind, alert_id)


async def _successor(history: AlertHistory, kind: type[A], alert_id: str) -> A | None:
    for _ in range(_MOST_MERGES):
        alert = await history.find(kind.kind, alert_id)
        if not (isinstance(alert, Incident) and alert.merged_into):
            return alert if isinstance(alert, kind) else None
        alert_id = alert.merged_into
    return None


def _gravity(alert: Alert) -> tuple[int, bool, float]:
    return SEVERITIES.index(alert.severity), isinstance(alert, Incident) and len(alert.events) > 1, alert.time


def _durations(values: Iterable[float | None]) -> Durations:
    known = sorted(each for each in values if each is not None)
    median, p90 = (known[ceil(share * len(known)) - 1] if known else None for share in (0.5, 0.9))
    return Durations(len(known), median, p90)


async def _page(
    history: AlertHistory, caller: Caller, query: AlertQuery, kind: type[A], view: Callable[[A], V]
) -> Page[V]:
    wanted, stop = query.wanted_by(caller, query.since, query.until), query.offset + query.limit
    still_open = [] if query.state == "resolved" else await history.still_open(kind.kind, wanted)
    # Newest first: most are then turned away by one comparison.
    alerts = (await asyncio.to_thread(nlargest, stop, reversed(still_open), _gravity))[query.offset :]
    total = len(still_open)
    if query.state != "open":
        limit, offset = query.limit - len(alerts), max(query.offset - total, 0)
        past, past_total = await history.latest(kind.kind, wanted, limit, offset, query.order)
        alerts += past
        total += past_total
    views = await asyncio.to_thread(lambda: [view(each) for each in alerts if isinstance(each, kind)])
    return Page(views, total, stop if stop < total else None)


ROUTES = [
    Route("GET", "incidents", "viewer", list_incidents),
    Route("GET", "incidents/{id}", "viewer", get_incident),
    Route("GET", "incidents/{id}/events", "viewer", list_incident_events),
    Route("GET", "response-times", "viewer", get_response_times),
    Route("GET", "warnings", "viewer", list_warnings),
    Route("GET", "absences", "viewer", list_absences),
]
