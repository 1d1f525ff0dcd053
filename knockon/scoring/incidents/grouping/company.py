"""An alert that fires alone all day says little by firing now."""

import math

from knockon.scoring.incidents.grouping.pair import Pair

_WEIGHT = 1.0
_SUREST = 0.9
_ROUTINE = -1.0  # for `info` events, which are mostly a fleet's ordinary work


def log_odds(pair: Pair) -> float:
    if pair.link or pair.repeat:
        return 0.0
    one, other = pair.new.group, pair.old.group
    routine = one.incident.severity == "info" or other.incident.severity == "info"
    least = min(one.company, other.company, _SUREST)
    return _WEIGHT * math.log(least / (1 - least)) + _ROUTINE * routine


def sentence(pair: Pair) -> str:
    return "Such alerts seldom come alone." if log_odds(pair) > 0 else "Such alerts often come alone."
