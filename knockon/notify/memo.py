"""Remembers verdicts on events. The alerts of a storm differ in few of the labels that matchers look at."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from knockon.core.events import Event

T = TypeVar("T")

_MAX_REMEMBERED = 120_000


def memoize_by_labels(verdict: Callable[[Event], T], names: Iterable[str]) -> Callable[[Event], T]:
    """For a verdict that depends only on an event's kind, severity, having labels, and those named.

    The name "host" stands for the event's host too.
    """
    names = tuple(set(names))
    by_host = "host" in names
    known: dict[tuple[object, ...], T] = {}

    def remembered(event: Event) -> T:
        labels = event.labels
        key = (event.event, event.severity, by_host and event.host, not labels, *map(labels.get, names))
        try:
            return known[key]
        except KeyError:
            if len(known) >= _MAX_REMEMBERED:
                known.clear()
            known[key] = found = verdict(event)
            return found

    return remembered
