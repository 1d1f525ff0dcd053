"""Incidents, warnings and absences as a caller sees them: without anything of other projects' hosts."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from knockon.core.alerts import Absence, Incident, Outcome, Prediction
from knockon.core.events import SEVERITIES, Event, Item, Severity
from knockon.server.access import Caller
from knockon.server.web.api.views import Occurrence, moment, occurrence


class EvidenceView(Struct):
    event: Occurrence
    after: list[Occurrence]
    rule: str | None  # None in a storm
    confidence: float | None


class IncidentView(Struct, kw_only=True):
    id: str
    time: datetime
    state: Literal["open", "resolved"]
    severity: Severity
    cause: Occurrence
    hosts: list[str]
    event_count: int
    events: list[Occurrence]  # in time order
    evidence: list[EvidenceView]
    partial: bool  # it reaches beyond the caller's projects, and its cause may lie there
    acknowledged_by: str | None
    resolved_at: datetime | None


class WarningView(Struct, kw_only=True):
    id: str
    time: datetime
    expected: Item
    severity: Severity
    probability: float
    likely_at: datetime | None
    by: datetime
    because: list[Occurrence]
    rule: str | None
    outcome: Outcome
    resolved_at: datetime | None


class AbsenceView(Struct, kw_only=True):
    id: str
    time: datetime
    state: Literal["open", "resolved"]
    expected: Item
    severity: Severity
    reason: Literal["schedule", "rule", "host", "site"]
    summary: str
    because: list[Occurrence]
    rule: str | None
    acknowledged_by: str | None
    resolved_at: datetime | None


def incident_view(incident: Incident, caller: Caller, most_events: int | None) -> IncidentView:
    events = sorted((each for each in incident.events if caller.sees(each.host)), key=lambda each: each.time)
    partial = len(events) < len(incident.events)
    shown = {(each.time, each.host, each.event) for each in events[:most_events]}
    evidence = [
        EvidenceView(occurrence(each.event), _seen(each.after, caller), each.rule, each.confidence)
        for each in incident.evidence or ()
        if (each.event.time, each.event.host, each.event.event) in shown
        and caller.sees_all(event.host for event in each.after)
    ]
    cause = incident.cause if caller.sees(incident.cause.host) else events[0]
    return IncidentView(
        id=incident.id,
        time=moment(cause.time),
        state="open" if incident.resolved_at is None else "resolved",
        severity=max((each.severity for each in events), key=SEVERITIES.index)
        if partial
        else incident.severity,
        cause=occurrence(cause),
        hosts=list(dict.fromkeys(each.host for each in events)),
        event_count=len(events),
        events=[occurrence(each) for each in events[:most_events]],
        evidence=evidence,
        partial=partial,
        acknowledged_by=incident.acknowledged_by,
        resolved_at=moment(incident.resolved_at),
    )


def warning_view(warning: Prediction, caller: Caller) -> WarningView:
    because = _seen(warning.because, caller)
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


def absence_view(absence: Absence, caller: Caller) -> AbsenceView:
    because = _seen(absence.because, caller)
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
        acknowledged_by=absence.acknowledged_by,
        resolved_at=moment(absence.resolved_at),
    )


def _seen(events: tuple[Event, ...], caller: Caller) -> list[Occurrence]:
    return [occurrence(event) for event in events if caller.sees(event.host)]
