"""What a fleet reports. Times are seconds since the epoch, in UTC."""

from typing import Literal

from msgspec import Struct

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")


class Item(Struct, frozen=True, kw_only=True, gc=False):
    """An event kind on one host or, where `host` is None, on any."""

    host: str | None = None
    event: str

    def __str__(self) -> str:
        return self.event if self.host is None else f"{self.host} {self.event}"


class Event(Struct, frozen=True, omit_defaults=True, gc=False):
    """One occurrence. Its end travels as a second record, with the same `time` and with `end` set."""

    time: float
    host: str
    event: str
    severity: Severity = "warning"
    end: float | None = None
    lasting: bool = False  # on a start: the event is active until its end arrives
    detail: str = ""  # for people, such as the attributes that a model blames; it is not stored or mined


class Sample(Struct, frozen=True, gc=False):
    """A host's attributes at one time. An attribute that could not be read is left out."""

    time: float
    host: str
    values: dict[str, float]
