"""Alerts that end and are soon back."""

from msgspec import Struct

from knockon.core.events import Event
from knockon.core.times import DAY_S
from knockon.scoring.incidents.groups import Member

STEADY_S = 600.0
"""An alert that is back sooner than this after its end is flapping."""

_REMEMBERED_S = 30 * DAY_S
_MOST_REMEMBERED = 10_000


class Flappers(Struct):
    """The critical alerts that have flapped lately. At its first end, nothing else shows that one will."""

    last: dict[tuple[str, str], float] = {}  # when each last did, by its service or host and its kind

    def note(self, member: Member) -> None:
        self.last.pop(key := (member.location.subject, member.event.event), None)
        self.last[key] = member.onset
        if len(self.last) > _MOST_REMEMBERED:
            del self.last[next(iter(self.last))]

    def knows(self, member: Member) -> bool:
        last = self.last.get((member.location.subject, member.event.event))
        return last is not None and member.onset - last <= _REMEMBERED_S


def steady_at(event: Event, end: float) -> float:
    """When an alert that ended then would have fired again, had it been flapping."""
    return end + STEADY_S + event.time - event.began
