"""An alert that fires alone all day says little by firing now."""

import math

from knockon.scoring.incidents.grouping.pair import Pair


def log_odds(pair: Pair) -> float:
    return 0.0 if pair.link else math.log(pair.company)


def sentence(pair: Pair) -> str:
    return "Such alerts seldom come alone."
