"""Adding up the evidence on each thing, and turning it into probabilities."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from heapq import nlargest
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


def rank(
    case: Case, extra: Sequence[SuspectEvidence] = (), silent: Mapping[str, float] | None = None
) -> list[Suspect]:
    """The likeliest causes of a case's events. `silent` has the chances of causes that raise no alert.

    >>> slow = [Event(60, host, "HighLatency") for host in ("web1", "web2", "web3")]
    >>> first = rank(Case([Event(0, "db1", "DiskSaturated"), *slow]))[0]
    >>> first.name, first.why[1]
    ('db1', 'Its alerts began 60 s before the rest.')
    """
    said = [(evidence, odds) for evidence in (*EVIDENCE, *extra) if (odds := evidence.log_odds(case))]
    totals: defaultdict[str, float] = defaultdict(float)
    for _, odds in said:
        for name, each in odds.items():
            totals[name] += each
    highest, silent = max(totals.values(), default=0.0), silent or {}
    chances = {name: math.exp(total - highest) for name, total in totals.items()}
    scale = (1 - _unseen(case, max(totals, key=totals.__getitem__, default=""))) / (
        math.fsum(chances.values()) or 1.0
    )
    seen = 1 - sum(silent.values())
    chances = {
        name: seen * scale * chances.get(name, 0.0) + (1 - UNSEEN) * silent.get(name, 0.0)
        for name in sorted({*chances, *silent})
    }
    suspects = []
    for place, (name, probability) in enumerate(nlargest(MOST_SUSPECTS, chances.items(), key=itemgetter(1))):
        if place >= 3 and probability < _LEAST_PROBABILITY:
            break
        candidate = case.candidate(name)
        weighty = [(odds[name], each) for each, odds in said if odds.get(name, 0.0) > _WORTH_SAYING]
        why = [each.sentence(case, candidate) for _, each in sorted(weighty, key=itemgetter(0), reverse=True)]
        if name in silent:
            why.append("It has caused incidents here without raising an alert.")
        suspects.append(as_suspect(case, candidate, probability, why or ["It is among the alerting things."]))
    return suspects


def _unseen(case: Case, first: str) -> float:
    """With few hosts to compare, a thing that is caught up in most storms is likely a victim again."""
    thin = min(2 / max(len(case.subjects), 1), 1.0)
    return UNSEEN + _IF_THIN * thin * case.habits.share_of_storms(first)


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
    if not candidate.weights:
        return None
    heaviest = max(candidate.weights.values())
    own = [kind for kind, hosts in candidate.alerts.items() if candidate.name in hosts]
    # Kinds are in order of onset, and of two that weigh much the same the earlier says more.
    kind = next(kind for kind in (*own, *candidate.weights) if candidate.weights[kind] >= heaviest / 2)
    hosts = candidate.alerts[kind]
    return hosts.get(candidate.name) or next(iter(hosts.values()))
