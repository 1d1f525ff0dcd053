"""Puts alerts into words, for one receiver at a time."""

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from operator import attrgetter
from typing import Any

from knockon.core.alerts import Absence, Alert, Incident, Prediction, stable_id
from knockon.core.events import SEVERITIES, Event, Item, Labels
from knockon.core.times import format_duration, format_time
from knockon.core.words import in_words
from knockon.notify.dispatch import ReceiverShare
from knockon.notify.notices import Notice, State, TeamPart, one_line, shorten

MAX_LISTED = 20
"""Events or alerts that a notice lists; the rest are counted."""

MAX_EVENTS_IN_DETAILS = 100

_MAX_LINE_CHARACTERS = 1000
_MAX_URL_CHARACTERS = 2000
_MAX_REASONS = 3
_MAX_NAMED = 3
_OWNER_LABELS = ("team", "owner")
_LINKS = {"Runbook": ("runbook_url", "runbook"), "Dashboard": ("dashboard_url",), "Source": ("source_url",)}
_WEB_ADDRESS = re.compile(r"https?://[^\s/]\S*", re.IGNORECASE)
_OUTCOMES = {"came_true": "It came true.", "missed": "It did not come.", "unknown": "Its outcome is unknown."}


class Wording:
    """One alert as it stands now. What all receivers are told alike is worked out once."""

    def __init__(self, alert: Alert, warnings: Sequence[Prediction], dashboard_url: str | None) -> None:
        self._alert, self._warnings = alert, warnings
        path = f"/incidents/{alert.id}" if isinstance(alert, Incident) else "/"
        self._link = dashboard_url and dashboard_url.rstrip("/") + path

    def notice(self, share: ReceiverShare, split_by: tuple[str, ...] | None = None) -> Notice:
        alert = self._alert
        if isinstance(alert, Incident):
            fields = self._incident(alert, share)
        else:
            fields = _warning(alert) if isinstance(alert, Prediction) else _absence(alert)
            fields |= {"subject": alert.expected, "labels": alert.expected.labels}
            fields["lines"] += _labels_line(alert.expected.labels)
        state: State = "open" if alert.resolved_at is None else "resolved"
        acknowledged_by = None if isinstance(alert, Prediction) else alert.acknowledged_by
        if state == "open" and acknowledged_by is not None:
            state = "acknowledged"
            fields["lines"].insert(0, f"Acknowledged by {acknowledged_by}.")
        if split_by is not None:
            fields["parts"] = _parts(share.events, split_by, getattr(alert, "cause", None))
        fields["title"], fields["lines"] = _clean(fields["title"]), list(map(_clean, fields["lines"]))
        severity = share.severity if share.events or share.warnings else alert.severity
        return Notice(
            id=alert.id,
            kind=alert.kind,
            state=state,
            acknowledged_by=acknowledged_by,
            severity=severity,
            time=alert.time,
            link=self._link,
            **fields,
        )

    @cached_property
    def _firsts(self) -> dict[int, Event]:
        """The first event of each series, by its `id`, in the order of their onsets."""
        assert isinstance(self._alert, Incident)
        firsts: dict[int, Event] = {}
        by_name: dict[tuple[str, str], Event] = {}
        others = set()
        for event in sorted(self._alert.events, key=attrgetter("began")):
            # Hashing labels is slow, so it is left to events whose host and kind do not set them apart.
            first = by_name.setdefault((event.host, event.event), event)
            if first is not event:
                if first.labels == event.labels or (series := event.series) in others:
                    continue
                others.add(series)
            firsts[id(event)] = event
        return firsts

    def _incident(self, incident: Incident, share: ReceiverShare) -> dict[str, Any]:
        cause, mine = incident.cause, set(map(id, share.events))
        foreign = bool(share.events) and not share.owns_suspect and not any(map(cause.__eq__, share.events))
        foreign = foreign and not incident.unsure
        own = [event for key, event in self._firsts.items() if key in mine] or share.events[:1]
        lead = _worst(own) if foreign else cause
        owner = _owner(cause, share) if foreign else ""
        title = incident.title
        lines = list(_state_lines(incident))
        if foreign:
            title = f"{_some(map(_name, (lead, *(e for e in own if e is not lead))), len(own), 1)}; suspect: "
            title += f"{_suspect(incident)} {cause.event}" + (f" ({owner})" if owner else "")
            lines.append(f"Your part: {_some(map(_name, own), len(own))}.")
        lines += _suspect_lines(incident, owner)
        lines += self._warning_lines()
        # The cause's own notes come first, unless it is somebody else's.
        annotated = [lead, *([cause] if foreign else []), *own[:MAX_LISTED]]
        notes, links = _annotations(annotated)
        labels = _shared_labels(share.events or incident.events)
        lines += [*notes, *_labels_line(labels)]

        first = own if foreign else []
        ordered = chain(
            first, (event for key, event in self._firsts.items() if not foreign or key not in mine)
        )
        listed = [_event_line(event, labels) for event in islice(ordered, MAX_LISTED)]
        return {
            "subject": _item(cause),
            "title": title,
            "lines": [*lines, *_listed(listed, len(self._firsts))],
            "links": links,
            "labels": labels,
            "details": self._details | {"labels": labels, "annotations": lead.annotations},
            "suspect": _suspect(incident),
            "size": len(incident.events),
            "series": len(self._firsts),
            "warnings": len(share.warnings),
            "came_true": sum(warning.outcome == "came_true" for warning in share.warnings),
            "reopened": incident.reopened,
            "superseded": incident.merged_into is not None,
        }

    @cached_property
    def _details(self) -> dict[str, Any]:
        incident = self._alert
        assert isinstance(incident, Incident)
        earliest = heapq.nsmallest(MAX_EVENTS_IN_DETAILS, incident.events, key=attrgetter("began"))
        return {
            "cause": _occurrence(incident.cause),
            "suspects": [
                {"name": each.name, "labels": each.labels, "probability": each.probability, "why": each.why}
                for each in incident.suspects
            ],
            "events": list(map(_occurrence, earliest)),
            "event_count": len(incident.events),
            "pages": incident.pages,
            "merged_into": incident.merged_into,
        }

    def _warning_lines(self) -> Iterator[str]:
        ranked = sorted(
            self._warnings, key=lambda each: (-SEVERITIES.index(each.severity), -each.probability)
        )
        pending = [each for each in ranked if each.outcome == "pending"]
        if pending and self._alert.resolved_at is None:
            yield f"Likely next: {_some((f'{w.expected} {_when(w)}' for w in pending), len(pending))}."
        if true := list(dict.fromkeys(each.expected for each in ranked if each.outcome == "came_true")):
            yield f"Came true, as warned: {_some(map(str, true), len(true))}."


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
        lines=_listed([notice.title for notice in notices[:MAX_LISTED]], len(notices)),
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


