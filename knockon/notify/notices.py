"""An alert as it stood at one moment, put into words. Receivers format these, and never see an alert."""

import re
from typing import Any, Literal

from msgspec import Struct

from knockon.core.alerts import Absence, Alert, AlertKind, Evidence, Incident, Prediction, stable_id
from knockon.core.events import SEVERITIES, Event, Item, Severity
from knockon.core.times import format_duration, format_time

MAX_LISTED = 20
"""Lines in a notice; the rest are counted."""

MAX_EVENTS_IN_DETAILS = 100

State = Literal["open", "acknowledged", "resolved"]
Step = Literal["opened", "updated", "acknowledged", "resolved"]

_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_OUTCOMES = {"came_true": "It came true.", "missed": "It did not come.", "unknown": "Its outcome is unknown."}


class Notice(Struct, frozen=True, kw_only=True):
    id: str
    kind: AlertKind | Literal["summary", "test"]
    state: State = "open"
    severity: Severity
    time: float
    subject: Item  # the cause, or what is expected
    title: str
    lines: list[str]
    link: str | None = None
    details: dict[str, Any] = {}  # for programs
    size: int = 0  # an incident's events
    superseded: bool = False  # merged into another incident, which tells the rest


class Message(Struct, frozen=True):
    """One step of a thread. It does not change from one try to the next."""

    id: str
    step: Step
    created: float
    notice: Notice

    @property
    def headline(self) -> str:
        label = self.notice.severity if self.step == "opened" else self.step
        return f"[{label.capitalize()}] {self.notice.title}"

    @property
    def text(self) -> str:
        return "\n".join(self.notice.lines)


def one_line(text: str) -> str:
    """Names come from the fleet: they must not add lines or headers, nor steer a terminal."""
    return _NOT_TEXT.sub(" ", text)


def notice_of(alert: Alert, dashboard_url: str | None) -> Notice:
    state: State = "open" if alert.resolved_at is None else "resolved"
    if isinstance(alert, Incident):
        subject, path = Item(host=alert.cause.host, event=alert.cause.event), f"/incidents/{alert.id}"
        title, lines, details = _incident(alert)
    else:
        subject, path = alert.expected, "/"
        title, lines, details = _warning(alert) if isinstance(alert, Prediction) else _absence(alert)
    if state == "open" and not isinstance(alert, Prediction) and alert.acknowledged_by is not None:
        state, lines = "acknowledged", [f"Acknowledged by {alert.acknowledged_by}.", *lines]
    return Notice(
        id=alert.id,
        kind=alert.kind,
        state=state,
        severity=alert.severity,
        time=alert.time,
        subject=subject,
        title=one_line(title),
        lines=[one_line(line) for line in lines],
        link=dashboard_url and dashboard_url.rstrip("/") + path,
        details=details,
        size=len(alert.events) if isinstance(alert, Incident) else 0,
        superseded=isinstance(alert, Incident) and alert.merged_into is not None,
    )


def summary_of(notices: list[Notice], now: float, dashboard_url: str | None) -> Notice:
    """One notice that stands for many."""
    noun = "warnings" if notices[0].kind == "warning" else "alerts"
    return Notice(
        id=stable_id("summary", notices[0].id, len(notices)),
        kind="summary",
        severity=max((notice.severity for notice in notices), key=SEVERITIES.index),
        time=now,
        subject=Item(event=f"more {noun}"),
        title=f"{len(notices):,} more {noun} than the rate cap allows"
        if len(notices) > 1
        else notices[0].title,
        lines=_listed([notice.title for notice in notices[:MAX_LISTED]], len(notices)),
        link=dashboard_url and dashboard_url.rstrip("/") + "/",
        details={"alerts": [{"id": each.id, "kind": each.kind, "title": each.title} for each in notices]},
    )


def trial_notice(now: float, dashboard_url: str | None) -> Notice:
    return Notice(
        id=stable_id("test", now),
        kind="test",
        severity="info",
        time=now,
        subject=Item(event="test"),
        title="A test from knockon",
        lines=["This receiver works. Nothing is wrong."],
        link=dashboard_url,
    )


def _incident(incident: Incident) -> tuple[str, list[str], dict[str, Any]]:
    cause = incident.cause
    firsts = {(cause.host, cause.event): cause}
    events = sorted(incident.events, key=lambda event: event.time)
    for event in events:
        firsts.setdefault((event.host, event.event), event)
    title = _name(cause)
    if others := len(firsts) - 1:
        worst = max(list(firsts.values())[1:], key=lambda event: SEVERITIES.index(event.severity))
        title += f", then {_name(worst)}" + (f" and {others - 1:,} more" if others > 1 else "")
    why = {(each.event.time, each.event.host, each.event.event): each for each in incident.evidence or ()}
    lines = [
        _line(event, why.get((event.time, event.host, event.event)))
        for event in list(firsts.values())[:MAX_LISTED]
    ]
    if others:
        lines[0] += " (likely cause)"
    lines = _listed(lines, len(firsts))
    if incident.merged_into:
        lines.insert(0, "It turned out to be part of another incident, and goes on there.")
    details = {
        "cause": _occurrence(cause),
        "events": [_occurrence(event) for event in events[:MAX_EVENTS_IN_DETAILS]],
        "event_count": len(events),
        "merged_into": incident.merged_into,
    }
    return title, lines, details


def _warning(warning: Prediction) -> tuple[str, list[str], dict[str, Any]]:
    soon = f"within {format_duration(warning.by - warning.time)}"
    if warning.likely_at is not None:
        soon = f"in about {format_duration(warning.likely_at - warning.time)}"
    lines = [f"Because {_name(event)} started at {_clock(event.time)}." for event in warning.because]
    lines.append(_OUTCOMES.get(warning.outcome, f"Expected by {_clock(warning.by)}."))
    details = {
        "expected": warning.expected,
        "probability": round(warning.probability, 3),
        "by": format_time(warning.by),
        "because": [_occurrence(event) for event in warning.because],
        "rule": warning.rule,
        "outcome": warning.outcome,
    }
    return f"{warning.expected} is expected {soon} ({warning.probability:.0%})", lines, details


def _absence(absence: Absence) -> tuple[str, list[str], dict[str, Any]]:
    because = [_occurrence(event) for event in absence.because]
    details = {"expected": absence.expected, "reason": absence.reason, "because": because}
    return absence.summary, [f"Overdue since {_clock(absence.time)}."], details


def _line(event: Event, evidence: Evidence | None) -> str:
    line = f"{_clock(event.time)} {_name(event)}" + (f" ({event.detail})" if event.detail else "")
    if evidence is None:
        return line
    if evidence.confidence is None:
        return f"{line}, in a storm"
    after = " and ".join(map(_name, evidence.after))
    return f"{line}, which follows {after} {evidence.confidence:.0%} of the time"


def _listed(lines: list[str], total: int) -> list[str]:
    return lines if total == len(lines) else [*lines, f"… and {total - len(lines):,} more"]


def _name(event: Event) -> str:
    return f"{event.host} {event.event}"


def _clock(time: float) -> str:
    return format_time(int(time))


def _occurrence(event: Event) -> dict[str, str]:
    return {
        "time": format_time(event.time),
        "host": event.host,
        "event": event.event,
        "severity": event.severity,
    }
