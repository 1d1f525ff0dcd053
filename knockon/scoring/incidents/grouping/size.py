"""A fault that has reached several hosts is likely to reach more."""

import math

from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.rates import BURST_S

_CHANCE_HOSTS = 0.6
_AT_ONCE_S = 30.0


def log_odds(pair: Pair) -> float:
    """The larger side counts against the smaller, since two large ones each have their own explanation.

    It also counts against the alerts that the fleet raises in such a time anyway.
    """
    one, other = len(pair.new.group.hosts), len(pair.old.group.hosts)
    if one == other or pair.link:
        return 0.0
    if pair.only_timing and pair.both_page:  # Then it must be early enough to be the storm's cause.
        small, large = (pair.new, pair.old) if one < other else (pair.old, pair.new)
        if small.group.incident.time > large.group.incident.time + _AT_ONCE_S:
            return 0.0
    anyway = BURST_S / pair.new.profile.things[-1].rate.quiet_s
    return math.log(max((max(one, other) - _CHANCE_HOSTS) / (min(one, other) + anyway), 1.0))


def sentence(pair: Pair) -> str:
    return "The fault had already reached several hosts."