def _state_lines(incident: Incident) -> Iterator[str]:
    if incident.merged_into:
        yield "It turned out to be part of another incident, and goes on there."
    elif incident.resolved_by:
        yield f"Resolved by {incident.resolved_by}."


def _suspect(incident: Incident) -> str:
    return incident.suspects[0].name if incident.suspects else incident.cause.host


def _owner(cause: Event, share: ReceiverShare) -> str:
    named = (f"{label} {cause.labels[label]}" for label in _OWNER_LABELS if cause.labels.get(label))
    return next(named, in_words(share.owners))


def _suspect_lines(incident: Incident, owner: str) -> Iterator[str]:
    first, *others = incident.suspects or [None]
    line = f"{'Cause unclear. Best guess' if incident.unsure else 'Suspect'}: {_suspect(incident)}"
    if incident.confirmed_by:
        line += f" (confirmed by {incident.confirmed_by})"
    elif first:
        line += f" ({first.probability:.0%})"
    yield line + (f", which belongs to {owner}." if owner else ".")
    if first and first.why:
        yield f"Why: {' '.join(first.why[:_MAX_REASONS])}"
    if runners_up := [f"{each.name} ({each.probability:.0%})" for each in others[:2] if each]:
        yield f"Less likely: {in_words(runners_up)}."
    if incident.affected:
        yield f"Affected: {_some(incident.affected, len(incident.affected), 10)}."
    for change in incident.changes[:_MAX_NAMED]:
        yield f"Changed just before: {_name(change)} at {_clock(change.time)}."
    if incident.flapping:
        yield "It is flapping: it stays open until it has been steady."


def _annotations(events: list[Event]) -> tuple[list[str], dict[str, str]]:
    """Lines and links, each from the first of the events that has it."""

    def first(*names: str) -> str:
        return next(
            (text for e in events for name in names if (text := e.annotations.get(name, "").strip())), ""
        )

    texts = {"Summary": first("summary", "message"), "Description": first("description")}
    addresses = {caption: first(*names) for caption, names in _LINKS.items()}
    lines = [f"{caption}: {text}" for caption, text in (texts | addresses).items() if text]
    return lines, {caption: text for caption, text in addresses.items() if _is_web_address(text)}


