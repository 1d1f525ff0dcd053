"""Starts that are in no open incident, and raise one only if they turn out to be still active.

They came too late to be scored, their incident was resolved by hand, or their host was retired.
"""

from msgspec import Struct

from knockon.core.events import SEVERITIES, Event, EventKey
from knockon.scoring.absences.liveness import Liveness

_ENDS_REMEMBERED = 10_000
_MOST_DISMISSED = 200_000
_GONE_AFTER_S = 3600  # a retired host that still ran would have been heard by then


class Parked(Struct, gc=False):
    event: Event
    until: float
    after: str | None = None  # the id of the incident that it was in


class Backlog:
    def __init__(self, grace_s: float, liveness: Liveness) -> None:
        self.late: dict[EventKey, Parked] = {}
        self.dismissed: dict[EventKey, Parked] = {}
        self.ended: dict[EventKey, None] = {}  # in case a start comes again, or after its end
        self._grace_s = grace_s
        self._liveness = liveness

    def add(self, event: Event, now: float) -> None:
        key = event.key
        if event.end is not None:
            self.note_end(key)
        elif event.lasting and key not in self.ended:
            parked = self.late.setdefault(key, Parked(event, now + self._grace_s))
            parked.event = max(parked.event, event, key=lambda each: SEVERITIES.index(each.severity))

    def park(self, parked: Parked) -> None:
        (self.dismissed if parked.after else self.late)[parked.event.key] = parked
        if len(self.dismissed) > _MOST_DISMISSED:
            self.dismissed = dict(list(self.dismissed.items())[_MOST_DISMISSED // 2 :])

    def is_of_retiring(self, event: Event) -> bool:
        """The end that retiring a host wrote says nothing of whether the alert still fires."""
        if event.end is None or not (event.expired and self._liveness.is_retired(event.host)):
            return False
        return (parked := self.dismissed.get(event.key)) is not None and event.end <= parked.until

    def note_end(self, key: EventKey) -> None:
        self.late.pop(key, None)
        self.dismissed.pop(key, None)
        self.ended[key] = None
        if len(self.ended) >= 2 * _ENDS_REMEMBERED:
            self.ended = dict.fromkeys(list(self.ended)[_ENDS_REMEMBERED:])

    def take_active(self, now: float) -> list[Parked]:
        """The starts whose end would have arrived by now, had there been one."""
        due = [
            (waiting, key)
            for waiting in (self.late, self.dismissed)
            for key, parked in waiting.items()
            if parked.until <= now and self._liveness.hears(parked.event.host, now)
        ]
        active = []
        for waiting, key in due:
            if not self._liveness.is_retired(waiting[key].event.host):
                active.append(waiting.pop(key))
            elif now > waiting[key].until + _GONE_AFTER_S:
                del waiting[key]
        return active
