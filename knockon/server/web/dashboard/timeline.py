"""An incident as it is read: what broke first, what followed from what, and what is about to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from knockon.core.events import SEVERITIES, Item
from knockon.server.web.api.alert_views import EvidenceView, IncidentView, WarningView
from knockon.server.web.api.views import Occurrence
from knockon.server.web.dashboard.charts import TimeAxis

STEPS_IN_BRIEF = 6
_SHORTEST_SPAN_S = 20


@dataclass(eq=False)
class Step:
    """An item that has started, with its repeats, or one that is expected to."""

    item: Item
    occurrences: list[Occurrence] = field(default_factory=list)
    evidence: EvidenceView | None = None
    warning: WarningView | None = None
    parent: "Step | None" = None
    effects: list["Step"] = field(default_factory=list)

    @property
    def depth(self) -> int:
        return sum(1 for _ in _lineage(self.parent))


class Story(NamedTuple):
    incident: IncidentView
    steps: list[Step]  # each under its cause
    axis: TimeAxis
    more_events: int


def most_pressing(incidents: list[IncidentView], pending: list[WarningView], now: float) -> list[Story]:
    """Each incident in brief. Among equally grave ones, those that spread come before lone events."""
    by_cause = defaultdict(list)
    for warning in pending:
        for cause in warning.because:
            by_cause[_item(cause)].append(warning)
    stories = []
    for incident in incidents:
        related = {each.id: each for event in incident.events for each in by_cause.get(_item(event), ())}
        stories.append(tell(incident, related.values(), now, STEPS_IN_BRIEF))
    return sorted(
        stories, key=lambda each: (-SEVERITIES.index(each.incident.severity), -min(len(each.steps), 3))
    )


def tell(incident: IncidentView, pending: Iterable[WarningView], now: float, most_steps: int) -> Story:
    steps = _started(incident, most_steps)
    shown = [each for step in steps.values() for each in step.occurrences]
    expected = _expected(steps, pending, most_steps) if incident.state == "open" else []
    for step in (*steps.values(), *expected):
        if step.parent:
            step.parent.effects.append(step)
    times = [moment.timestamp() for each in shown for moment in (each.time, each.end) if moment]
    if incident.state == "open":
        times += [
            now,
            *((step.warning.likely_at or step.warning.by).timestamp() for step in expected if step.warning),
        ]
    span = max(max(times) - min(times), _SHORTEST_SPAN_S)
    axis = TimeAxis(min(times) - 0.03 * span, min(times) + 1.08 * span)
    roots = [step for step in steps.values() if step.parent is None]
    return Story(incident, list(_depth_first(roots)), axis, incident.event_count - len(shown))


def _started(incident: IncidentView, most_steps: int) -> dict[Item, Step]:
    reasons = {(_item(each.event), each.event.time): each for each in incident.evidence}
    steps = {_item(incident.cause): Step(_item(incident.cause))}
    for event in incident.events:
        item = _item(event)
        if item not in steps and len(steps) < most_steps:
            steps[item] = Step(item, evidence=reasons.get((item, event.time)))
        if item in steps:
            steps[item].occurrences.append(event)
    for step in steps.values():
        step.occurrences = step.occurrences or [incident.cause]
        parent = _last_cause(steps, step.evidence.after if step.evidence else [])
        if step not in _lineage(parent):  # Rules may form a cycle, and a story may not.
            step.parent = parent
    return steps


def _expected(steps: dict[Item, Step], pending: Iterable[WarningView], most: int) -> list[Step]:
    started = {(step.item, each.time) for step in steps.values() for each in step.occurrences}
    own = [each for each in pending if any((_item(cause), cause.time) in started for cause in each.because)]
    return [Step(each.expected, warning=each, parent=_last_cause(steps, each.because)) for each in own[:most]]


def _last_cause(steps: dict[Item, Step], causes: list[Occurrence]) -> Step | None:
    known = [cause for cause in causes if _item(cause) in steps]
    return steps[_item(max(known, key=lambda cause: cause.time))] if known else None


def _lineage(step: Step | None) -> Iterator[Step]:
    while step:
        yield step
        step = step.parent


def _depth_first(roots: list[Step]) -> Iterator[Step]:
    stack = roots[::-1]
    while stack:
        yield (step := stack.pop())
        stack += reversed(step.effects)


def _item(event: Occurrence) -> Item:
    return Item(host=event.host, event=event.event)
