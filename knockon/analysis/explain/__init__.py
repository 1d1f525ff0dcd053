"""What broke in a period, from its events and metrics together."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from knockon.analysis.explain.departures import Departure, departures
from knockon.analysis.explain.evidence import metric_evidence, telling_departures
from knockon.core.alerts import Suspect
from knockon.core.errors import InputError, did_you_mean
from knockon.core.events import Event
from knockon.core.labels import bare_name
from knockon.core.things import Topology
from knockon.scoring import LiveScorer
from knockon.scoring.incidents.suspects.case import Case
from knockon.scoring.incidents.suspects.ranking import rank

BEFORE_S = 3600
"""How long before the period a change, or trouble that lasts into it, may have begun."""

_EARLIER_S = (BEFORE_S / 3, BEFORE_S)
_ROUTINE_SHARE, _LEAST_ROUTINE = 0.25, 5  # of the earlier periods, and their number
_COMMON_KIND = 0.1  # alerts a period, on any host


@dataclass
class Explanation:
    start: float
    end: float
    suspects: list[Suspect]  # none when nothing stands out
    events: list[Event]  # that fired in the period or lasted into it, by onset
    changes: list[Event]
    metrics: list[Departure]  # the most telling of each host that has one, the weightiest first


def explain(
    events: Iterable[Event],
    samples: pa.Table | None,
    start: float,
    end: float,
    symptom: tuple[str, str] | None = None,
    topology: Topology | None = None,
) -> Explanation:
    """`events` are in order of time. Those before `start` teach what is usual, as earlier samples do.

    `symptom` is the host and attribute in which the trouble was noticed.
    """
    history, own, changes = list[Event](), list[Event](), list[Event]()
    for event in events:
        if event.severity == "change" and start - BEFORE_S <= event.time <= end:
            changes.append(event)
        if event.severity != "change" and _is_in(event, start, end):
            own.append(event)
        elif event.time < start:
            history.append(event)
    scorer = LiveScorer(topology=topology)
    scorer.replay(history)
    noticed, telling = _metrics(samples, start, end, symptom, {each.host for each in (*own, *changes)})
    unusual = _without_routine([each for each in own if each.severity != "info"], history, start, end)
    case = Case(unusual, topology, scorer.incidents.habits, changes)
    is_quiet = not telling and _is_background(unusual, history, start, end)
    suspects = [] if is_quiet else rank(case, metric_evidence(telling, noticed))
    own.sort(key=lambda each: each.began)
    return Explanation(start, end, suspects, own, changes, list(telling.values()))


def _is_in(event: Event, start: float, end: float) -> bool:
    if event.time >= start:
        return event.began <= end
    return event.time >= start - BEFORE_S and (event.lasting if event.end is None else event.end > start)


def _without_routine(own: list[Event], history: list[Event], start: float, end: float) -> list[Event]:
    """An alert that fires in many such periods says nothing by firing in this one."""
    if not history:
        return own
    periods = {(each.host, each.event, (start - each.time) // (end - start)) for each in history}
    seen = Counter((host, kind) for host, kind, _ in periods)
    routine = max(_LEAST_ROUTINE, _ROUTINE_SHARE * (start - history[0].time) / (end - start))
    return [each for each in own if seen[each.host, each.event] < routine]


def _is_background(own: list[Event], history: list[Event], start: float, end: float) -> bool:
    """Whether these are only warnings of common kinds, in about their usual numbers."""
    periods = (start - history[0].time) / (end - start) if history else 1
    earlier = Counter(each.event for each in history)
    for kind, count in Counter(each.event for each in own).items():
        usual = earlier[kind] / periods
        if earlier[kind] < _LEAST_ROUTINE or usual < _COMMON_KIND or count > usual + 3 * usual**0.5 + 1:
            return False
    return all(each.severity != "critical" for each in own)


def _metrics(
    samples: pa.Table | None, start: float, end: float, symptom: tuple[str, str] | None, alerting: set[str]
) -> tuple[Departure | None, dict[str, Departure]]:
    """The symptom and the telling metrics. Older trouble shows only against a still older level."""

    def host(name: str) -> str:  # Labels and topologies name it without its port.
        return name if name in alerting else bare_name(name)

    def moved_since(first: float) -> list[Departure]:
        return list(departures(samples, first, end, host)) if samples else []

    moved = moved_since(start)
    noticed = _find(moved, host(symptom[0]), symptom[1]) if symptom else None
    telling = telling_departures(moved, noticed)
    for earlier_s in _EARLIER_S if moved and not telling else ():
        moved = moved_since(start - earlier_s)
        same = next((each for each in moved if noticed and each.series == noticed.series), None)
        if (same or not symptom) and (found := telling_departures(moved, same, lasting_into=start)):
            return same, found
    return noticed, telling


def _find(moved: list[Departure], host: str, attribute: str) -> Departure:
    if not moved:
        raise InputError("--symptom: there are no samples in this period")
    # Two ports of one host may have the same attribute.
    by_ratio = sorted((each for each in moved if each.host == host), key=lambda each: each.ratio)
    if not (own := {each.attribute: each for each in by_ratio}):
        hint = did_you_mean(host, sorted({each.host for each in moved})[:1000])
        raise InputError(f"--symptom: {host!r} has no samples in this period; {hint}")
    if attribute not in own:
        raise InputError(
            f"--symptom: {host!r} has no {attribute!r} in this period; {did_you_mean(attribute, own)}"
        )
    return own[attribute]
