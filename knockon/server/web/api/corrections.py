"""Acting on incidents and absences, and correcting incidents."""

import asyncio
import time
from dataclasses import dataclass
from typing import Annotated, TypeVar

from msgspec import Meta, structs

from knockon.core.alerts import Absence, Incident
from knockon.core.errors import Conflict, Forbidden, InputError
from knockon.core.events import Event
from knockon.core.settings import Settings
from knockon.scoring import LiveScorer, Update
from knockon.server.access import Caller, Projects
from knockon.server.alert_filter import subjects_of
from knockon.server.history import AlertHistory
from knockon.server.pipeline import Pipeline
from knockon.server.web.api.alert_views import AbsenceView, IncidentView, Viewer
from knockon.server.web.api.routing import route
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


@dataclass
class AlertEditor:
    """Changes alerts for one caller. Each change is in the database when its method returns."""

    viewer: Viewer
    history: AlertHistory
    scorer: LiveScorer
    pipeline: Pipeline
    caller: Caller

    async def own(self, kind: type[A], alert_id: str) -> A:
        """The alert, if the caller sees all of it."""
        alert = await self.viewer.find(kind, alert_id)
        if not (self.caller.whole_fleet or all(map(self.caller.sees_event, subjects_of(alert)))):
            raise Forbidden("this incident reaches beyond your projects, so others must still hear of it")
        return alert

    async def acknowledge(self, kind: type[A], alert_id: str) -> A:
        alert = await self._open(kind, alert_id)
        alert.acknowledged_at = alert.acknowledged_at or time.time()
        self.viewer.notifier.expect_acknowledgement(alert.id)
        await self.apply(self.scorer.acknowledge(alert, self.caller.name))
        return alert

    async def resolve(self, kind: type[A], alert_id: str) -> A:
        alert = await self._open(kind, alert_id)
        await self.apply(self.scorer.resolve(alert, time.time(), self.caller.name))
        return alert

    async def apply(self, update: Update) -> None:
        self.pipeline.publish(update)
        await self.pipeline.checkpoint()

    async def view(self, incident: Incident) -> IncidentView:
        return await asyncio.to_thread(self.viewer.incident, incident)

    async def _open(self, kind: type[A], alert_id: str) -> A:
        alert = await self.own(kind, alert_id)
        if self.history.open[alert.kind].get(alert.id) is not alert:
            raise Conflict(f"this {alert.kind} is resolved already")
        return alert


@route("POST", "incidents/{id}/acknowledge", "operator")
async def acknowledge_incident(editor: AlertEditor, id: str) -> IncidentView:
    """Acknowledge an open incident."""
    return await editor.view(await editor.acknowledge(Incident, id))


@route("POST", "incidents/{id}/resolve", "operator")
async def resolve_incident(editor: AlertEditor, id: str) -> IncidentView:
    """Resolve an incident by hand, as when an event's end will never come."""
    return await editor.view(await editor.resolve(Incident, id))


@route("POST", "incidents/{id}/split", "operator", status=201)
async def split_incident(editor: AlertEditor, projects: Projects, id: str, body: Split) -> IncidentView:
    """Move some of an open incident's events to a new one, which is the answer."""
    incident = await editor.own(Incident, id)
    events = list(incident.events)
    moved = await asyncio.to_thread(_chosen, events, body)
    readers = await asyncio.to_thread(projects.seeing_all, events)
    update = editor.scorer.split(incident, {each.key for each in moved}, time.time())
    # Its notes may tell of what has left, so they stay with those who could read them until now.
    incident.notes = tuple(
        structs.replace(
            note, projects=tuple(each for each in readers if note.projects is None or each in note.projects)
        )
        for note in incident.notes
    )
    await editor.apply(update)
    return await editor.view(next(each for each in update.raised if isinstance(each, Incident)))


@route("POST", "incidents/{id}/merge", "operator")
async def merge_incidents(editor: AlertEditor, id: str, body: Merge) -> IncidentView:
    """Move all of another open incident's events to this one."""
    incident, other = [await editor.own(Incident, each) for each in (id, body.incident)]
    if other.id == incident.id:
        raise Conflict("these are one incident already")
    await editor.apply(editor.scorer.merge(incident, other, time.time()))
    return await editor.view(incident)


@route("PUT", "incidents/{id}/cause", "operator")
async def confirm_cause(editor: AlertEditor, caller: Caller, id: str, body: ConfirmedCause) -> IncidentView:
    """Say what caused an incident, open or resolved. Later incidents that are like it suspect that sooner."""
    async with editor.history.editing:
        await editor.apply(editor.scorer.confirm(await editor.own(Incident, id), body.name, caller.name))
    return await editor.view(await editor.viewer.find(Incident, id))


@route("POST", "incidents/{id}/notes", "operator", status=201)
async def add_note(editor: AlertEditor, caller: Caller, id: str, body: NewNote) -> IncidentView:
    """Add a note to an incident, open or resolved."""
    async with editor.history.editing:
        incident = await editor.own(Incident, id)
        await editor.apply(editor.scorer.add_note(incident, body.text, caller.name, time.time()))
    return await editor.view(await editor.viewer.find(Incident, id))


@route("POST", "absences/{id}/acknowledge", "operator")
async def acknowledge_absence(editor: AlertEditor, id: str) -> AbsenceView:
    """Acknowledge an open absence."""
    return editor.viewer.absence(await editor.acknowledge(Absence, id))


@route("POST", "absences/{id}/resolve", "operator")
async def resolve_absence(editor: AlertEditor, id: str) -> AbsenceView:
    """Resolve an absence by hand."""
    return editor.viewer.absence(await editor.resolve(Absence, id))


def _chosen(events: list[Event], split: Split) -> list[Event]:
    asked, found, chosen = {*split.events, *split.things}, set[str](), []
    for event in events:
        if names := asked.intersection((event_id(event) if split.events else None, *things_of(event))):
            found |= names
            chosen.append(event)
    if unknown := asked - found:
        raise InputError(f"{min(unknown)!r} is not in this incident")
    if not 0 < len(chosen) < len(events):
        raise InputError("choose some of the incident's alerts to split off, but not all")
    return chosen
