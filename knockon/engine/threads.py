"""The engine of one process. Kernels release the GIL, so threads use every core."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

P = TypeVar("P")
Q = TypeVar("Q")
R = TypeVar("R")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(slots: int, process_id: int) -> ThreadPoolExecutor:
    # Keyed by process, since a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(slots, thread_name_prefix="knockon")


@dataclass(frozen=True)
class ThreadPartitions(Generic[P]):
    values: list[P]
    slots: int

    def __len__(self) -> int:
        return len(self.values)

    def only(self, numbers: Sequence[int]) -> "ThreadPartitions[P]":
        return ThreadPartitions([self.values[number] for number in numbers], self.slots)

    def map(self, function: Callable[..., R], *args: Any) -> "ThreadPartitions[R]":
        return ThreadPartitions(list(self.stream(function, *args)), self.slots)

    def stream(self, function: Callable[..., R], *args: Any) -> Iterator[R]:
        if min(self.slots, len(self)) <= 1:
            yield from (function(value, *args) for value in self.values)
            return
        running: deque[Future[R]] = deque()
        try:
            for value in self.values:
                running.append(_pool(self.slots, os.getpid()).submit(function, value, *args))
                if len(running) >= 2 * self.slots:  # bounds the results that wait in memory
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()

    def in_parts(self, function: Callable[..., R], count: int, *args: Any) -> Iterator[R]:
        parts = ThreadPartitions([slice(part, None, count) for part in range(count)], self.slots)
        return parts.stream(functools.partial(function, *self.values), *args)

    def reduce(self, function: Callable[..., R], merge: Callable[[R, R], R], *args: Any) -> R:
        return functools.reduce(merge, self.stream(function, *args))

    def shuffle(
        self, split: Callable[..., Sequence[Q]], gather: Callable[[list[Q]], R], count: int, *args: Any
    ) -> "ThreadPartitions[R]":
        pieces = list(self.stream(split, *args))
        return ThreadPartitions([[row[i] for row in pieces] for i in range(count)], self.slots).map(gather)


@dataclass(frozen=True)
class ThreadEngine:
    slots: int = field(default_factory=usable_cores)
    machines = 1

    def partitions(self, values: Iterable[R]) -> ThreadPartitions[R]:
        return ThreadPartitions(list(values), self.slots)
