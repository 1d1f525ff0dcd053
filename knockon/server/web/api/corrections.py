"""Acting on incidents and absences, and correcting incidents."""

import asyncio
from typing import Annotated, TypeVar

from msgspec import Meta

from knockon.core.alerts import Absence, Incident
from knockon.core.errors import Conflict, Forbidden, InputError
from knockon.core.events import Event
from knockon.core.settings import Settings
from knockon.notify import Notifier
from knockon.server.access import Caller
from knockon.server.alert_filter import subjects_of
from knockon.server.corrections import AlertActions
from knockon.server.history import AlertHistory
from knockon.server.web.api.alert_views import AbsenceView, IncidentView, Viewer
from knockon.server.web.api.alerts import EVENTS_IN_A_LIST, find_alert
from knockon.server.web.api.routing import Route
from knockon.server.web.api.views import Name, event_id, things_of

A = TypeVar("A", Incident, Absence)


class Split(Settings, frozen=True):
    events: Annotated[tuple[Name, ...], Meta(description="The ids of events to move.")] = ()
    things: Annotated[tuple[Name, ...], Meta(description="Hosts or services whose events all move.")] = ()


class Merge(Settings, frozen=True):
    incident: Annotated[Name, Meta(description="The id of the incident whose events this one takes.")]


class ConfirmedCause(Settings, frozen=True):
    name: Annotated[Name, Meta(description="Of a suspect, or any other host, service or node.")]


class NewNote(Settings, frozen=True):
    text: str


async def acknowledge_incident(
    history: AlertHistory, notifier: Notifier, corrections: AlertActions, caller: Caller, id: str
) -> IncidentView:
    """Acknowledge an open incident."""
    await corrections.acknowledge(incident := await _own(history, caller, Incident, id), caller.name)
    return await _view(history, notifier, caller, incident)


async def resolve_incident(
    history: AlertHistory, notifier: Notifier, corrections: AlertActions, caller: Caller, id: str
) -> IncidentView:
    """Resolve an incident by hand, as when an event's end will never come."""
    await corrections.resolve(incident := await _own(history, caller, Incident, id), caller.name)
    return await _view(history, notifier, caller, incident)


async def split_incident(
    history: AlertHistory, notifier: Notifier, corrections: AlertActions, caller: Caller, id: str, body: Split
) -> IncidentView:
    """Move some of an open incident's events to a new one, which is the answer."""
    incident = await _own(history, caller, Incident, id)
    moved = await asyncio.to_thread(_chosen, list(incident.events), body)
    return await _view(
        history, notifier, caller, await corrections.split(incident, {each.key for each in moved})
    )


async def merge_incidents(
    history: AlertHistory, notifier: Notifier, corrections: AlertActions, caller: Caller, id: str, body: Merge
) -> IncidentView:
    """Move all of another open incident's events to this one."""
    incident, other = [await _own(history, caller, Incident, each) for each in (id, body.incident)]
    if other.id == incident.id:
        raise Conflict("these are one incident already")
    await corrections.merge(incident, other)
    return await _view(history, notifier, caller, incident)


async def confirm_cause(
    history: AlertHistory,
    notifier: Notifier,
    corrections: AlertActions,
    caller: Caller,
    id: str,
    body: ConfirmedCause,
) -> IncidentView:
    """Say what caused an incident, open or resolved. Later incidents that are like it suspect that sooner."""
    async with corrections.editing:
        await corrections.confirm(await _own(history, caller, Incident, id), body.name, caller.name)
    return await _view(history, notifier, caller, await find_alert(history, caller, Incident, id))


async def add_note(
    history: AlertHistory,
    notifier: Notifier,
    corrections: AlertActions,
    caller: Caller,
    id: str,
    body: NewNote,
) -> IncidentView:
    """Add a note to an incident, open or resolved."""
    async with corrections.editing:
        await corrections.add_note(await _own(history, caller, Incident, id), body.text, caller.name)
    return await _view(history, notifier, caller, await find_alert(history, caller, Incident, id))


async def acknowledge_absence(
    history: AlertHistory, notifier: Notifier, corrections: AlertActions, caller: Caller, id: str
) -> AbsenceView:
    """Acknowledge an open absence."""
    await corrections.acknowledge(absence := await _own(history, caller, Absence, id), caller.name)
    return Viewer(history, notifier, caller).absence(absence)


async def resolve_absence(
    history: AlertHistory, notifier: Notifier, corrections: AlertActions, caller: Caller, id: str
) -> AbsenceView:
    """Resolve an absence by hand."""
    await corrections.resolve(absence := await _own(history, caller, Absence, id), caller.name)
    return Viewer(history, notifier, caller).absence(absence)


async def _own(history: AlertHistory, caller: Caller, kind: type[A], alert_id: str) -> A:
    alert = await find_alert(history, caller, kind, alert_id)
    if not (caller.whole_fleet or all(map(caller.sees_event, subjects_of(alert)))):
        raise Forbidden("this incident reaches beyond your projects, so others must still hear of it")
    return alert


async def _view(
    history: AlertHistory, notifier: Notifier, caller: Caller, incident: Incident
) -> IncidentView:
    return await asyncio.to_thread(Viewer(history, notifier, caller).incident, incident, EVENTS_IN_A_LIST)


def _chosen(events: list[Event], split: Split) -> list[Event]:
    asked, found, chosen = {*split.events, *split.things}, set[str](), []
    for event in events:
        if names := asked.intersection((event_id(event), *things_of(event))):
            found |= names
            chosen.append(event)
    if unknown := asked - found:
        raise InputError(f"{min(unknown)!r} is not in this incident")
    if not 0 < len(chosen) < len(events):
        raise InputError("choose some of the incident's alerts to split off, but not all")
    return chosen


ROUTES = [
    Route("POST", "incidents/{id}/acknowledge", "operator", acknowledge_incident),
    Route("POST", "incidents/{id}/resolve", "operator", resolve_incident),
    Route("POST", "incidents/{id}/split", "operator", split_incident, status=201),
    Route("POST", "incidents/{id}/merge", "operator", merge_incidents),
    Route("PUT", "incidents/{id}/cause", "operator", confirm_cause),
    Route("POST", "incidents/{id}/notes", "operator", add_note, status=201),
    Route("POST", "absences/{id}/acknowledge", "operator", acknowledge_absence),
    Route("POST", "absences/{id}/resolve", "operator", resolve_absence),
]
