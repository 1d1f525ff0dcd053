"""An incident in words: its suspect and why, the receiver's own part, and its alerts."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import attrgetter
from typing import Any

from knockon.core.alerts import Incident, Prediction
from knockon.core.events import SEVERITIES, Event, Item, Labels
from knockon.core.words import first_few, in_words
from knockon.notify.notices import one_line, shorten
from knockon.notify.shares import ReceiverShare
from knockon.notify.wording.phrases import (
    MAX_LISTED,
    clock,
    event_details,
    event_name,
    how_soon,
    labels_line,
    with_the_rest_counted,
)

MAX_EVENTS_IN_DETAILS = 100

_MAX_LINE_CHARACTERS = 1000
_MAX_URL_CHARACTERS = 2000
_MAX_REASONS = _MAX_CHANGES = 3
_OWNER_LABELS = ("team", "owner")
_LINKS = {"Runbook": ("runbook_url", "runbook"), "Dashboard": ("dashboard_url",), "Source": ("source_url",)}
_WEB_ADDRESS = re.compile(r"https?://[^\s/]\S*", re.IGNORECASE)


class IncidentWording:
    """Works out once what all receivers are told alike."""

    def __init__(self, incident: Incident, warnings: Sequence[Prediction]) -> None:
        self._incident = incident
        by_onset = sorted(incident.events, key=attrgetter("began"))
        self._firsts = _first_of_each_series(by_onset)
        self._places = {id(event): place for place, event in enumerate(self._firsts)}
        self._warning_lines = list(_warning_lines(incident, warnings))
        self._details = {
            "cause": event_details(incident.cause),
            "suspects": [
                {"name": each.name, "labels": each.labels, "probability": each.probability, "why": each.why}
                for each in incident.suspects
            ],
            "events": list(map(event_details, by_onset[:MAX_EVENTS_IN_DETAILS])),
            "event_count": len(by_onset),
            "pages": incident.pages,
            "merged_into": incident.merged_into,
        }

    def fields(self, share: ReceiverShare) -> dict[str, Any]:
        """Those of a receiver's notice. Its own events lead if the cause is somebody else's."""
        incident, cause = self._incident, self._incident.cause
        places = {self._places.get(id(event), -1) for event in share.events} - {-1}
        own = [self._firsts[place] for place in sorted(places)] or share.events[:1]
        title, lines = incident.title, list(_state_lines(incident, share))
        lead, owner, ordered = cause, "", iter(self._firsts)
        if own and not (share.owns_suspect or incident.unsure or cause in share.events):
            lead, owner = max(own, key=lambda each: SEVERITIES.index(each.severity)), _owner(cause, share)
            title = (
                f"{first_few([event_name(lead)], len(own), 1)}; suspect: {_suspect(incident)} {cause.event}"
            )
            title += f" ({owner})" if owner else ""
            lines.append(f"Your part: {first_few(map(event_name, own), len(own))}.")
            ordered = chain(own, (event for place, event in enumerate(self._firsts) if place not in places))
        notes, links = _annotations([lead, cause, *own[:MAX_LISTED]])
        labels = _shared_labels(share.events or incident.events)
        lines += [*_suspect_lines(incident, owner), *self._warning_lines, *notes, *labels_line(labels)]
        lines += with_the_rest_counted(
            [_event_line(each, labels) for each in islice(ordered, MAX_LISTED)], len(self._firsts)
        )
        return {
            "subject": cause.item,
            "title": title,
            "lines": lines,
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


def clean_line(line: str) -> str:
    """A line that ends in an address is left longer, since half an address is of no use."""
    is_link = line.partition(":")[0] in _LINKS
    return one_line(shorten(line, _MAX_URL_CHARACTERS + 20 if is_link else _MAX_LINE_CHARACTERS))


def _first_of_each_series(events: list[Event]) -> list[Event]:
    firsts, by_name, others = [], dict[tuple[str, str], Event](), set()
    for event in events:
        # Hashing labels is slow, so it is left to events whose host and kind do not set them apart.
        first = by_name.setdefault((event.host, event.event), event)
        if first is not event:
            if first.labels == event.labels or (series := event.series) in others:
                continue
            others.add(series)
        firsts.append(event)
    return firsts


def _warning_lines(incident: Incident, warnings: Sequence[Prediction]) -> Iterator[str]:
    ranked = sorted(warnings, key=lambda each: (-SEVERITIES.index(each.severity), -each.probability))
    pending = [each for each in ranked if each.outcome == "pending"]
    if pending and incident.resolved_at is None:
        yield f"Likely next: {first_few((f'{w.expected} {how_soon(w)}' for w in pending), len(pending))}."
    if true := list(dict.fromkeys(each.expected for each in ranked if each.outcome == "came_true")):
        yield f"Came true, as warned: {first_few(map(str, true), len(true))}."


def _state_lines(incident: Incident, share: ReceiverShare) -> Iterator[str]:
    if incident.merged_into:
        yield "It turned out to be part of another incident, and goes on there."
    elif incident.resolved_by:
        yield f"Resolved by {incident.resolved_by}."
    elif share.recovered and incident.resolved_at is None:
        which = "critical alerts" if any(each.end is None for each in share.events) else "alerts"
        what = "were split off" if share.ended is None else "have ended"
        yield f"The {which} that you were told of {what}. Others keep the incident open."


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
        yield f"Affected: {first_few(incident.affected, len(incident.affected), 10)}."
    for change in incident.changes[:_MAX_CHANGES]:
        yield f"Changed just before: {event_name(change)} at {clock(change.time)}."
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


def _event_line(event: Event, shared: Labels) -> str:
    """With the labels that set it apart."""
    labels = {
        name: value for name, value in event.labels.items() if name not in shared and value != event.host
    }
    line = (
        f"{clock(event.began)} {shorten(str(Item(host=event.host, event=event.event, labels=labels)), 240)}"
    )
    if event.detail:
        line += f" ({event.detail})"
    if event.end is not None and event.end > event.time:
        line += ", expired" if event.expired else ", ended"
    return line
