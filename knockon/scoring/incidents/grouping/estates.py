"""Alerts that differ in a label such as `cluster` or `env` join only on mined evidence."""

import math
from functools import lru_cache

from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.groups import Estates

_THROUGH_A_SHARED_THING = -1.0


def log_odds(pair: Pair) -> float:
    if pair.link or not differ(pair.new.group.estates, pair.old.group.estates):
        return 0.0
    if pair.thing is not None and pair.thing.rate.level == "storm":
        return 0.0
    # A database outside both clusters may bring down what depends on it in each.
    if pair.new.profile.estates and pair.old.profile.estates:
        return -math.inf
    return 0.0 if pair.explained else _THROUGH_A_SHARED_THING


def sentence(pair: Pair) -> str:
    return "They are in separate estates."


@lru_cache(maxsize=4096)
def differ(one: Estates, other: Estates) -> bool:
    """Whether both have a label, and no value of it in common."""
    labels, others, agreed = ({label for label, _ in pairs} for pairs in (one, other, one & other))
    return bool((labels & others) - agreed)
