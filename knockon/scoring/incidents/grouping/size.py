"""A fault that has reached several hosts is likely to reach more."""

import math

from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.rates import BURST_S

_CHANCE_HOSTS = 0.6
_AT_ONCE_S = 30.0
_FOR_A_WARNING = 0.5


def log_odds(pair: Pair) -> float:
    """The larger side counts against the smaller, since two large ones each have their own explanation.

    It also counts against the alerts that the fleet raises in such a time anyway.
    """
    one, other = len(pair.new.group.hosts), len(pair.old.group.hosts)
    if one == other or pair.link:
        return 0.0
    weight = 1.0
    if pair.only_timing:
        small, large = pair.new.group.incident, pair.old.group.incident
        if one > other:
            small, large = large, small
        if large.severity == "critical":  # It could hide a fault, so it draws in only what may be its cause.
            if small.time > large.time + _AT_ONCE_S:
                return 0.0
            weight = 1.0 if small.severity == "critical" else _FOR_A_WARNING
    anyway = BURST_S / pair.new.things[-1].quiet_s
    fewer, more = (one, other) if one < other else (other, one)
    ratio = (more - _CHANCE_HOSTS) / (fewer + anyway)
    return weight * math.log(ratio) if ratio > 1.0 else 0.0


def sentence(pair: Pair) -> str:
    return "The fault had already reached several hosts."
