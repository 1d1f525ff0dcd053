"""Faults strike each level about as often, so one of a few nodes is a likelier cause than one of many pods.

A machine that only holds alerting hosts, and has no alert of its own, is less likely.
"""

import math

from knockon.scoring.incidents.suspects.case import Case, PossibleCause, Role

_WEIGHT = 0.35
_WITH_NO_ALERT: dict[Role, float] = {"machine": -2.0, "other": -3.0}


def log_odds(case: Case) -> dict[str, float]:
    odds: dict[str, float] = {}
    peers: dict[str, int] = {}
    for each in case.candidates.values():
        if each.alerts:
            peers[each.label] = peers.get(each.label, 0) + 1
    most = max(peers.values()) if peers else 1
    for name, each in case.candidates.items():
        if each.role in _WITH_NO_ALERT and name not in each.hosts:
            odds[name] = _WITH_NO_ALERT[each.role]
        elif each.alerts and peers[each.label] < most:
            odds[name] = _WEIGHT * math.log(most / peers[each.label])
    return odds


def sentence(case: Case, candidate: PossibleCause) -> str:
    within = len(candidate.hosts - {candidate.name})
    return (
        f"It holds {within:,} of the alerting hosts." if within else "Few things of its level are alerting."
    )
