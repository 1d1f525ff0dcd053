"""The alerts that are open, and when each is next shared out among the receivers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from knockon.core.alerts import Alert, Incident, Prediction
from knockon.notify.silences import events_of

_EVENTS_A_SECOND = 2500  # that dispatching may walk, over all incidents
_EVENTS_A_SECOND_EACH = 100  # that any one incident may have walked, however busy the others are
_LONGEST_REST_S = 20


@dataclass
class OpenAlert:
    """The scorer changes `alert` in place, and says when it has."""

    alert: Alert
    warnings: dict[str, Prediction] = field(default_factory=dict)  # an incident's, by id
    in_an_incident: bool = False  # a warning that people get as a line in its incident's thread
    held_after_telling: bool = False  # silenced or muted since, so what joins it would be a mere update
    dispatched_as: tuple[object, ...] = ()  # the last time
    size: int = 0  # the work of dispatching it then, in events
    rests_until: float = -math.inf

    @property
    def standing(self) -> tuple[object, ...]:
        """A change in any of these is shared out at once, however large the alert."""
        return self.alert.severity, self.alert.resolved_at, getattr(self.alert, "acknowledged_by", None)

    def is_resting(self, now: float) -> bool:
        return now < self.rests_until and self.standing == self.dispatched_as


class OpenAlerts:
    """An alert that only grows rests between two dispatches, so that a storm is not walked at each event."""

    def __init__(self) -> None:
        self.by_id: dict[str, OpenAlert] = {}
        self.stale: set[str] = set()  # those that have changed since they were shared out
        self.changes_at: dict[str, float] = {}  # when time alone will change how each is shared out
        self._size = 0  # of them all

    def get(self, alert_id: str | None) -> Alert | None:
        return self.by_id[alert_id].alert if alert_id in self.by_id else None

    def take(self, alerts: Iterable[Alert]) -> dict[str, OpenAlert]:
        """Note new and changed alerts, and return them with the incidents that they change."""
        changed = {}
        for alert in sorted(alerts, key=lambda each: _incident_of(each) is not None):
            entry = changed[alert.id] = self.by_id.setdefault(alert.id, OpenAlert(alert))
            entry.alert = alert
            if incident := self.by_id.get(_incident_of(alert) or ""):
                changed[incident.alert.id] = incident
                if isinstance(alert, Prediction):
                    entry.in_an_incident, incident.warnings[alert.id] = True, alert
                    if alert.outcome in ("missed", "unknown"):
                        del incident.warnings[alert.id]
                else:
                    incident.warnings |= entry.warnings
        self.stale.update(changed)
        return changed

    def ready(self, now: float) -> set[str]:
        """The ids of those whose turn has come."""
        rested = {each for each in self.stale if now >= self.by_id[each].rests_until}
        return rested.union(each for each, time in self.changes_at.items() if time <= now)

    def note_dispatch(self, entry: OpenAlert, now: float) -> None:
        """It is being shared out now. Its rest grows with its size and with that of the storm."""
        alert = entry.alert
        self.stale.discard(alert.id)
        self.changes_at.pop(alert.id, None)
        size = len(events_of(alert)) - 1 + 10 * len(entry.warnings) if alert.resolved_at is None else 0
        self._size, entry.size, entry.dispatched_as = self._size + size - entry.size, size, entry.standing
        rest_s = min(self._size / _EVENTS_A_SECOND, size / _EVENTS_A_SECOND_EACH, _LONGEST_REST_S)
        entry.rests_until = now + rest_s

    def forget(self, alert_id: str) -> None:
        del self.by_id[alert_id]
        self.changes_at.pop(alert_id, None)


def _incident_of(alert: Alert) -> str | None:
    """The id of the incident that a warning belongs to, or that an incident has merged into."""
    if isinstance(alert, Prediction):
        return alert.incident
    return alert.merged_into if isinstance(alert, Incident) else None
