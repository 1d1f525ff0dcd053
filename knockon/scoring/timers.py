"""A queue of deadlines, in the order in which they fall due."""

import math
from heapq import heappop, heappush
from typing import Generic, TypeVar

T = TypeVar("T")

STEP_S = 5.0


class Timers(Generic[T]):
    """Entries in steps of a few seconds, so that the heap is paid for once a step and not once an event.

    Nothing is ever cancelled: whoever takes an entry checks that it still matters.
    """

    def __init__(self) -> None:
        self._entries: dict[float, list[T]] = {}
        self._steps: list[float] = []
        self._due = math.inf  # before this, there is nothing to take

    def add(self, time: float, entry: T) -> None:
        step = time // STEP_S
        if step in self._entries:
            self._entries[step].append(entry)
        else:
            self._entries[step] = [entry]
            heappush(self._steps, step)
            self._due = (self._steps[0] + 1.0) * STEP_S

    def take_due(self, now: float) -> list[T]:
        """The entries of the steps that are over, earliest first."""
        due: list[T] = []
        while self._due <= now:
            due += self._entries.pop(heappop(self._steps))
            self._due = (self._steps[0] + 1.0) * STEP_S if self._steps else math.inf
        return due
