"""What a job may ask of an engine.

Functions and arguments must pickle, and a function must not change its partition: an engine may
run it again to make up for a lost worker.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

P = TypeVar("P", covariant=True)
Q = TypeVar("Q")
R = TypeVar("R")


class Partitions(Protocol[P]):
    """Values that stay with the workers for as long as this object lives."""

    def __len__(self) -> int: ...

    def only(self, numbers: Sequence[int]) -> "Partitions[P]":
        """Some of the partitions, which stay where they are."""

    def map(self, function: Callable[..., R], *args: Any) -> "Partitions[R]":
        """Keep `function(partition, *args)` of each partition where it was made."""

    def stream(self, function: Callable[..., R], *args: Any) -> Iterator[R]:
        """Yield `function(partition, *args)` of each partition, in order, keeping none."""

    def in_parts(self, function: Callable[..., R], count: int, *args: Any) -> Iterator[R]:
        """Share the work on a single partition: yield `function(partition, part, *args)` of `count` parts.

        A part is a slice that takes every `count`-th of any list of tasks.
        """

    def reduce(self, function: Callable[..., R], merge: Callable[[R, R], R], *args: Any) -> R:
        """Merge what `stream` would yield, in order. `merge` is associative and may reuse its arguments."""

    def shuffle(
        self, split: Callable[..., Sequence[Q]], gather: Callable[[list[Q]], R], count: int, *args: Any
    ) -> "Partitions[R]":
        """Cut each partition in `count` by `split(partition, *args)`; gather the i-th pieces in order."""


class Engine(Protocol):
    @property
    def slots(self) -> int:
        """How many partitions can be worked on at once."""

    @property
    def machines(self) -> int:
        """How many machines' memory holds the partitions."""

    def partitions(self, values: Iterable[R]) -> Partitions[R]:
        """One partition a value. Pass what to read rather than data, and `map` the reading."""
