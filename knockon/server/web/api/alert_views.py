"""Incidents, warnings and absences as a caller sees them: without anything of other projects' hosts."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from operator import itemgetter
from typing import Literal, TypeVar

from msgspec import Struct, structs

from knockon.core.alerts import Absence, Alert, Incident, Note, Outcome, Prediction, Suspect
from knockon.core.events import SEVERITIES, Event, EventKey, Item, Severity
from knockon.notify import Notifier
from knockon.server.access import Caller
from knockon.server.alert_filter import AlertFilter
from knockon.server.history import AlertHistory, response_time
from knockon.server.web.api.views import EventView, event_view, not_found, view_of

EVENTS_IN_A_LIST = 20  # of each incident; its own route gives them all
MOST_LIKELY_NEXT = 10
_MOST_MERGES = 100

A = TypeVar("A", Incident, Prediction, Absence)
EventChoice = Callable[[list[Event]], list[Event]]  # from an incident's events, by onset

_FIRST_FEW: EventChoice = itemgetter(slice(EVENTS_IN_A_LIST))


class EvidenceView(Struct):
    """Why an event is in its incident."""

    event: EventView
    after: list[EventView]
    rule: str | None
    confidence: float | None
    why: tuple[str, ...]


class NoteView(Struct):
    time: datetime
    by: str
    text: str


class SimilarView(Struct):
    id: str
    time: datetime
    title: str
    cause: str
    confirmed: bool
    similarity: float
    note: str | None  # its last, which may say what helped


class WarningView(Struct, kw_only=True):
    id: str
    time: datetime
    expected: Item
    severity: Severity
    probability: float
    likely_at: datetime | None
    by: datetime
    because: list[EventView]
    rule: str | None
    outcome: Outcome
    resolved_at: datetime | None


class IncidentView(Struct, kw_only=True, tag_field="kind", tag="incident"):
    id: str
    title: str
    time: datetime  # the earliest onset
    state: Literal["open", "resolved"]
    severity: Severity
    cause: EventView
    suspects: tuple[Suspect, ...]
    unsure: bool  # the evidence is too thin to call the first suspect the cause
    confirmed: str | None  # the cause, as a person gave it
    confirmed_by: str | None
    affected: tuple[str, ...]
    changes: list[EventView]
    hosts: list[str]
    event_count: int
    firing: int  # events that have yet to end
    ended: bool  # every event has ended
    flapping: bool
    events: list[EventView]  # by onset
    evidence: list[EvidenceView]
    likely_next: list[WarningView]
    similar: list[SimilarView]  # in a single incident's answer only
    notes: list[NoteView]
    pages: int
    partial: bool  # it reaches beyond the caller's projects, and its cause may lie there
    silenced_until: datetime | None
    acknowledged_by: str | None
    acknowledged_at: datetime | None
    unanswered: bool  # it has paged someone whom no acknowledgement covers
    resolved_by: str | None
    resolved_at: datetime | None
    to_acknowledge_s: float | None
    to_resolve_s: float | None


class AbsenceView(Struct, kw_only=True):
    id: str
    time: datetime
    state: Literal["open", "resolved"]
    expected: Item
    severity: Severity
    reason: Literal["schedule", "rule", "host", "site"]
    summary: str
    because: list[EventView]
    rule: str | None
    silenced_until: datetime | None
    acknowledged_by: str | None
    resolved_at: datetime | None


def own_part(incident: Incident, caller: Caller) -> Incident:
    """The incident without whatever tells of a host or an alert that the caller may not see."""
    if caller.whole_fleet:
        return incident
    events, hidden_hosts = [], set()
    for event in list(incident.events):
        if caller.sees_event(event):
            events.append(event)
        else:
            hidden_hosts.add(event.host)
    changes = tuple(filter(caller.sees_event, incident.changes))
    sees_changes = len(changes) == len(incident.changes)
    hosts = {event.host for event in events} - hidden_hosts

    def is_own(suspect: Suspect) -> bool:
        if suspect.level == "change":
            return sees_changes and hosts.issuperset(suspect.hosts)
        return hosts.issuperset(suspect.hosts) if suspect.hosts else caller.sees(suspect.name)

    suspects = tuple(filter(is_own, incident.suspects))
    evidence = [
        structs.replace(each, why=())  # It may name an event that has been split off since.
        for each in incident.evidence or ()
        if all(map(caller.sees_event, (each.event, *each.after)))
    ]
    leads = suspects[:1] == incident.suspects[:1] and caller.sees_event(incident.cause)
    confirmed = (
        incident.confirmed if leads and incident.confirmed in [each.name for each in suspects] else None
    )
    notes = tuple(note for note in incident.notes if not hidden_hosts and _may_read(note, caller))
    own = structs.replace(incident, suspects=suspects, evidence=evidence, confirmed=confirmed, notes=notes)
    if leads and sees_changes and not hidden_hosts:
        return own
    # Sentences may name anything in the incident.
    first = min(events, key=_onset_order)
    return structs.replace(
        own,
        events=events,
        cause=incident.cause if leads else first,
        severity=max((each.severity for each in events), key=SEVERITIES.index),
        began=first.began,
        suspects=tuple(structs.replace(each, why=()) for each in suspects if leads),
        changes=changes,
        affected=(),
        fixed_id=incident.id,
    )


def _may_read(note: Note, caller: Caller) -> bool:
    return (
        note.projects is None or note.by == caller.name or not set(note.projects).isdisjoint(caller.projects)
    )


def by_onset(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=_onset_order)


def _onset_order(event: Event) -> tuple[float, str, str]:
    return event.began, event.host, event.event


@dataclass
class Viewer:
    """Finds alerts and makes their views, for one request. It only reads, so a thread may make the views."""

    history: AlertHistory
    notifier: Notifier
    caller: Caller

    async def find(self, kind: type[A], alert_id: str) -> A:
        """The alert, or the incident that took its events, if the caller sees any of it."""
        if (alert := await self._successor(kind, alert_id)) and AlertFilter(self.caller).takes(alert):
            return alert
        raise not_found(kind.kind, alert_id)

    async def in_full(self, incident: Incident, choose: EventChoice = list) -> IncidentView:
        """With the chosen events, and with the similar incidents that the caller sees whole."""
        view = await asyncio.to_thread(self.incident, incident, choose)
        for each in () if view.partial else incident.similar:
            past = await self._successor(Incident, each.id)
            if past and past.id != incident.id and all(map(self.caller.sees_event, past.events)):
                own = own_part(past, self.caller)  # Its cause may have been confirmed since.
                cause = own.confirmed or (own.suspects[0].name if own.suspects else own.cause.host)
                told = {"confirmed": bool(own.confirmed), "note": own.notes[-1].text if own.notes else None}
                view.similar.append(
                    view_of(SimilarView, own, cause=cause, similarity=each.similarity, **told)
                )
        return view

    def incident(self, whole: Incident, choose: EventChoice = _FIRST_FEW) -> IncidentView:
        incident = own_part(whole, self.caller)
        events = by_onset(incident.events)
        shown = {each.key: event_view(each) for each in choose(events)}
        hosts = {each.host for each in shown.values()}  # to spare most of the keys, which are slow to make
        firing = sum(each.lasting and each.end is None for each in events)
        return view_of(
            IncidentView,
            incident,
            **self._state(whole),
            **response_time(incident)._asdict(),
            id=whole.id,
            cause=event_view(incident.cause),
            confirmed_by=incident.confirmed and incident.confirmed_by,
            changes=[event_view(each) for each in incident.changes],
            hosts=list(dict.fromkeys(each.host for each in events)),
            event_count=len(events),
            firing=firing,
            ended=not firing and any(each.end is not None for each in events),
            events=list(shown.values()),
            evidence=[
                EvidenceView(view, self._seen(each.after), each.rule, each.confidence, each.why)
                for each in incident.evidence or ()
                if each.event.host in hosts and (view := shown.get(each.event.key))
            ],
            likely_next=self._likely_next(events) if incident.resolved_at is None else [],
            similar=[],
            unanswered=self.notifier.is_unanswered(whole.id),
            notes=[view_of(NoteView, each) for each in incident.notes],
            partial=incident is not whole and len(events) < len(whole.events),
        )

    def warning(self, warning: Prediction) -> WarningView:
        because = self._seen(warning.because)
        rule = warning.rule if len(because) == len(warning.because) else None
        return view_of(WarningView, warning, because=because, rule=rule)

    def absence(self, absence: Absence) -> AbsenceView:
        if len(because := self._seen(absence.because)) < len(absence.because):
            absence = structs.replace(absence, summary=f"{absence.expected} did not come", rule=None)
        return view_of(AbsenceView, absence, because=because, **self._state(absence))

    async def _successor(self, kind: type[A], alert_id: str) -> A | None:
        for _ in range(_MOST_MERGES):
            alert = await self.history.find(kind.kind, alert_id)
            if not (isinstance(alert, Incident) and alert.merged_into):
                return alert if isinstance(alert, kind) else None
            alert_id = alert.merged_into
        return None

    def _seen(self, events: Iterable[Event]) -> list[EventView]:
        return [event_view(event) for event in events if self.caller.sees_event(event)]

    def _state(self, alert: Alert) -> dict[str, object]:
        if alert.resolved_at is not None:
            return {"state": "resolved", "silenced_until": None}
        now = time.time()
        ends = (next(each.windows(now))[1] for each in self.notifier.silencer.silences_of(alert, now))
        return {"state": "open", "silenced_until": min(ends, default=None)}

    def _likely_next(self, events: list[Event]) -> list[WarningView]:
        own = (warning for event in events if self._pending for warning in self._pending.get(event.key, ()))
        warnings = {warning.id: warning for warning in own}
        likeliest = sorted(warnings.values(), key=lambda each: -each.probability)
        return [self.warning(each) for each in likeliest[:MOST_LIKELY_NEXT]]

    @cached_property
    def _pending(self) -> dict[EventKey, list[Prediction]]:
        """The warnings that the caller sees, under each event that led to one."""
        pending = defaultdict(list)
        for warning in list(self.history.open["warning"].values()):
            if isinstance(warning, Prediction) and self.caller.sees_event(warning.expected):
                for cause in warning.because:
                    pending[cause.key].append(warning)
        return pending
