"""Deploys and other changes of the last hours, found by what they changed."""

from collections import deque
from collections.abc import Iterable, Sequence

from knockon.core.alerts import Incident
from knockon.core.events import Event
from knockon.core.things import Topology, in_one_estate, places_of

LONGEST_LEAD_S = 3600.0
"""A change is suspected of what begins within this long after it."""

_SKEW_S = 120.0  # a pipeline may report a deploy only once it is done
_KEPT_S = 3 * LONGEST_LEAD_S  # since an alert may be held for long after its onset
_MOST_KEPT = 20_000
_MOST_OF_A_THING = _MOST_OF_AN_INCIDENT = 10


class RecentChanges:
    def __init__(self) -> None:
        self.all: deque[Event] = deque()
        self._by_name: dict[str, list[Event]] = {}

    def add(self, change: Event) -> bool:
        """False if it is a copy."""
        if any(each.key == change.key for each in self._by_name.get(change.host, ())):
            return False
        self.all.append(change)
        for name in changed_by(change):
            self._by_name[name] = [*self._by_name.get(name, ()), change][-_MOST_OF_A_THING:]
        return True

    def before(self, alert: Event, names: Iterable[str], topology: Topology) -> list[Event]:
        """Those that may have caused an alert on these things, or on what they depend on."""
        return [
            change
            for name in names
            for each in (name, *topology.depends_on.get(name, ()))
            for change in self._by_name.get(each, ())
            if may_cause(change, alert)
        ]

    def forget(self, now: float) -> None:
        while self.all and (self.all[0].time < now - _KEPT_S or len(self.all) > _MOST_KEPT):
            change = self.all.popleft()
            for name in changed_by(change):
                if rest := [each for each in self._by_name.pop(name, ()) if each is not change]:
                    self._by_name[name] = rest


def changed_by(change: Event) -> set[str]:
    """The names of its host and its service."""
    return {change.host, places_of(change.host, change.labels).subject}


def may_cause(change: Event, alert: Event) -> bool:
    lead_s = alert.began - change.began
    return -_SKEW_S <= lead_s <= LONGEST_LEAD_S and in_one_estate(change.labels, alert.labels)


def add_changes(incident: Incident, changes: Sequence[Event]) -> bool:
    """Whether any was new to it."""
    if fresh := changes and [each for each in dict.fromkeys(changes) if each not in incident.changes]:
        latest = sorted((*incident.changes, *fresh), key=lambda each: (-each.began, each.series.parts()))
        incident.changes = tuple(latest[:_MOST_OF_AN_INCIDENT])
    return bool(fresh)
