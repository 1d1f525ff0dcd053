"""What the super node asks of agents: a choice among what they collect, never a command or a path."""

import re
from collections.abc import Callable, Iterable
from fnmatch import translate
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, Struct, structs

from knockon.core.errors import InputError
from knockon.core.events import Item
from knockon.core.thresholds import Threshold
from knockon.core.times import Duration

MIN_INTERVAL_S = 0.1
MAX_REQUEST_PARTS = 1000  # hosts, attributes or thresholds in one request

_Parts = Meta(max_length=MAX_REQUEST_PARTS)


class MonitoringRequest(Struct, frozen=True, kw_only=True):
    """Until `until`, these hosts send these attributes every `interval`, and apply these thresholds."""

    id: str
    hosts: tuple[str, ...] = ("*",)  # globs; a stored request may have all of a large project's
    attributes: Annotated[tuple[str, ...], _Parts] = ()  # globs
    thresholds: Annotated[tuple[Threshold, ...], _Parts] = ()
    interval: Duration | None = None  # by default each agent's own
    until: float | None = None  # seconds since the epoch; None lasts until it is cancelled

    def __post_init__(self) -> None:
        if not self.attributes and not self.thresholds:
            raise InputError("a request needs an attribute or a threshold")
        if self.interval is not None:
            check_interval(self.interval)

    def covers(self, host: str) -> bool:
        return name_matcher(self.hosts)(host)

    def is_active(self, now: float) -> bool:
        return self.until is None or now < self.until

    def thresholds_in_force(self) -> list[Threshold]:
        return [structs.replace(each, severity=each.severity or "info") for each in self.thresholds]


class Orders(Struct, frozen=True, kw_only=True, tag="orders"):
    """All that the super node now wants. Each one replaces the last, so a missed one does no harm."""

    requests: tuple[MonitoringRequest, ...] = ()
    wanted: tuple[Item, ...] = ()  # the items that live rules name, which no filter may hold
    recall: str = ""  # each new value makes every agent send what its filter holds


def check_interval(seconds: float) -> None:
    if seconds < MIN_INTERVAL_S:
        raise InputError(f"an interval must be at least {MIN_INTERVAL_S} s")


def literal_brackets(glob: str) -> str:
    """So that only * and ? are special, as in a project's hosts. Names such as [::1] have brackets."""
    return glob.replace("[", "[[]")


def matches_any(name: str, globs: Iterable[str]) -> bool:
    return glob_matcher(tuple(globs))(name)


@lru_cache(maxsize=4096)
def glob_matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """Whether a name matches any of them, in any letter case.

    >>> list(filter(glob_matcher(("DB?", "web[12]", "a.b")), ["db1", "db10", "Web2", "A.b", "axb"]))
    ['db1', 'Web2', 'A.b']
    """
    plain = {glob.lower() for glob in globs if not re.search(r"[*?[]", glob)}
    match = re.compile("|".join(map(translate, sorted({*map(str.lower, globs)} - plain))) or "(?!)").match
    return lambda name: (name := name.lower()) in plain or match(name) is not None


@lru_cache(maxsize=4096)
def name_matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """The same for hosts and events, where only * and ? are special."""
    return glob_matcher(tuple(map(literal_brackets, globs)))
