"""The same alert has come again before it was steady."""

from collections.abc import Callable

from knockon.core.alerts import STEADY_S
from knockon.core.events import Event
from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.groups import Member

AGAINST_A_CAUSE = 3.0
"""The log odds above which a rule explains an event better than its own last start does."""

_LOG_ODDS = 6.0


def is_repeat(new: Member, old: Member, episode_gap_s: Callable[[Event], float]) -> bool:
    """`old` is the latest start of the same series."""
    event = old.event
    if event.end is not None:
        return new.onset - event.end <= STEADY_S
    if event.lasting:
        return True
    # With no end to go by, it is a repeat if it is quick, or if it keeps the pace of the last two.
    lag_s = abs(new.onset - old.onset)
    if lag_s <= episode_gap_s(event):
        return True
    before = old.group.members[old.index and old.index - 1]
    return before.fingerprint == old.fingerprint and lag_s <= min(1.25 * (old.onset - before.onset), STEADY_S)


def log_odds(pair: Pair) -> float:
    return _LOG_ODDS if pair.repeat else 0.0


def sentence(pair: Pair) -> str:
    return "The same alert came again."
