"""The same alert on two hosts of one service or machine is seldom chance."""

from knockon.scoring.incidents.grouping.pair import Pair

_LOG_ODDS = 2.0


def log_odds(pair: Pair) -> float:
    """Where the kind is all that they share, their closeness has counted it."""
    same = pair.new.event.event == pair.old.event.event and pair.new.event.host != pair.old.event.host
    return _LOG_ODDS if same and pair.thing and pair.thing.level in ("place", "dependency") else 0.0


def sentence(pair: Pair) -> str:
    return "It is the same alert as on the other host."
