"""The other alerting things depend on it, and what it depends on is quiet."""

import math
from collections import Counter

from knockon.scoring.incidents.habits import ANY
from knockon.scoring.incidents.suspects.case import Case, PossibleCause

_FOR_DEPENDANTS = 3.0
_FOR_A_CROWD = 2.5  # times the log of how many times _FEW depend on it directly
_FEW = 4
_AGAINST_DEPENDENCY = 2.0


def log_odds(case: Case) -> dict[str, float]:
    """Each thing counts by the weight of its alerts. Things that alert in every storm say nothing."""
    topology = case.topology
    if not topology.directed:
        return {}
    weights = _weights(case)
    total, odds = sum(weights.values()), {}
    news = {name: min(case.surprise(name, ANY) / math.log(2), 1.0) ** 2 for name in weights}
    shared = Counter(each for name in weights for each in topology.depends_on.get(name, ()))
    quiet = [name for name, count in shared.items() if count > 1 and name not in case.candidates]
    for name in (*case.candidates, *quiet):
        known = (
            name if name in topology.depends_on or name in topology.dependants else case.subjects.get(name)
        )
        if known is None or not total:
            continue
        above = sum(weights[each] * news[each] for each in topology.all_dependants(known) & weights.keys())
        needs = [each for each in topology.depends_on.get(known, ()) if each in weights]
        below = max((weights[each] * news[each] for each in needs), default=0.0)
        against = below / (below + weights.get(known, 0.0)) if below else 0.0
        # The more things fail at once on top of it, the less likely that each failed by itself.
        crowd = math.log(max(shared[known] / _FEW, 1.0))
        odds[name] = (_FOR_DEPENDANTS + _FOR_A_CROWD * crowd) * above / total - _AGAINST_DEPENDENCY * against
    return odds


def sentence(case: Case, candidate: PossibleCause) -> str:
    topology, name = case.topology, candidate.name
    known = name if name in topology.dependants else case.subjects.get(name, name)
    count = len(topology.all_dependants(known) & case.candidates.keys())
    quiet = not any(each in _weights(case) for each in topology.depends_on.get(known, ()))
    said = f"{count:,} of the other alerting things depend{'s' * (count == 1)} on it"
    return said + (", and nothing that it depends on is alerting." if quiet else ".")


def _weights(case: Case) -> dict[str, float]:
    """Of the alerting things that the topology names. A service weighs as much as its weightiest part."""
    topology, weights = case.topology, dict[str, float]()
    for name, candidate in case.candidates.items():
        for each in (name, case.subjects.get(name, name)):
            if candidate.alerts and (each in topology.depends_on or each in topology.dependants):
                weights[each] = max(weights.get(each, 0.0), candidate.weight)
    return weights
