"""Alerts that differ in a label such as `cluster` or `env` join only on mined or learned evidence."""

import math
from collections.abc import Mapping
from functools import lru_cache

from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.groups import Estates

_LOG_ODDS = 1.0
_MOST_KEPT = 256  # estates


def log_odds(pair: Pair) -> float:
    one, other = pair.new.group.estates, pair.old.group.estates
    if one is other or pair.link or pair.usual or not separate_from(one)[other]:
        return 0.0
    if pair.thing is not None and pair.thing.prior.is_mined:
        return 0.0
    # A database outside both clusters may bring down what depends on it in each.
    if pair.new.location.estates and pair.old.location.estates:
        return -math.inf
    outside = pair.old if pair.new.location.estates else pair.new
    if outside.onset <= min(pair.new.group.incident.time, pair.old.group.incident.time):
        return _LOG_ODDS
    return 0.0 if pair.explained else -_LOG_ODDS


def sentence(pair: Pair) -> str:
    return (
        "An alert outside both estates began first."
        if log_odds(pair) > 0
        else "They are in separate estates."
    )


class _Separation(dict[Estates, bool]):
    def __init__(self, own: Estates) -> None:
        self._own = own

    def __missing__(self, other: Estates) -> bool:
        if len(self) >= _MOST_KEPT:
            self.clear()
        own, others, agreed = ({label for label, _ in each} for each in (self._own, other, self._own & other))
        return self.setdefault(other, bool((own & others) - agreed))


@lru_cache(maxsize=_MOST_KEPT)
def separate_from(estates: Estates) -> Mapping[Estates, bool]:
    """For any other estates: whether both have a label, and no value of it in common."""
    return _Separation(estates)
