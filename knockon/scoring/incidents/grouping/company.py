"""An alert that fires alone all day says little by firing now."""

import math

from knockon.scoring.incidents.grouping.pair import Pair

_ROUTINE = -1.0  # for `info` events, which are mostly a fleet's ordinary work


def log_odds(pair: Pair) -> float:
    if pair.link or pair.repeat:
        return 0.0
    routine = pair.new.group.incident.severity == "info" or pair.old.group.incident.severity == "info"
    return math.log(pair.company) + _ROUTINE * routine


def sentence(pair: Pair) -> str:
    return "Such alerts seldom come alone."
