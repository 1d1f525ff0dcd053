"""Which events match a rule's item, and the recent starts of those that do."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from msgspec import Struct

from knockon.core.alerts import Prediction
from knockon.core.events import Event, EventKey, Item
from knockon.core.globs import glob_matcher

R = TypeVar("R")

Values = tuple[str, ...]
"""Of the labels that a rule's two sides share, in the order of their names."""

HOST = "host"

_MOST_CACHED_SERIES = 100_000


class Expectation(Struct, gc=False):
    """A prediction that waits for its outcome. One too unlikely to be told still feeds its rule's record."""

    warning: Prediction
    record_key: str
    told: bool
    onsets: tuple[float, float] | None = None  # in which it comes true; by default `time` to `by`


@dataclass(slots=True, eq=False)
class Starts:
    """The recent events that match one pattern and have the same shared values."""

    recent: list[Event] = field(default_factory=list)  # by onset
    onsets: list[float] = field(default_factory=list)  # of those
    last: float = -math.inf  # the latest onset
    firing_until: float = -math.inf  # the latest end that is known
    firing: set[EventKey] | None = None  # those that wait for their end
    expected: list[Expectation] | None = None

    def add(self, event: Event, onset: float) -> None:
        at = bisect_right(self.onsets, onset)
        self.recent.insert(at, event)
        self.onsets.insert(at, onset)
        if onset > self.last:
            self.last = onset

    def forget(self, before: float) -> None:
        if count := bisect_left(self.onsets, before):
            del self.recent[:count], self.onsets[:count]

    def between(self, first: float, last: float, most: int) -> list[Event]:
        """The latest events with onsets from `first` to `last`, both included."""
        start, end = bisect_left(self.onsets, first), bisect_right(self.onsets, last)
        return self.recent[start if end - start <= most else end - most : end]


@dataclass(slots=True, eq=False)
class Pattern(Generic[R]):
    """An item, with the labels that it must share with the other side, and the rules that use it so."""

    item: Item
    shared: tuple[str, ...]
    episode_gap_s: float = 0
    starts: dict[Values, Starts] = field(default_factory=dict)
    cause_in: list[R] = field(default_factory=list)
    effect_in: list[R] = field(default_factory=list)

    def bound(self, values: Values) -> Item:
        """The item with the shared values filled in."""
        if not values:
            return self.item
        labels = dict(zip(self.shared, values, strict=True))
        host = labels.pop(HOST, self.item.host)
        return Item(host=host, event=self.item.event, labels=self.item.labels | labels)


Matches = Sequence[tuple[Pattern[R], Values]]
"""The patterns that an event matches, each with the event's values of its shared labels."""


class Patterns(Generic[R]):
    """Every pattern in use, found by event. A pattern that a person wrote takes globs, in any letter case."""

    def __init__(self) -> None:
        self._all: dict[tuple[Item, tuple[str, ...], bool], Pattern[R]] = {}
        # By kind, then by the one thing that best tells the patterns of that kind apart.
        self._exact: defaultdict[str, dict[tuple[str, str] | None, list[Pattern[R]]]] = defaultdict(dict)
        self._written: defaultdict[str | None, list[Pattern[R]]] = defaultdict(list)  # None holds the globs
        self._matches: dict[int, Matches[R]] = {}  # by fingerprint

    def __iter__(self) -> Iterator[Pattern[R]]:
        return iter(self._all.values())

    def of(self, item: Item, shared: tuple[str, ...] = (), written: bool = False) -> Pattern[R]:
        """Made when it is first asked for."""
        if pattern := self._all.get((item, shared, written)):
            return pattern
        pattern = self._all[item, shared, written] = Pattern(item, shared)
        if written:
            self._written[None if {"*", "?"} & set(item.event) else item.event.lower()].append(pattern)
        else:
            selector = (HOST, item.host) if item.host else min(item.labels.items(), default=None)
            self._exact[item.event].setdefault(selector, []).append(pattern)
        self._matches.clear()
        return pattern

    def matching(self, event: Event, fingerprint: int | None = None) -> Matches[R]:
        """`fingerprint` is the event's, if that is at hand."""
        if event.event not in self._exact and not self._written:
            return ()
        if (found := self._matches.get(fingerprint := fingerprint or event.fingerprint)) is None:
            if len(self._matches) >= _MOST_CACHED_SERIES:
                self._matches.clear()
            found = self._matches[fingerprint] = tuple(self._search(event))
        return found

    def _search(self, event: Event) -> Iterator[tuple[Pattern[R], Values]]:
        for pattern in self._named(event):
            if not pattern.item.labels.items() <= event.labels.items():
                continue
            if not pattern.shared:
                yield pattern, ()
            elif (known := event.labels | {HOST: event.host}).keys() >= set(pattern.shared):
                yield pattern, tuple(known[name] for name in pattern.shared)

    def _named(self, event: Event) -> Iterator[Pattern[R]]:
        """The patterns that fit its kind and its host."""
        if exact := self._exact.get(event.event):
            selectors = (None, (HOST, event.host), *event.labels.items())
            for selector in dict.fromkeys(selectors) if event.labels else selectors:
                for pattern in exact.get(selector, ()):
                    if pattern.item.host in (None, event.host):
                        yield pattern
        for kind in (event.event.lower(), None) if self._written else ():
            for pattern in self._written.get(kind, ()):
                item = pattern.item
                if glob_matcher((item.event,))(event.event) and glob_matcher((item.host or "*",))(event.host):
                    yield pattern
