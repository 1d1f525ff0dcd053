"""Events too late to be scored. They alert only if they are still active once their host has caught up."""

from msgspec import Struct

from knockon.core.events import Event
from knockon.scoring.absences.liveness import Fleet
from knockon.scoring.incidents.lifecycle import Occurrence, occurrence

_ENDS_REMEMBERED = 10_000


class Parked(Struct, gc=False):
    event: Event
    until: float


class Backlog:
    def __init__(self, grace_s: float, fleet: Fleet) -> None:
        self.parked: dict[Occurrence, Parked] = {}
        self.ended: dict[Occurrence, None] = {}  # in case a start comes again, or after its end
        self._grace_s = grace_s
        self._fleet = fleet

    def add(self, event: Event, now: float) -> None:
        key = occurrence(event)
        if event.end is not None:
            self.note_end(key)
        elif event.lasting and key not in self.ended:
            self.parked.setdefault(key, Parked(event, now + self._grace_s))

    def note_end(self, key: Occurrence) -> None:
        self.parked.pop(key, None)
        self.ended[key] = None
        if len(self.ended) >= 2 * _ENDS_REMEMBERED:
            self.ended = dict.fromkeys(list(self.ended)[_ENDS_REMEMBERED:])

    def forget(self, host: str) -> None:
        self.parked = {key: parked for key, parked in self.parked.items() if parked.event.host != host}

    def take_active(self, now: float) -> list[Event]:
        """The starts whose end would have arrived by now, had there been one."""
        due = [
            key
            for key, parked in self.parked.items()
            if parked.until <= now and self._fleet.hears(parked.event.host, now)
        ]
        return [self.parked.pop(key).event for key in due]
