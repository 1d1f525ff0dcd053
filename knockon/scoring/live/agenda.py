"""Things to look at again later."""

import math
from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Generic, TypeVar

T = TypeVar("T")


class Agenda(Generic[T]):
    """Entries by the second, so that a busy fleet pays for the heap once a second and not once an event.

    Nothing is ever cancelled: whoever takes an entry checks that it still matters.
    """

    def __init__(self) -> None:
        self._entries: dict[int, list[T]] = {}
        self._seconds: list[int] = []

    def __iter__(self) -> Iterator[T]:
        return (entry for entries in self._entries.values() for entry in entries)

    def add(self, time: float, entry: T) -> None:
        second = math.floor(time) + 1
        if (entries := self._entries.get(second)) is None:
            self._entries[second] = [entry]
            heappush(self._seconds, second)
        else:
            entries.append(entry)

    def take_due(self, now: float) -> list[T]:
        """The entries whose time has passed, earliest first."""
        due: list[T] = []
        seconds = self._seconds
        while seconds and seconds[0] <= now:
            due += self._entries.pop(heappop(seconds))
        return due
