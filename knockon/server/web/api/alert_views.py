"""Incidents, warnings and absences as a caller sees them: without anything of other projects' hosts."""

import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Literal

from msgspec import Struct, structs

from knockon.core.alerts import Absence, Alert, Incident, Outcome, Prediction, Suspect
from knockon.core.events import SEVERITIES, Event, EventKey, Item, Severity
from knockon.notify import Notifier
from knockon.server.access import Caller
from knockon.server.history import AlertHistory, response_time
from knockon.server.web.api.views import EventView, event_view, moment

MOST_LIKELY_NEXT = 10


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
    if leads and sees_changes and not hidden_hosts:
        return structs.replace(incident, suspects=suspects, evidence=evidence, confirmed=confirmed)
    # Sentences and notes may name anything in the incident.
    first = min(events, key=_onset_order)
    return structs.replace(
        incident,
        events=events,
        cause=incident.cause if leads else first,
        severity=max((each.severity for each in events), key=SEVERITIES.index),
        began=first.began,
        suspects=tuple(structs.replace(each, why=()) for each in suspects if leads),
        confirmed=confirmed,
        evidence=evidence,
        changes=changes,
        affected=(),
        notes=() if hidden_hosts else incident.notes,
        fixed_id=incident.id,
    )


def by_onset(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=_onset_order)


def _onset_order(event: Event) -> tuple[float, str, str]:
    return event.began, event.host, event.event


class Viewer:
    """Makes the views for one request. It only reads, so a thread may use it."""

    def __init__(self, history: AlertHistory, notifier: Notifier, caller: Caller) -> None:
        self._history, self._notifier, self._caller = history, notifier, caller

    def incident(self, whole: Incident, most_events: int | None) -> IncidentView:
        incident = own_part(whole, self._caller)
        events = by_onset(incident.events)
        shown = {each.key: event_view(each) for each in events[:most_events]}
        firing = sum(each.lasting and each.end is None for each in events)
        times = response_time(incident)
        return IncidentView(
            id=whole.id,
            title=incident.title,
            time=moment(incident.time),
            state="open" if incident.resolved_at is None else "resolved",
            severity=incident.severity,
            cause=event_view(incident.cause),
            suspects=incident.suspects,
            unsure=incident.unsure,
            confirmed=incident.confirmed,
            confirmed_by=incident.confirmed and incident.confirmed_by,
            affected=incident.affected,
            changes=[event_view(each) for each in incident.changes],
            hosts=list(dict.fromkeys(each.host for each in events)),
            event_count=len(events),
            firing=firing,
            ended=not firing and any(each.end is not None for each in events),
            flapping=incident.flapping,
            events=list(shown.values()),
            evidence=[
                EvidenceView(view, self._seen(each.after), each.rule, each.confidence, each.why)
                for each in incident.evidence or ()
                if (view := shown.get(each.event.key))
            ],
            likely_next=self._likely_next(events) if incident.resolved_at is None else [],
            similar=[],
            notes=[NoteView(moment(each.time), each.by, each.text) for each in incident.notes],
            pages=incident.pages,
            partial=incident is not whole and len(events) < len(whole.events),
            silenced_until=self._silenced_until(whole),
            acknowledged_by=incident.acknowledged_by,
            acknowledged_at=moment(incident.acknowledged_at),
            resolved_by=incident.resolved_by,
            resolved_at=moment(incident.resolved_at),
            to_acknowledge_s=times.to_acknowledge_s,
            to_resolve_s=times.to_resolve_s,
        )

    def warning(self, warning: Prediction) -> WarningView:
        because = self._seen(warning.because)
        return WarningView(
            id=warning.id,
            time=moment(warning.time),
            expected=warning.expected,
            severity=warning.severity,
            probability=warning.probability,
            likely_at=moment(warning.likely_at),
            by=moment(warning.by),
            because=because,
            rule=warning.rule if len(because) == len(warning.because) else None,
            outcome=warning.outcome,
            resolved_at=moment(warning.resolved_at),
        )

    def absence(self, absence: Absence) -> AbsenceView:
        because = self._seen(absence.because)
        whole = len(because) == len(absence.because)
        return AbsenceView(
            id=absence.id,
            time=moment(absence.time),
            state="open" if absence.resolved_at is None else "resolved",
            expected=absence.expected,
            severity=absence.severity,
            reason=absence.reason,
            summary=absence.summary if whole else f"{absence.expected} did not come",
            because=because,
            rule=absence.rule if whole else None,
            silenced_until=self._silenced_until(absence),
            acknowledged_by=absence.acknowledged_by,
            resolved_at=moment(absence.resolved_at),
        )

    def _seen(self, events: Iterable[Event]) -> list[EventView]:
        return [event_view(event) for event in events if self._caller.sees_event(event)]

    def _silenced_until(self, alert: Alert) -> datetime | None:
        now = time.time()
        silences = self._notifier.silencer.silences_of(alert, now) if alert.resolved_at is None else []
        return moment(min((next(each.windows(now))[1] for each in silences), default=None))

    def _likely_next(self, events: list[Event]) -> list[WarningView]:
        own = (warning for event in events if self._pending for warning in self._pending.get(event.key, ()))
        warnings = {warning.id: warning for warning in own}
        likeliest = sorted(warnings.values(), key=lambda each: -each.probability)
        return [self.warning(each) for each in likeliest[:MOST_LIKELY_NEXT]]

    @cached_property
    def _pending(self) -> dict[EventKey, list[Prediction]]:
        """The warnings that the caller sees, under each event that led to one."""
        pending = defaultdict(list)
        for warning in list(self._history.open["warning"].values()):
            if isinstance(warning, Prediction) and self._caller.sees_event(warning.expected):
                for cause in warning.because:
                    pending[cause.key].append(warning)
        return pending
