"""An incident's events as a few rows in order of onset: one for each thing, or for many that are alike."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from knockon.core.alerts import Suspect
from knockon.core.events import SEVERITIES, Severity
from knockon.server.web.api.alert_views import IncidentView
from knockon.server.web.api.views import EventView, things_of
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
    events: list[EventView]  # by onset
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


def timeline_of(incident: IncidentView, now: float) -> IncidentTimeline:
    """The suspects' rows are always there. Of the others, the earliest are."""
    leading = incident.suspects[:1] if not incident.unsure else ()
    suspected = {each.name for each in worth_showing(incident.suspects)}
    groups = _grouped(incident.events, suspected)
    kept = set(sorted(groups, key=suspected.isdisjoint)[:MAX_ROWS])
    last = incident.resolved_at.timestamp() if incident.resolved_at else now
    axis = _axis([*incident.events, *incident.changes], last if incident.firing else None)
    rows = [
        TimelineRow(
            list(things),
            events,
            list(Counter(each.event for each in events).items()),
            max((each.severity for each in events), key=SEVERITIES.index),
            marks_of(events, axis, last),
            any(each.name in things for each in leading),
        )
        for things, events in groups.items()
        if things in kept
    ]
    return IncidentTimeline(rows, axis, len(incident.events) - sum(len(row.events) for row in rows))


def marks_of(events: list[EventView], axis: TimeAxis, now: float) -> list[Mark]:
    """One for each percent of the axis at which an event fired, with the longest span among those."""
    marks: dict[int, Mark] = {}
    for event in events:
        end = event.end.timestamp() if event.end else now if event.active else event.time.timestamp()
        mark = Mark(
            axis.x(event.onset.timestamp()), axis.x(event.time.timestamp()), axis.x(end), event.severity
        )
        known = marks.setdefault(round(mark.fired), mark)
        marks[round(mark.fired)] = Mark(
            min(known.onset, mark.onset),
            known.fired,
            max(known.end, mark.end),
            max(known.severity, mark.severity, key=SEVERITIES.index),
        )
    return list(marks.values())


def _grouped(events: list[EventView], suspected: Collection[str]) -> dict[tuple[str, ...], list[EventView]]:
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
    by_first: defaultdict[str, list[EventView]] = defaultdict(list)
    for name, event in zip(names, events, strict=True):
        by_first[folded.get(name, [name])[0]].append(event)
    return {tuple(folded.get(name, [name])): own for name, own in by_first.items()}


def _axis(events: list[EventView], until: float | None) -> TimeAxis:
    """It follows what still fires only so far that the onsets keep a third of it."""
    first = min(each.onset for each in events).timestamp()
    fired = max(each.time for each in events).timestamp()
    ended = until or max(each.end or each.time for each in events).timestamp()
    span = max(fired - first, _SHORTEST_SPAN_S)
    span = min(max(ended - first, span), 3 * span)
    return TimeAxis(first - 0.03 * span, first + 1.05 * span)
