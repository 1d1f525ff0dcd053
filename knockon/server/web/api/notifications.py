"""Silences, receivers and their deliveries. Receivers themselves are set only in the configuration."""

import time
from datetime import datetime
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct, structs

from knockon.core.errors import InputError, KnockonError
from knockon.core.settings import Settings
from knockon.core.times import DAY_S, Duration
from knockon.notify import Silence
from knockon.server.access import Caller, Quota, Refused
from knockon.server.node import Node
from knockon.server.web.api.paging import Page, Paging, page_of
from knockon.server.web.api.routing import Route
from knockon.server.web.api.views import Globs, Hosts, Name, moment, not_found, own_hosts

MAX_SILENCES = 1000
MAX_SILENCE_DAYS = 366
MAX_COMMENT_LENGTH = 1000

V = TypeVar("V")


class NewSilence(Settings, frozen=True, kw_only=True):
    duration: Duration
    hosts: Hosts = None
    events: Globs = ("*",)
    alert: Annotated[Name | None, Meta(description="Silence only the alert with this id.")] = None
    comment: Annotated[str, Meta(max_length=MAX_COMMENT_LENGTH)] = ""


class SilenceView(Struct, kw_only=True):
    id: str
    until: datetime
    hosts: tuple[str, ...]
    events: tuple[str, ...]
    alert: str | None
    hosts_only: bool  # a project's, which never covers an admin node's absence
    by: str
    comment: str


class ReceiverView(Struct, kw_only=True):
    name: str
    type: str
    waiting: int
    delivered: int
    failed: int
    last_delivery: datetime | None
    last_error: str | None
    stopped: bool  # it asked to be sent nothing more; a test that arrives starts it again


class DeliveryQuery(Paging, kw_only=True):
    receiver: str | None = None


class DeliveryView(Struct, kw_only=True):
    id: str
    receiver: str
    alert: str
    title: str
    state: Literal["waiting", "delivered", "failed"]
    created: datetime
    attempts: int
    finished: datetime | None
    error: str | None


async def list_silences(node: Node, caller: Caller, query: Paging) -> Page[SilenceView]:
    """List the silences in force, the soonest to end first."""
    return page_of(_silences(node, caller), query, lambda each: _dated(each, SilenceView, "until"))


async def create_silence(node: Node, caller: Caller, body: NewSilence) -> SilenceView:
    """Stop notifications for a while. An alert is silent while all its events are covered."""
    if body.duration > MAX_SILENCE_DAYS * DAY_S:
        raise InputError(f"a silence lasts {MAX_SILENCE_DAYS} days at most")
    now = time.time()
    silence = Silence(
        until=now + body.duration,
        hosts=own_hosts(caller, body.hosts),
        events=body.events,
        alert=body.alert,
        hosts_only=not caller.whole_fleet,
        by=caller.name,
        comment=body.comment,
    )
    quota = Quota[Silence](MAX_SILENCES, node.access.projects, lambda each: each.hosts)
    if not quota.admits(silence, node.notifier.silences(now)):
        raise InputError(f"there are {MAX_SILENCES:,} silences already; one pattern can replace many")
    return _dated(node.notifier.add_silence(silence, now), SilenceView, "until")


async def delete_silence(node: Node, caller: Caller, id: str) -> None:
    """End a silence. What it held back and is still open is then told."""
    if id not in {silence.id for silence in _silences(node, caller)}:
        raise not_found("silence", id)
    node.notifier.remove_silence(id, time.time())


async def list_receivers(node: Node, caller: Caller, query: Paging) -> Page[ReceiverView]:
    """List receivers, with how their deliveries go."""
    caller.require_whole_fleet()
    return page_of(node.notifier.status(), query, lambda each: _dated(each, ReceiverView, "last_delivery"))


async def try_receiver(node: Node, caller: Caller, name: str) -> None:
    """Send a receiver a test notification."""
    caller.require_whole_fleet()
    if name not in {receiver.name for receiver in node.settings.notify.receivers}:
        raise not_found("receiver", name)
    try:
        await node.notifier.test(name)
    except KnockonError as error:
        raise Refused(str(error), 502) from error


async def list_deliveries(node: Node, caller: Caller, query: DeliveryQuery) -> Page[DeliveryView]:
    """List the last week's notifications, newest first."""
    caller.require_whole_fleet()
    views = [
        _dated(each, DeliveryView, "created", "finished")
        for each in node.notifier.deliveries(query.limit, query.offset, query.receiver)
    ]
    total, stop = node.notifier.delivery_count(query.receiver), query.offset + query.limit
    return Page(views, total, stop if stop < total else None)


def _silences(node: Node, caller: Caller) -> list[Silence]:
    return [silence for silence in node.notifier.silences(time.time()) if caller.covers(silence.hosts)]


def _dated(record: Struct, view: type[V], *times: str) -> V:
    """The notifier's record, with these fields as dates."""
    return view(
        **{name: moment(value) if name in times else value for name, value in structs.asdict(record).items()}
    )


ROUTES = [
    Route("GET", "silences", "viewer", list_silences),
    Route("POST", "silences", "operator", create_silence, status=201),
    Route("DELETE", "silences/{id}", "operator", delete_silence),
    Route("GET", "receivers", "viewer", list_receivers),
    Route("POST", "receivers/{name}/test", "operator", try_receiver),
    Route("GET", "deliveries", "viewer", list_deliveries),
]
