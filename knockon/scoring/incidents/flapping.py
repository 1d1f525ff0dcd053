"""Alerts that end and are soon back."""

from msgspec import Struct

from knockon.core.times import DAY_S
from knockon.scoring.incidents.groups import Member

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