def _is_web_address(text: str) -> bool:
    return len(text) <= _MAX_URL_CHARACTERS and text.isprintable() and bool(_WEB_ADDRESS.fullmatch(text))


def _shared_labels(events: list[Event]) -> Labels:
    shared = events[0].labels
    for event in events:
        if not shared.items() <= event.labels.items():
            shared = dict(shared.items() & event.labels.items())
    return dict(sorted(shared.items()))


def _parts(events: list[Event], split_by: tuple[str, ...], cause: Event | None) -> list[TeamPart]:
    groups: dict[tuple[str | None, ...], list[Event]] = {}
    for event in events:
        key = tuple([event.event if name == "alertname" else event.labels.get(name) for name in split_by])
        groups.setdefault(key, []).append(event)
    parts = []
    for key, group in groups.items():
        lead = _worst([event for event in group if event == cause] + group)
        ends = [event.end for event in group if event.severity == lead.severity]
        ended = None if None in ends else max(filter(None, ends), default=None)
        parts.append(TeamPart(stable_id(key), _item(lead), lead.severity, lead.annotations, ended))
    return parts


def _warning(warning: Prediction) -> dict[str, Any]:
    lines = [f"Because {_name(event)} started at {_clock(event.began)}." for event in warning.because]
    lines.append(_OUTCOMES.get(warning.outcome, f"Expected by {_clock(warning.by)}."))
    came_true = warning.outcome == "came_true"
    details = {
        "expected": _expected(warning.expected),
        "probability": round(warning.probability, 3),
        "by": format_time(warning.by),
        "because": [_occurrence(event) for event in warning.because],
        "rule": warning.rule,
        "outcome": warning.outcome,
    }
    title = f"{warning.expected} {'was' if came_true else 'is'} expected {_when(warning)}"
    return {"title": title, "lines": lines, "details": details, "came_true": int(came_true)}


def _when(warning: Prediction) -> str:
    soon = f"within {format_duration(warning.by - warning.time)}"
    if warning.likely_at is not None:
        soon = f"in about {format_duration(warning.likely_at - warning.time)}"
    return f"{soon} ({warning.probability:.0%})"


def _absence(absence: Absence) -> dict[str, Any]:
    because = [_occurrence(event) for event in absence.because]
    details = {"expected": _expected(absence.expected), "reason": absence.reason, "because": because}
    return {"title": absence.summary, "lines": [f"Overdue since {_clock(absence.time)}."], "details": details}


def _event_line(event: Event, shared: Labels) -> str:
    """With the labels that set it apart."""
    labels = {
        name: value for name, value in event.labels.items() if name not in shared and value != event.host
    }
    line = (
        f"{_clock(event.began)} {shorten(str(Item(host=event.host, event=event.event, labels=labels)), 240)}"
    )
    if event.detail:
        line += f" ({event.detail})"
    if event.end is not None and event.end > event.time:
        line += ", expired" if event.expired else ", ended"
    return line


def _labels_line(labels: Labels) -> list[str]:
    return ["Labels: " + ", ".join(f"{name}={value}" for name, value in labels.items())] if labels else []


def _some(names: Iterable[str], total: int, most: int = _MAX_NAMED) -> str:
    """
    >>> _some("abcde", 5), _some("ab", 2)
    ('a, b, c and 2 more', 'a and b')
    """
    return in_words([*islice(names, most), *([f"{total - most:,} more"] if total > most else [])])


def _listed(lines: list[str], total: int) -> list[str]:
    return lines if total <= len(lines) else [*lines, f"… and {total - len(lines):,} more"]


def _worst(events: list[Event]) -> Event:
    return max(events, key=lambda event: SEVERITIES.index(event.severity))


def _clean(line: str) -> str:
    """A line that ends in an address is left longer, since half an address is of no use."""
    is_link = line.partition(":")[0] in _LINKS
    return one_line(shorten(line, _MAX_URL_CHARACTERS + 20 if is_link else _MAX_LINE_CHARACTERS))


def _name(event: Event) -> str:
    return f"{event.host} {event.event}"


def _item(event: Event) -> Item:
    return Item(host=event.host, event=event.event, labels=event.labels)


def _clock(time: float) -> str:
    return format_time(int(time))


def _expected(item: Item) -> dict[str, Any]:
    return {"host": item.host, "event": item.event} | ({"labels": item.labels} if item.labels else {})


def _occurrence(event: Event) -> dict[str, Any]:
    return {
        "time": format_time(event.time),
        "onset": format_time(event.began),
        "host": event.host,
        "event": event.event,
        "severity": event.severity,
        "labels": event.labels,
        "annotations": event.annotations,
    }
