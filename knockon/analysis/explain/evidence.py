"""What metrics say of each host, as further evidence for the suspects model."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from knockon.analysis.explain.departures import Departure
from knockon.core.times import format_time
from knockon.render.templating import number
from knockon.scoring.incidents.suspects.case import Case, PossibleCause, SuspectEvidence

_STANDS_OUT = 3.0  # times its usual movement, for one series; more series are held to more
_FOR_EACH_TENFOLD = 0.5
_RELATED, _IN_STEP = 0.5, 0.9  # correlations

# Log odds:
_FOR_SIZE = 0.7  # for each e-fold
_FOR_LIKENESS = 4.0
_IN_PLACE_OF_AN_ALERT = 4.5  # or any alert would outweigh a cause that nobody wrote a rule for
_FOR_THE_SAME_ATTRIBUTE = 2.0
_FOR_DEPENDANTS = 3.0  # for each e-fold of them
_AGAINST_A_DEPENDENCY = 4.0
_AGAINST_NO_PATH = 3.0


def telling_departures(
    moved: list[Departure], symptom: Departure | None, lasting_into: float | None = None
) -> dict[str, Departure]:
    """For each host with a metric that stands out, the one that says most; the weightiest first.

    Beside a symptom, only what moves with it counts, and what moves in step with it needs to move less.
    """
    least = _STANDS_OUT + _FOR_EACH_TENFOLD * math.log10(len(moved) or 1)

    def tells(each: Departure) -> bool:
        if symptom is None:
            return each.ratio >= least
        needed = _RELATED if each.ratio >= least else _IN_STEP if symptom.ratio > 1 else math.inf
        return likeness(each, symptom) >= needed

    found = [each for each in moved if each.ratio >= least / 2 and tells(each)]
    if lasting_into is not None:
        found = [each for each in found if each.lasts_into(lasting_into)]
    telling: dict[str, Departure] = {}
    for each in sorted(found, key=lambda each: (-_weight(each, symptom), each.host, each.attribute)):
        telling.setdefault(each.host, each)
    return telling


def metric_evidence(telling: Mapping[str, Departure], symptom: Departure | None) -> list[SuspectEvidence]:
    return [_Movement(telling, symptom), _Propagation(telling, symptom)]


def likeness(one: Departure, other: Departure) -> float:
    """How closely two metrics move together, in either direction: the size of their correlation."""
    known = ~np.isnan(one.values + other.values)
    if known.sum() < 3:
        return 0.0
    first, second = (each.values[known] - each.values[known].mean() for each in (one, other))
    return float(abs(first @ second) / (math.sqrt((first @ first) * (second @ second)) or math.inf))


class _Movement(NamedTuple):
    """One of its metrics moved far more than it usually does, and in step with the symptom."""

    telling: Mapping[str, Departure]
    symptom: Departure | None

    def log_odds(self, case: Case) -> dict[str, float]:
        odds = {host: _weight(each, self.symptom) for host, each in self.telling.items()}
        if self.symptom and self.symptom.host in odds:  # That it is like itself says nothing.
            odds[self.symptom.host] -= _FOR_LIKENESS * (self.telling[self.symptom.host] is self.symptom)
        for name, candidate in case.candidates.items():
            if name not in odds and candidate.hosts:
                odds[name] = sum(odds.get(host, 0.0) for host in candidate.hosts) / len(candidate.hosts)
        for host in self.telling:
            if not (host in case.subjects or (host in case.candidates and case.candidates[host].alerts)):
                odds[host] += _IN_PLACE_OF_AN_ALERT
        return odds

    def sentence(self, case: Case, candidate: PossibleCause) -> str:
        moved = self.telling.get(candidate.name) or next(_of(self.telling, sorted(candidate.hosts)))
        whose = "Its" if moved.host == candidate.name else f"On {moved.host},"
        if moved.form == "presence":
            return f"{whose} {moved.name} stopped coming at {format_time(round(moved.onset))}."
        said = f"{whose} {moved.name} went from {number(moved.level)} to {number(moved.peak)}"
        if self.symptom and moved is not self.symptom and likeness(moved, self.symptom) >= _IN_STEP:
            said += ", in step with the symptom"
        return f"{said}: {number(round(moved.ratio, 1))} times as far as it usually moves."


class _Propagation(NamedTuple):
    """What depends on it moved the same way, and what it depends on did not."""

    telling: Mapping[str, Departure]
    symptom: Departure | None

    def log_odds(self, case: Case) -> dict[str, float]:
        topology, symptom, odds = case.topology, self.symptom, {}
        for host, moved in self.telling.items() if topology.directed else ():
            above = topology.all_dependants(host)
            below = _of(self.telling, topology.depends_on.get(host, ()))
            explains = sum(_explains(moved, each) for each in _of(self.telling, above))
            explained = max((_explains(each, moved) for each in below), default=0.0)
            odds[host] = _FOR_DEPENDANTS * math.log1p(explains) - _AGAINST_A_DEPENDENCY * explained
            if symptom and symptom.host in topology.depends_on and symptom.host not in {host, *above}:
                odds[host] -= _AGAINST_NO_PATH
        return odds

    def sentence(self, case: Case, candidate: PossibleCause) -> str:
        count = len(case.topology.all_dependants(candidate.name) & self.telling.keys())
        return f"Metrics moved too on {count:,} of the things that depend on it."


def _weight(moved: Departure, symptom: Departure | None) -> float:
    odds = _FOR_SIZE * math.log(moved.ratio)
    if symptom is None:
        return odds + _FOR_LIKENESS / 2
    same = moved.attribute == symptom.attribute
    return odds + _FOR_LIKENESS * likeness(moved, symptom) ** 2 + _FOR_THE_SAME_ATTRIBUTE * same


def _explains(cause: Departure, effect: Departure) -> float:
    """From 0 to 1. Latency explains latency better than another attribute does."""
    return likeness(cause, effect) ** 2 / (1 if cause.attribute == effect.attribute else 3)


def _of(telling: Mapping[str, Departure], hosts: Iterable[str]) -> Iterator[Departure]:
    return (telling[host] for host in hosts if host in telling)
