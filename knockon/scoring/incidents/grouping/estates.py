"""Alerts that differ in a label such as `cluster` or `env` join only on mined evidence."""

import math

from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.groups import Estates

_THROUGH_A_SHARED_THING = -1.0


def log_odds(pair: Pair) -> float:
    if pair.link or not _differ(pair.new.group.estates, pair.old.group.estates):
        return 0.0
    if pair.thing is not None and pair.thing.rate.level == "storm":
        return 0.0
    # A database outside both clusters may bring down what depends on it in each.
    if pair.new.profile.estates and pair.old.profile.estates:
        return -math.inf
    return 0.0 if pair.explained else _THROUGH_A_SHARED_THING


def sentence(pair: Pair) -> str:
    return "They are in separate estates."


def _differ(one: Estates, other: Estates) -> bool:
    return one is not other and any(
        values.isdisjoint(other[label]) for label, values in one.items() if label in other
    )


def united(one: Estates, other: Estates) -> Estates:
    if one is other or not other:
        return one
    return one | {label: values | one.get(label, values) for label, values in other.items()}
