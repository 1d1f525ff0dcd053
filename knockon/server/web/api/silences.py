"""Silences: now, later or repeating."""

import asyncio
import math
import time
from datetime import datetime
from itertools import islice
from operator import attrgetter
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from knockon.core.errors import InputError
from knockon.core.events import SEVERITIES
from knockon.core.labels import bare_name
from knockon.core.matchers import parse_matchers
from knockon.core.settings import Settings
from knockon.core.times import DAY_S, Duration
from knockon.notify import Notifier, Silence
from knockon.notify.routes import ANY
from knockon.notify.silences import SilenceState
from knockon.server.access import Caller, Projects, Quota
from knockon.server.web.api import views
from knockon.server.web.api.paging import Page, Paging, page_of
from knockon.server.web.api.routing import route
from knockon.server.web.api.views import EventView, event_view, moment, not_found, own_hosts, view_of

MAX_SILENCES = 1000
MAX_SILENCE_DAYS = 366
MAX_COMMENT_LENGTH = 1000
MAX_MATCHERS = 100
MAX_MATCHER_LENGTH = 10_000
_PREVIEWED_EVENTS, _PREVIEWED_WINDOWS = 20, 3

ZonedTime = Annotated[datetime, Meta(tz=True)]


class NewSilence(Settings, frozen=True, kw_only=True):
    duration: Annotated[Duration | None, Meta(description="From its start. Or give `ends_at`.")] = None
    starts_at: Annotated[ZonedTime | None, Meta(description="By default, now.")] = None
    ends_at: ZonedTime | None = None
    repeat: Annotated[
        Annotated[str, Meta(min_length=1, max_length=200)] | None,
        Meta(description='Only at these times: "Sundays 02:00 to 04:00, Europe/Berlin".'),
    ] = None
    matchers: tuple[str, ...] = ()
    hosts: views.Hosts = None
    events: views.Globs = ANY
    alert: Annotated[
        views.Name | None, Meta(description="Silence only the alert with this id, until it gets worse.")
    ] = None
    comment: str = ""


class SilenceQuery(Paging, kw_only=True):
    state: SilenceState | None = None  # by default, all but the expired
    matchers: str = ""  # tried on the values that a silence's own matchers name


class SilenceView(Struct, kw_only=True):
    id: str
    state: SilenceState
    starts_at: datetime | None
    until: datetime | None  # None: it repeats until it is ended
    repeat: str | None
    windows: list[tuple[datetime, datetime]]  # the next few periods in which it is in force
    matchers: tuple[str, ...]
    hosts: tuple[str, ...]
    events: tuple[str, ...]
    alert: str | None
    hosts_only: bool  # a project's, which never covers an admin node's absence
    by: str
    comment: str


class SilencePreview(Struct, kw_only=True):
    silence: SilenceView  # as it was understood
    alerts: list[str]  # the ids of the open incidents and absences in which it matches an event
    event_count: int
    events: list[EventView]  # the worst of those that it matches


@route("GET", "silences", "viewer")
async def list_silences(notifier: Notifier, caller: Caller, query: SilenceQuery) -> Page[SilenceView]:
    """List silences, the soonest to end first. Expired ones are kept for five days."""
    now, states = time.time(), (query.state,) if query.state else ("pending", "active")
    found = [
        each for each in visible_silences(notifier, caller, [query.matchers]) if each.state(now) in states
    ]
    return page_of(found, query, lambda silence: _view(silence, now))


@route("POST", "silences", "operator", status=201)
async def create_silence(
    notifier: Notifier, projects: Projects, caller: Caller, body: NewSilence
) -> SilenceView:
    """Stop notifications for a while. An alert is silent while all its events are covered."""
    now = time.time()
    silence = await asyncio.to_thread(notifier.silencer.prepare, read_silence(body, caller, now), now)
    return _view(add_silence(notifier, projects, silence, now), now)


@route("POST", "silences/preview", "operator")
async def preview_silence(notifier: Notifier, caller: Caller, body: NewSilence) -> SilencePreview:
    """Show how a silence is understood and which open alerts it matches, without saving it."""
    now = time.time()
    silence = await asyncio.to_thread(notifier.silencer.prepare, read_silence(body, caller, now), now)
    alerts = (alert for alert in notifier.open_alerts() if alert.kind != "warning")
    matched = await asyncio.to_thread(notifier.silencer.preview, silence, alerts)
    events = [event for events in matched.values() for event in events]
    events.sort(key=lambda event: -SEVERITIES.index(event.severity))
    return SilencePreview(
        silence=_view(replace(silence, id=""), now),
        alerts=list(matched),
        event_count=len(events),
        events=list(map(event_view, events[:_PREVIEWED_EVENTS])),
    )


