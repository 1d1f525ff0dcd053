"""Faults strike each level about as often, so one of a few nodes is a likelier cause than one of many pods.

A machine that only holds alerting hosts, and has no alert of its own, is less likely. One that has an
alert, and holds most of the other alerting hosts, is more so.
"""

import math

from knockon.scoring.incidents.suspects.case import Case, PossibleCause, Role

_WEIGHT = 0.35
_FOR_HOLDING_ALL = 3.0
_LEAST_HELD = 3  # hosts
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
        elif each.alerts:
            odds[name] = _WEIGHT * math.log(most / peers[each.label])
            if name in each.hosts and (held := len(each.hosts) - 1) >= _LEAST_HELD:
                # A large machine is in most storms, whatever their cause.
                beyond_usual = held / len(case.subjects) - case.habits.share_of_storms(name)
                odds[name] += _FOR_HOLDING_ALL * max(beyond_usual, 0.0) ** 2
    return odds


def sentence(case: Case, candidate: PossibleCause) -> str:
    within = len(candidate.hosts - {candidate.name})
    return (
        f"It holds {within:,} of the alerting hosts." if within else "Few things of its level are alerting."
    )
