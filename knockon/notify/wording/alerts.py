"""The notice of an alert, of a summary and of a test."""

from collections.abc import Sequence
from typing import Any

from knockon.core.alerts import Absence, Alert, Incident, Prediction, stable_id
from knockon.core.events import SEVERITIES, Item
from knockon.core.times import format_time
from knockon.notify.notices import Notice, State
from knockon.notify.shares import ReceiverShare
from knockon.notify.wording.incidents import IncidentWording, clean_line
from knockon.notify.wording.phrases import (
    MAX_LISTED,
    clock,
    event_details,
    event_name,
    how_soon,
    labels_line,
    with_the_rest_counted,
)

_OUTCOMES = {"came_true": "It came true.", "missed": "It did not come.", "unknown": "Its outcome is unknown."}


class Wording:
    """One alert as it stands now. What all receivers are told alike is worked out once."""

    def __init__(self, alert: Alert, warnings: Sequence[Prediction], dashboard_url: str | None) -> None:
        self._alert = alert
        self._incident = IncidentWording(alert, warnings) if isinstance(alert, Incident) else None
        path = f"/incidents/{alert.id}" if self._incident else "/"
        self._link = dashboard_url and dashboard_url.rstrip("/") + path

    def notice(self, share: ReceiverShare) -> Notice:
        alert = self._alert
        if isinstance(alert, Incident):
            assert self._incident
            fields = self._incident.fields(share)
        else:
            fields = _warning(alert) if isinstance(alert, Prediction) else _absence(alert)
            fields |= {"subject": alert.expected, "labels": alert.expected.labels}
            fields["lines"] += labels_line(alert.expected.labels)
        state: State = "open" if alert.resolved_at is None and not share.recovered else "resolved"
        acknowledged_by = None if isinstance(alert, Prediction) else alert.acknowledged_by
        if state == "open" and acknowledged_by is not None:
            state = "acknowledged"
            fields["lines"].insert(0, f"Acknowledged by {acknowledged_by}.")
        fields["title"], fields["lines"] = clean_line(fields["title"]), list(map(clean_line, fields["lines"]))
        return Notice(
            id=alert.id,
            kind=alert.kind,
            state=state,
            acknowledged_by=acknowledged_by,
            severity=share.severity if share.events or share.warnings else alert.severity,
            time=alert.time,
            ended=share.ended,
            parts=share.parts,
            link=self._link,
            **fields,
        )


def summary_of(notices: list[Notice], noun: str, now: float, dashboard_url: str | None) -> Notice:
    """One notice that stands for many."""
    many = f"{len(notices):,} more {noun}s than the rate cap allows"
    return Notice(
        id=stable_id("summary", notices[0].id, len(notices), now),
        kind="summary",
        severity=max((notice.severity for notice in notices), key=SEVERITIES.index),
        time=now,
        subject=Item(event=f"more {noun}s"),
        title=many if len(notices) > 1 else notices[0].title,
        lines=with_the_rest_counted([notice.title for notice in notices[:MAX_LISTED]], len(notices)),
        link=dashboard_url and dashboard_url.rstrip("/") + "/",
        details={"alerts": [{"id": each.id, "kind": each.kind, "title": each.title} for each in notices]},
        warnings=len(notices) if noun == "warning" else 0,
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


def _warning(warning: Prediction) -> dict[str, Any]:
    lines = [f"Because {event_name(event)} started at {clock(event.began)}." for event in warning.because]
    lines.append(_OUTCOMES.get(warning.outcome, f"Expected by {clock(warning.by)}."))
    came_true = warning.outcome == "came_true"
    details = {
        "expected": _expected(warning.expected),
        "probability": round(warning.probability, 3),
        "by": format_time(warning.by),
        "because": [event_details(event) for event in warning.because],
        "rule": warning.rule,
        "outcome": warning.outcome,
    }
    title = f"{warning.expected} {'was' if came_true else 'is'} expected {how_soon(warning)}"
    return {"title": title, "lines": lines, "details": details, "came_true": int(came_true)}


def _absence(absence: Absence) -> dict[str, Any]:
    because = [event_details(event) for event in absence.because]
    details = {"expected": _expected(absence.expected), "reason": absence.reason, "because": because}
    return {"title": absence.summary, "lines": [f"Overdue since {clock(absence.time)}."], "details": details}


def _expected(item: Item) -> dict[str, Any]:
    return {"host": item.host, "event": item.event} | ({"labels": item.labels} if item.labels else {})
