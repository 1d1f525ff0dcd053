"""The same alert has come again before it was steady."""

from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.groups import Member

STEADY_S = 600.0
"""An alert that is back sooner than this after its end is flapping."""

_LOG_ODDS = 6.0


def is_repeat(new: Member, old: Member) -> bool:
    """`old` is the latest start of the same series."""
    event = old.event
    if event.end is not None:
        return new.onset - event.end <= STEADY_S
    if event.lasting:
        return True
    # With no end to go by, a storm that has gone quiet is over, but a lone alert may just be slow.
    return abs(new.onset - old.onset) <= (
        STEADY_S if len(old.group.hosts) == 1 else old.profile.episode_gap_s
    )


def log_odds(pair: Pair) -> float:
    return _LOG_ODDS if pair.repeat else 0.0


def sentence(pair: Pair) -> str:
    return "The same alert came again."
