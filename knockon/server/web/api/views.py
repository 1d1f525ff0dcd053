"""What the shapes of several resources share."""

from datetime import UTC, datetime
from typing import Annotated, overload

from msgspec import Meta, Struct

from knockon.core.errors import Forbidden, NotFound
from knockon.core.events import Event, Severity
from knockon.core.names import MAX_NAME_LENGTH
from knockon.core.requests import MAX_REQUEST_PARTS
from knockon.server.access import Caller

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Globs = Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_REQUEST_PARTS)]
Hosts = Annotated[Globs | None, Meta(description="Globs. By default, all the hosts that you see.")]


class Occurrence(Struct):
    time: datetime
    host: str
    event: str
    severity: Severity
    end: datetime | None
    active: bool | None  # it has an end to come; the store does not know
    detail: str  # such as the attributes that a model blames


def occurrence(event: Event) -> Occurrence:
    active = event.lasting and event.end is None
    start, end = moment(event.time), moment(event.end)
    return Occurrence(start, event.host, event.event, event.severity, end, active, event.detail)


@overload
def moment(seconds: float) -> datetime: ...
@overload
def moment(seconds: float | None) -> datetime | None: ...
def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def not_found(what: str, name: str) -> NotFound:
    """Also for what lies outside the caller's projects, whose very existence is not theirs to know."""
    return NotFound(f"there is no {what} {name!r}")


def own_hosts(caller: Caller, globs: tuple[str, ...] | None) -> tuple[str, ...]:
    """The hosts that a caller named, or else all of theirs."""
    if globs is None and caller.hosts == ():
        raise Forbidden("you are in no project, and so have no hosts")
    if globs is not None and not caller.covers(globs):
        raise Forbidden(f"the hosts must lie within your projects: {', '.join(caller.hosts or ())}")
    return globs or caller.hosts or ("*",)
