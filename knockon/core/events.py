"""What a fleet reports. Times are seconds since the epoch, in UTC."""

from typing import Literal, NamedTuple

from msgspec import Struct

Severity = Literal["change", "info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("change", "info", "warning", "critical")
"""Lowest first. A `change` is a deploy or other deliberate act. Like `info`, it never notifies."""

Labels = dict[str, str]
"""Shared between events to save memory, so never changed in place."""


class Series(NamedTuple):
    """What tells one alert from another. An event is a series and a time."""

    host: str
    event: str
    labels: frozenset[tuple[str, str]] = frozenset()

    @classmethod
    def of(cls, host: str, event: str, labels: Labels) -> "Series":
        return cls(host, event, frozenset(labels.items())) if labels else cls(host, event)

    def parts(self) -> tuple[object, ...]:
        """The series in a fixed order, for ids that must be the same in every process.

        >>> Series.of("db1", "disk_full", {"mount": "/", "env": "prod"}).parts()
        ('db1', 'disk_full', ('env', 'prod'), ('mount', '/'))
        """
        return (self.host, self.event, *sorted(self.labels))


EventKey = tuple[float, Series]
"""What a start shares with its end, and with any copy of it."""


class Item(Struct, frozen=True, kw_only=True, gc=False):
    """An event kind with the labels that matter to it, on one host or, where `host` is None, on any."""

    host: str | None = None
    event: str
    labels: Labels = {}

    def __hash__(self) -> int:
        return hash((self.host, self.event, frozenset(self.labels.items())))

    def __str__(self) -> str:
        """
        >>> print(Item(host="db1", event="DiskFull", labels={"mountpoint": "/"}))
        db1 DiskFull{mountpoint="/"}
        """
        name = self.event if self.host is None else f"{self.host} {self.event}"
        pairs = ", ".join(f'{label}="{value}"' for label, value in sorted(self.labels.items()))
        return f"{name}{{{pairs}}}" if pairs else name


class Event(Struct, frozen=True, omit_defaults=True, gc=False):
    """One occurrence. Its end travels as a second record, with the same `key` and with `end` set."""

    time: float  # when it fired
    host: str
    event: str
    severity: Severity = "warning"
    end: float | None = None
    lasting: bool = False  # on a start: the event is active until its end arrives
    detail: str = ""  # for people, such as the attributes that a model blames; it is not stored or mined
    onset: float | None = None  # when its condition began, if that is known to be before `time`
    labels: Labels = {}  # as they came, without `alertname`
    annotations: Labels = {}  # `summary`, `description`, `runbook_url`, `source_url`; no part of its identity
    expired: bool = False  # on an end: its source stopped sending it, and never said that it had recovered

    @property
    def series(self) -> Series:
        return Series.of(self.host, self.event, self.labels)

    @property
    def fingerprint(self) -> int:
        """Stands for its series within one process, and costs far less to make and to keep.

        >>> first = Event(0, "db1", "disk_full", labels={"env": "prod", "mount": "/"})
        >>> for labels in ({"mount": "/", "env": "prod"}, {"mount": "/var", "env": "prod"}):
        ...     print(Event(60, "db1", "disk_full", labels=labels).fingerprint == first.fingerprint)
        True
        False
        """
        return hash((self.host, self.event, frozenset(self.labels.items()) if self.labels else None))

    @property
    def key(self) -> EventKey:
        return self.time, self.series

    @property
    def item(self) -> Item:
        return Item(host=self.host, event=self.event, labels=self.labels)

    @property
    def began(self) -> float:
        """Its onset, by which events are put in order."""
        return self.time if self.onset is None else self.onset

    def __hash__(self) -> int:
        return hash((self.time, self.host, self.event))


class Sample(Struct, frozen=True, gc=False):
    """A host's attributes at one time. An attribute that could not be read is left out."""

    time: float
    host: str
    values: dict[str, float]
