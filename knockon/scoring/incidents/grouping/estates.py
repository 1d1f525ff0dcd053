"""Alerts that differ in a label such as `cluster` or `env` join only on mined or learned evidence."""

import math
from functools import lru_cache

from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.groups import Estates

_LOG_ODDS = 1.0


def log_odds(pair: Pair) -> float:
    if pair.link or pair.usual or not differ(pair.new.group.estates, pair.old.group.estates):
        return 0.0
    if pair.thing is not None and pair.thing.prior.is_mined:
        return 0.0
    # A database outside both clusters may bring down what depends on it in each.
    if pair.new.profile.estates and pair.old.profile.estates:
        return -math.inf
    outside = pair.old if pair.new.profile.estates else pair.new
    if outside.onset <= min(pair.new.group.incident.time, pair.old.group.incident.time):
        return _LOG_ODDS
    return 0.0 if pair.explained else -_LOG_ODDS


def sentence(pair: Pair) -> str:
    return (
        "An alert outside both estates began first."
        if log_odds(pair) > 0
        else "They are in separate estates."
    )


@lru_cache(maxsize=4096)
def differ(one: Estates, other: Estates) -> bool:
    """Whether both have a label, and no value of it in common."""
    labels, others, agreed = ({label for label, _ in pairs} for pairs in (one, other, one & other))
    return bool((labels & others) - agreed)
