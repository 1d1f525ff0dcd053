"""Two onsets are closer than the usual rate of something that the alerts share explains."""

import math

from knockon.core.times import format_duration
from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.rates import BURST_S, Level

REACH_S = 600.0
"""Onsets further apart than this are not close."""

LEAST_CLOSENESS = 0.05
"""Below this, only a rule or a repeat makes a pair worth scoring."""

PEAK = 2 / (math.pi * BURST_S)

_LEAST_IF_USUAL = 0.6

_SHARED: dict[Level, str] = {
    "place": ", and both are on {}",
    "dependency": ", and the topology links them",
    "cause": ", and mined rules lead to both from one cause",
    "storm": ", and both belong to a mined storm",
    "kind": ", an alert of the same kind",
    "group": ", and both are in {}",
    "scope": ", and both are in {}",
    "fleet": "",
}


def lag_density(lag_s: float) -> float:
    """Of the time between two onsets of one fault: half a Cauchy curve, since a few take far longer."""
    return PEAK / (1.0 + lag_s * lag_s / (BURST_S * BURST_S))


def log_odds(pair: Pair) -> float:
    # What a rule joins has its own measure of time, so distance does not count against it.
    least = 1.0 if pair.link else _LEAST_IF_USUAL if pair.usual else LEAST_CLOSENESS
    return math.log(pair.closeness if pair.closeness > least else least)


def sentence(pair: Pair) -> str:
    other, lag_s = pair.old.event, pair.new.onset - pair.old.onset
    when = (
        f"{format_duration(abs(lag_s))} {'after' if lag_s > 0 else 'before'}"
        if abs(lag_s) >= 1
        else "at the same time as"
    )
    shared = _SHARED[pair.thing.level].format(pair.thing.name) if pair.thing else ""
    return f"It began {when} {other.host} {other.event}{shared}."
