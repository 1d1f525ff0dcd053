"""A storm of alerts that have no ends is over once it has gone quiet."""

from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.rates import BURST_S

_LEAST_STORM = 10  # alerts
_FADE_S = 15.0  # of further silence take 1 from the log odds


def log_odds(pair: Pair) -> float:
    group, event = pair.old.group, pair.old.event
    if len(group.members) < _LEAST_STORM or event.lasting or event.end is not None or pair.link:
        return 0.0
    return min(BURST_S - (pair.new.onset - group.last_onset), 0.0) / _FADE_S


def sentence(pair: Pair) -> str:
    return "The storm had gone quiet."
