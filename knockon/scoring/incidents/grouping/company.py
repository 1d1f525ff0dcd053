"""An alert that fires alone all day says little by firing now."""

import math

from knockon.scoring.incidents.grouping.pair import Pair

_LEAST_BESIDE_A_PAGE = 0.3  # even a lonely kind is likely a symptom where its service has just gone critical


def log_odds(pair: Pair) -> float:
    if pair.link:
        return 0.0
    if pair.company < _LEAST_BESIDE_A_PAGE:
        new, old = pair.new.event, pair.old.event
        if pair.usual or (
            pair.same_place and new.host != old.host and "critical" in (new.severity, old.severity)
        ):
            return math.log(_LEAST_BESIDE_A_PAGE)
    return math.log(pair.company)


def sentence(pair: Pair) -> str:
    return "Such alerts seldom come alone."
