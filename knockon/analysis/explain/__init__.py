"""What broke in a period, from its events and metrics together."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from knockon.analysis.explain.departures import Departure, departures
from knockon.analysis.explain.evidence import metric_evidence, telling_departures
from knockon.core.alerts import Suspect
from knockon.core.errors import InputError, did_you_mean
from knockon.core.events import Event
from knockon.core.things import Topology
from knockon.scoring import LiveScorer
from knockon.scoring.incidents.suspects.case import Case
from knockon.scoring.incidents.suspects.ranking import rank

CHANGES_BEFORE_S = 3600


@dataclass
class Explanation:
    start: float
    end: float
    suspects: list[Suspect]  # none when nothing stands out
    events: list[Event]  # that began in the period, by onset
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
    history = list(events)
    scorer = LiveScorer(topology=topology)
    scorer.replay(event for event in history if event.time < start)
    changes = [
        each for each in history if each.severity == "change" and start - CHANGES_BEFORE_S <= each.time <= end
    ]
    own = [each for each in history if each.severity != "change" and each.began <= end and each.time >= start]
    moved = list(departures(samples, start, end)) if samples else []
    noticed = _find(moved, *symptom) if symptom else None
    telling = telling_departures(moved, noticed)
    case = Case(own, topology, scorer.incidents.habits, changes)
    suspects = rank(case, metric_evidence(telling, noticed)) if own or telling else []
    own.sort(key=lambda each: each.began)
    return Explanation(start, end, suspects, own, changes, list(telling.values()))


def _find(moved: list[Departure], host: str, attribute: str) -> Departure:
    if not moved:
        raise InputError("--symptom: there are no samples in this period")
    if not (own := {each.attribute: each for each in moved if each.host == host}):
        hosts = sorted({each.host for each in moved})[:1000]
        raise InputError(f"--symptom: {host!r} has no samples in this period; {did_you_mean(host, hosts)}")
    if attribute not in own:
        raise InputError(
            f"--symptom: {host!r} has no {attribute!r} in this period; {did_you_mean(attribute, own)}"
        )
    return own[attribute]
