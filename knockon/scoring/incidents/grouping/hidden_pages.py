"""Joining would keep a critical alert from paging, and hiding an outage is worse than paging twice."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from knockon.core.alerts import Incident
from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.groups import Group

_LOG_ODDS = -0.2  # where both are critical, and nothing but their timing joins them
_IF_EXPLAINED = -1.0  # or where one side already has its own explanation
_IF_CHANGED = -8.0  # or where a change explains the new one alone
_IN_A_GROUP = 0.7  # critical alerts are too rare for two in one namespace to be likely by chance


@dataclass
class HiddenPages:
    is_silenced: Callable[[str], bool] = lambda incident_id: False

    def log_odds(self, pair: Pair) -> float:
        one, other = pair.new.group, pair.old.group
        critical = (one.incident.severity == "critical") + (other.incident.severity == "critical")
        if not critical:
            return 0.0
        if self._would_swallow(one, other.incident) or self._would_swallow(other, one.incident):
            return 0.0 if _is_expected(pair) else -math.inf
        if critical == 2 and one.incident.changes and _follows_its_own_change(pair):
            return _IF_CHANGED
        if pair.link or pair.thing is None or not pair.only_timing:
            return 0.0
        if one.explained or other.explained:
            return _IF_EXPLAINED
        return (_IN_A_GROUP if pair.thing.level == "group" else _LOG_ODDS) * (critical == 2)

    def sentence(self, pair: Pair) -> str:
        if self.log_odds(pair) > 0:
            return "Both are critical, which is seldom chance."
        return "Nothing but their timing joins them, and a page is at stake."

    def _would_swallow(self, group: Group, other: Incident) -> bool:
        """Nobody is listening to an incident that is acknowledged or silenced."""
        return (
            group.announced
            and other.severity == "critical"
            and (group.incident.acknowledged_by is not None or self.is_silenced(group.incident.id))
            and other.acknowledged_by is None
        )


def _follows_its_own_change(pair: Pair) -> bool:
    """The change came too late to have begun the other incident, and in time to begin this one."""
    if pair.repeat or pair.explained or pair.same_place:
        return False
    own, other = pair.new.group.incident, pair.old.group.incident
    return any(
        other.time < change.began <= own.time and change not in other.changes for change in own.changes
    )


def _is_expected(pair: Pair) -> bool:
    """Whether it would be no news to whoever knows of the other alert."""
    new, old = pair.new.event, pair.old.event
    more_of_the_same = pair.same_place and (new.event, new.severity) == (old.event, old.severity)
    return pair.explained or more_of_the_same or (pair.repeat and old.end is not None)
