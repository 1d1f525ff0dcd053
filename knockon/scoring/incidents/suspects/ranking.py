"""Adding up the evidence on each thing, and turning it into probabilities."""

import math
from collections.abc import Mapping, Sequence
from operator import itemgetter

from knockon.core.alerts import Suspect
from knockon.core.events import Event
from knockon.scoring.incidents.suspects import change, containment, dependencies, onset, rarity, rules
from knockon.scoring.incidents.suspects.case import Case, PossibleCause, SuspectEvidence

EVIDENCE: tuple[SuspectEvidence, ...] = (rarity, containment, onset, dependencies, change, rules)

MOST_SUSPECTS = 5
UNSEEN = 0.1
"""The least chance that the cause is none of the things that the evidence points at."""

_LEAST_PROBABILITY = 0.005  # of a suspect after the third
_IF_THIN = 0.8
_WORTH_SAYING = 0.3

_first, _second = itemgetter(0), itemgetter(1)


def rank(
    case: Case, extra: Sequence[SuspectEvidence] = (), silent: Mapping[str, float] | None = None
) -> list[Suspect]:
    """The likeliest causes of a case's events. `silent` has the chances of causes that raise no alert.

    >>> slow = [Event(60, host, "HighLatency") for host in ("web1", "web2", "web3")]
    >>> first = rank(Case([Event(0, "db1", "DiskSaturated"), *slow]))[0]
    >>> first.name, first.why[1]
    ('db1', 'Its alerts began 60 s before the rest.')
    """
    totals: dict[str, float] = {}
    said = []
    for evidence in (*EVIDENCE, *extra):
        if odds := evidence.log_odds(case):
            said.append((evidence, odds))
            for name, each in odds.items():
                totals[name] = totals.get(name, 0.0) + each
    suspects: list[Suspect] = []
    by_name = sorted(_chances(case, totals, silent).items())
    for name, probability in sorted(by_name, key=_second, reverse=True)[:MOST_SUSPECTS]:
        if len(suspects) >= 3 and probability < _LEAST_PROBABILITY:
            break
        candidate = case.candidate(name)
        weighty = [
            (odds[name], each.sentence(case, candidate))
            for each, odds in said
            if odds.get(name, 0.0) > _WORTH_SAYING
        ]
        why = list(map(_second, sorted(weighty, key=_first, reverse=True) if len(weighty) > 1 else weighty))
        if silent and name in silent:
            why.append("It has caused incidents here without raising an alert.")
        suspects.append(as_suspect(case, candidate, probability, why or ["It is among the alerting things."]))
    return suspects


def _chances(case: Case, totals: dict[str, float], silent: Mapping[str, float] | None) -> dict[str, float]:
    """From log odds. Some is left for a cause that nothing points at."""
    chances = {}
    if totals:
        first, highest = max(totals.items(), key=_second)
        # With few hosts to compare, a thing that is caught up in most storms is likely a victim again.
        thin = 2 / len(case.subjects) if len(case.subjects) > 2 else 1.0
        seen = 1.0 - UNSEEN - _IF_THIN * thin * case.habits.share_of_storms(first)
        ratios = [math.exp(total - highest) for total in totals.values()]
        scale = seen / math.fsum(ratios) * (1.0 - sum(silent.values()) if silent else 1.0)
        chances = dict(zip(totals, map(scale.__mul__, ratios), strict=True))
    for name, chance in silent.items() if silent else ():
        chances[name] = chances.get(name, 0.0) + (1 - UNSEEN) * chance
    return chances


def as_suspect(case: Case, candidate: PossibleCause, probability: float, why: Sequence[str]) -> Suspect:
    level = "change" if case.changes and change.likeliest(case, candidate) else candidate.label
    hosts = tuple(sorted(candidate.hosts))
    return Suspect(candidate.name, candidate.labels, round(probability, 3), tuple(why), level, hosts)


def most_telling(case: Case, candidate: PossibleCause) -> Event | None:
    """What points most at a thing: a change to it, the root of a chain of rules, or a rare alert."""
    if case.changes and (found := change.likeliest(case, candidate)):
        return found
    for root in case.roots:
        if root.host in candidate.hosts and root.severity != "change":
            return candidate.alerts.get(root.event, {}).get(root.host)
    if len(candidate.weights) < 2 and len(candidate.hosts) < 2:
        return candidate.first
    heaviest = max(candidate.weights.values())
    own = [kind for kind, hosts in candidate.alerts.items() if candidate.name in hosts]
    # Kinds are in order of onset, and of two that weigh much the same the earlier says more.
    kind = next(kind for kind in (*own, *candidate.weights) if candidate.weights[kind] >= heaviest / 2)
    hosts = candidate.alerts[kind]
    return hosts.get(candidate.name) or next(iter(hosts.values()))