@route("DELETE", "silences/{id}", "operator")
async def delete_silence(notifier: Notifier, caller: Caller, id: str) -> None:
    """End a silence. What it held back and is still open is then told."""
    now = time.time()
    if find_silence(notifier, caller, id).state(now) == "expired":
        raise not_found("silence", id)
    notifier.silencer.end(id, now)


def visible_silences(notifier: Notifier, caller: Caller, filters: list[str]) -> list[Silence]:
    """Those within the caller's projects whose matchers name values that pass the filters."""
    wanted = parse_matchers(filters)
    return [
        silence
        for silence in notifier.silencer.all()
        if _lies_within(silence, caller)
        and (not wanted or wanted.matches({name: value for name, _, value in silence.as_matchers()}))
    ]


def find_silence(notifier: Notifier, caller: Caller, silence_id: str) -> Silence:
    silence = notifier.silencer.get(silence_id)
    if silence is None or not _lies_within(silence, caller):
        raise not_found("silence", silence_id)
    return silence


def read_silence(body: NewSilence, caller: Caller, now: float) -> Silence:
    """The silence that is asked for, kept within the caller's projects. Raises InputError or Forbidden."""
    if len(body.comment) > MAX_COMMENT_LENGTH:
        raise InputError(f"a silence's `comment` has {MAX_COMMENT_LENGTH:,} characters at most")
    matchers = _matchers(body)
    # A host is named without its port, but people copy `instance`.
    hosts = body.hosts and tuple(dict.fromkeys(name for h in body.hosts for name in (h, bare_name(h))))
    if not caller.selectors:
        hosts = own_hosts(caller, hosts)
    start = max(body.starts_at.timestamp(), now) if body.starts_at else now
    return Silence(
        starts_at=start,
        until=_end(body, start, now),
        repeat=body.repeat,
        matchers=matchers,
        hosts=hosts or ANY,
        events=body.events,
        alert=body.alert,
        hosts_only=not caller.whole_fleet,
        scope=None if caller.covers(hosts, matchers) else caller.scope,
        by=caller.name,
        comment=body.comment,
    )


def add_silence(notifier: Notifier, projects: Projects, silence: Silence, now: float) -> Silence:
    held = [
        each for each in notifier.silencer.all() if (each.until or math.inf) > now and each.id != silence.id
    ]
    if not Quota[Silence](MAX_SILENCES, projects, attrgetter("hosts")).admits(silence, held):
        raise InputError(f"there are {MAX_SILENCES:,} silences already; one pattern can replace many")
    return notifier.silencer.add(silence, now)


def _matchers(body: NewSilence) -> tuple[str, ...]:
    if sum(map(len, body.matchers)) > MAX_MATCHER_LENGTH:
        raise InputError(f"a silence's `matchers` have {MAX_MATCHER_LENGTH:,} characters at most")
    matchers = parse_matchers(body.matchers)
    if len(matchers) > MAX_MATCHERS:
        raise InputError(f"a silence has {MAX_MATCHERS} `matchers` at most")
    if body.matchers and matchers.matches({}) and not (body.hosts or body.alert or body.events != ANY):
        raise InputError(
            "these `matchers` also match every alert that lacks their labels; "
            'add one that does not, such as alertname=~".+"'
        )
    return tuple(matchers.texts())


def _end(body: NewSilence, start: float, now: float) -> float | None:
    if body.duration is not None and body.ends_at:
        raise InputError("give a silence's `duration` or its `ends_at`, not both")
    if start > now + MAX_SILENCE_DAYS * DAY_S:
        raise InputError(f"a silence starts within {MAX_SILENCE_DAYS} days")
    if body.ends_at:
        length = body.ends_at.timestamp() - start
    elif body.duration is not None:
        late_s = start - body.starts_at.timestamp() if body.starts_at else 0
        length = body.duration - late_s
    elif body.repeat:
        return None
    else:
        raise InputError("a silence needs a `duration`, an `ends_at` or a `repeat`")
    if length > MAX_SILENCE_DAYS * DAY_S:
        raise InputError(f"a silence lasts {MAX_SILENCE_DAYS} days at most")
    return start + length


def _lies_within(silence: Silence, caller: Caller) -> bool:
    if caller.covers(silence.hosts, silence.matchers):
        return True
    return silence.scope is not None and all(
        caller.covers(each.hosts, each.matchers) for each in silence.scope
    )


def _view(silence: Silence, now: float) -> SilenceView:
    windows = [tuple(map(moment, each)) for each in islice(silence.windows(now), _PREVIEWED_WINDOWS)]
    start = silence.starts_at or None
    return view_of(SilenceView, silence, state=silence.state(now), starts_at=start, windows=windows)
