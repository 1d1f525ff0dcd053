"""Alerts that end and are soon back."""

from msgspec import Struct

from knockon.core.times import DAY_S
from knockon.scoring.incidents.groups import Likeness, Member

_REMEMBERED_S = 30 * DAY_S
_MOST_REMEMBERED = 10_000


class Flappers(Struct):
    """The critical alerts that have flapped lately. At its first end, nothing else shows that one will."""

    last: dict[Likeness, float] = {}  # when each last did

    def note(self, member: Member) -> None:
        self.last.pop(member.likeness, None)
        self.last[member.likeness] = member.onset
        if len(self.last) > _MOST_REMEMBERED:
            del self.last[next(iter(self.last))]

    def knows(self, member: Member) -> bool:
        last = self.last.get(member.likeness)
        return last is not None and member.onset - last <= _REMEMBERED_S
