"""The same alert has come again before it was steady."""

from collections.abc import Callable

from knockon.core.events import Event
from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.groups import Member

STEADY_S = 600.0
"""An alert that is back sooner than this after its end is flapping."""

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
    before = old.group.members[max(old.index - 1, 0)]
    pace_s = old.onset - before.onset if before.fingerprint == old.fingerprint else 0.0
    return abs(new.onset - old.onset) <= max(episode_gap_s(event), min(1.25 * pace_s, STEADY_S))


def log_odds(pair: Pair) -> float:
    return _LOG_ODDS if pair.repeat else 0.0


def sentence(pair: Pair) -> str:
    return "The same alert came again."
