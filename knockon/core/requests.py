"""What the super node asks of agents: a choice among what they collect, never a command or a path."""

from typing import Annotated

from msgspec import Meta, Struct, structs

from knockon.core.errors import InputError
from knockon.core.events import Item
from knockon.core.globs import glob_matcher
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
        return glob_matcher(self.hosts)(host)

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
