"""Showing how far a stage has come."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from knockon.core.progress import Progress

T = TypeVar("T")


def with_progress(steps: Iterable[T], total: int, stage: str, progress: Progress) -> Iterator[T]:
    """The steps, each reported as it is done."""
    progress(stage, 0, total)
    for done, step in enumerate(steps, 1):
        progress(stage, done, total)
        yield step
