"""What the notices of every kind of alert write alike."""

from typing import Any

from knockon.core.alerts import Prediction
from knockon.core.events import Event, Labels
from knockon.core.times import format_duration, format_time

MAX_LISTED = 20
"""Events or alerts that a notice lists; the rest are counted."""


def event_name(event: Event) -> str:
    return f"{event.host} {event.event}"


def clock(time: float) -> str:
    return format_time(int(time))


def how_soon(warning: Prediction) -> str:
    soon = f"within {format_duration(warning.by - warning.time)}"
    if warning.likely_at is not None:
        soon = f"in about {format_duration(warning.likely_at - warning.time)}"
    return f"{soon} ({warning.probability:.0%})"


def labels_line(labels: Labels) -> list[str]:
    return ["Labels: " + ", ".join(f"{name}={value}" for name, value in labels.items())] if labels else []


def with_the_rest_counted(lines: list[str], total: int) -> list[str]:
    return lines if total <= len(lines) else [*lines, f"… and {total - len(lines):,} more"]


def event_details(event: Event) -> dict[str, Any]:
    """An event as a webhook gets it."""
    return {
        "time": format_time(event.time),
        "onset": format_time(event.began),
        "host": event.host,
        "event": event.event,
        "severity": event.severity,
        "labels": event.labels,
        "annotations": event.annotations,
    }
