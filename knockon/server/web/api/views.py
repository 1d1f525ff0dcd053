"""What the shapes of several resources share."""

from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, TypeVar, overload

from msgspec import Meta, Struct, structs

from knockon.core.alerts import stable_id
from knockon.core.errors import Conflict, Forbidden, InputError, NotFound
from knockon.core.events import Event, Labels, Severity
from knockon.core.names import MAX_NAME_LENGTH
from knockon.core.requests import MAX_REQUEST_PARTS
from knockon.core.things import places_of
from knockon.server.access import Caller
from knockon.server.jobs.tasks import in_parameters
from knockon.sources.options import ReadOptions

V = TypeVar("V", bound=Struct)

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Globs = Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_REQUEST_PARTS)]
Hosts = Annotated[Globs | None, Meta(description="Globs. By default, all the hosts that you see.")]
MatcherText = Annotated[
    str, Meta(max_length=4096, description='Label matchers, such as team="pay", env=~"prod.*".')
]
Words = Annotated[str, Meta(max_length=200, description="Words to search for, in any case.")]


class EventView(Struct, kw_only=True):
    id: str
    time: datetime
    onset: datetime
    host: str
    event: str
    severity: Severity
    labels: Labels
    annotations: Labels
    end: datetime | None
    active: bool  # it has an end to come
    expired: bool  # it ended because its source stopped sending it
    detail: str  # such as the attributes that a model blames


class Understood(Struct):
    """What a form would do, in sentences, and what in it looks like a mistake."""

    understood: list[str]
    doubts: list[str] = []


class Replacing(Struct, forbid_unknown_fields=True):
    replace: Annotated[bool, Meta(description="If false, a 409 says what would be lost instead.")] = True

    def check(self, lost: str) -> None:
        """Call it with what is about to be replaced, if anything is."""
        if lost and not self.replace:
            raise Conflict(f"this would replace {lost}")


def view_of(shape: type[V], source: object, **given: Any) -> V:
    """A view with the `given` fields, and the source's attributes for the rest. Seconds become dates."""
    values = {
        name: given[name] if name in given else getattr(source, name) for name in shape.__struct_fields__
    }
    return shape(**values | {name: moment(values[name]) for name in _times_in(shape)})


@cache
def _times_in(shape: type[Struct]) -> list[str]:
    return [each.name for each in structs.fields(shape) if each.type in (datetime, datetime | None)]


def event_id(event: Event) -> str:
    return stable_id(float(event.time), *event.series.parts())


def event_view(event: Event) -> EventView:
    return EventView(
        id=event_id(event),
        time=moment(event.time),
        onset=moment(event.began),
        host=event.host,
        event=event.event,
        severity=event.severity,
        labels=event.labels,
        annotations=event.annotations,
        end=moment(event.end),
        active=event.lasting and event.end is None,
        expired=event.expired,
        detail=event.detail,
    )


def things_of(event: Event) -> tuple[str, ...]:
    """An event's host and then its service, if it has one."""
    service = places_of(event.host, event.labels).service
    return (event.host, service.name) if service else (event.host,)


def span_of(since: str | None, until: str | None) -> tuple[float | None, float | None]:
    """A query's dates or ages, in epoch seconds."""
    try:
        return ReadOptions(since=since, until=until).span
    except InputError as error:
        raise InputError(in_parameters(str(error))) from error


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
        raise Forbidden("none of your projects has hosts of its own")
    if globs is not None and not caller.covers(globs):
        raise Forbidden(f"the hosts must lie within your projects: {', '.join(caller.hosts or ())}")
    return globs or caller.hosts or ("*",)
