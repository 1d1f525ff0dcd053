"""Starts that are in no open incident, and raise one only if they turn out to be still active.

They came too late to be scored, or their incident was resolved by hand.
"""

from msgspec import Struct

from knockon.core.events import Event, EventKey
from knockon.scoring.absences.liveness import Liveness

_ENDS_REMEMBERED = 10_000


class Parked(Struct, gc=False):
    event: Event
    until: float
    after: str | None = None  # the id of its incident, if that was resolved by hand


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
            self.late.setdefault(key, Parked(event, now + self._grace_s))

    def park(self, parked: Parked) -> None:
        (self.dismissed if parked.after else self.late)[parked.event.key] = parked

    def note_end(self, key: EventKey) -> None:
        self.late.pop(key, None)
        self.dismissed.pop(key, None)
        self.ended[key] = None
        if len(self.ended) >= 2 * _ENDS_REMEMBERED:
            self.ended = dict.fromkeys(list(self.ended)[_ENDS_REMEMBERED:])

    def forget(self, host: str) -> None:
        for waiting in (self.late, self.dismissed):
            for key in [key for key, parked in waiting.items() if parked.event.host == host]:
                del waiting[key]

    def take_active(self, now: float) -> list[Parked]:
        """The starts whose end would have arrived by now, had there been one."""
        due = [
            (waiting, key)
            for waiting in (self.late, self.dismissed)
            for key, parked in waiting.items()
            if parked.until <= now and self._liveness.hears(parked.event.host, now)
        ]
        return [waiting.pop(key) for waiting, key in due]
