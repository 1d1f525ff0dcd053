"""A fault that has reached several hosts is likely to reach more."""

import math

from knockon.scoring.incidents.grouping.pair import Pair

_WEIGHT = 1.0


def log_odds(pair: Pair) -> float:
    """It is counted against the smaller side: two large incidents each have their own explanation."""
    return (
        0.0 if pair.link else _WEIGHT * abs(math.log(len(pair.new.group.hosts) / len(pair.old.group.hosts)))
    )


def sentence(pair: Pair) -> str:
    return "The fault had already reached several hosts."
