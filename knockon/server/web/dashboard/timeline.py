"""An incident's events as a few rows in order of onset: one for each thing, or for many that are alike."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from knockon.core.alerts import Incident, Suspect
from knockon.core.events import SEVERITIES, Event, Severity
from knockon.server.web.api.views import things_of
from knockon.server.web.dashboard.charts import TimeAxis

MAX_ROWS = 30
LEAST_FOLDED = 4  # things with the same kinds of alert
_SHORTEST_SPAN_S = 20
_LEAST_CHANCE = 0.02


class Mark(NamedTuple):
    """An event on a row's track, in percent of the axis."""

    onset: float
    fired: float
    end: float
    severity: Severity


class TimelineRow(NamedTuple):
    things: list[str]
    events: list[Event]  # by onset
    kinds: list[tuple[str, int]]
    severity: Severity
    marks: list[Mark]
    is_suspect: bool


class IncidentTimeline(NamedTuple):
    rows: list[TimelineRow]
    axis: TimeAxis
    left_out: int  # events


def worth_showing(suspects: Sequence[Suspect]) -> list[Suspect]:
    """The first suspect, and the next two if they have any chance."""
    return [*suspects[:1], *(each for each in suspects[1:3] if each.probability >= _LEAST_CHANCE)]


def timeline_of(incident: Incident, by_onset: list[Event], now: float) -> IncidentTimeline:
    """The suspects' rows are always there. Of the others, the earliest are."""
    suspected = {each.name for each in worth_showing(incident.suspects)}
    groups = _grouped(by_onset, suspected)
    kept = set(sorted(groups, key=suspected.isdisjoint)[:MAX_ROWS])
    last = incident.resolved_at or now
    axis = _axis([*by_onset, *incident.changes], last)
    rows = [
        TimelineRow(
            list(things),
            events,
            list(Counter(each.event for each in events).items()),
            max((each.severity for each in events), key=SEVERITIES.index),
            marks_of(events, axis, last),
            not incident.unsure and any(each.name in things for each in incident.suspects[:1]),
        )
        for things, events in groups.items()
        if things in kept
    ]
    return IncidentTimeline(rows, axis, len(by_onset) - sum(len(row.events) for row in rows))


def marks_of(events: list[Event], axis: TimeAxis, now: float) -> list[Mark]:
    """One for each percent of the axis at which an event fired, with the longest span among those."""
    by_percent, step = defaultdict(list), (axis.until - axis.since) / 100
    for each in events:
        by_percent[(each.time - axis.since) // step].append(
            (each.began, each.time, _end(each, now), each.severity)
        )
    return [
        Mark(axis.x(min(onsets)), axis.x(fired[0]), axis.x(max(ends)), max({*levels}, key=SEVERITIES.index))
        for onsets, fired, ends, levels in (zip(*each, strict=True) for each in by_percent.values())
    ]


def _end(event: Event, now: float) -> float:
    return event.end or (now if event.lasting else event.time)


def _grouped(events: list[Event], suspected: Collection[str]) -> dict[tuple[str, ...], list[Event]]:
    """Each event is under its service, unless it has none or its host is a suspect."""
    names = [each.host if each.host in suspected else things_of(each)[-1] for each in events]
    kinds: defaultdict[str, set[str]] = defaultdict(set)
    for name, event in zip(names, events, strict=True):
        kinds[name].add(event.event)
    alike: defaultdict[frozenset[str], list[str]] = defaultdict(list)
    for name in kinds:
        if name not in suspected:
            alike[frozenset(kinds[name])].append(name)
    folded = {name: same for same in alike.values() if len(same) >= LEAST_FOLDED for name in same}
    by_first: defaultdict[str, list[Event]] = defaultdict(list)
    for name, event in zip(names, events, strict=True):
        by_first[folded.get(name, [name])[0]].append(event)
    return {tuple(folded.get(name, [name])): own for name, own in by_first.items()}


def _axis(events: list[Event], now: float) -> TimeAxis:
    """It follows what still fires only so far that the onsets keep a third of it."""
    first, fired = min(each.began for each in events), max(each.time for each in events)
    ended = max(_end(each, now) for each in events)
    span = max(fired - first, _SHORTEST_SPAN_S)
    span = min(max(ended - first, span), 3 * span)
    return TimeAxis(first - 0.03 * span, first + 1.05 * span)
