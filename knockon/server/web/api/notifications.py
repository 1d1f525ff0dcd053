"""Receivers and their deliveries. Receivers themselves are set only in the configuration."""

from datetime import datetime
from functools import partial

from msgspec import Struct

from knockon.core.errors import UpstreamFailed
from knockon.notify import Notifier
from knockon.notify.notices import Step
from knockon.notify.outbox import DeliveryState
from knockon.notify.receivers.base import DeliveryError
from knockon.server.access import Caller
from knockon.server.web.api.paging import Page, Paging, page_of
from knockon.server.web.api.routing import route
from knockon.server.web.api.views import not_found, view_of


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
    alert: str | None = None


class DeliveryView(Struct, kw_only=True):
    id: str
    receiver: str
    alert: str
    step: Step
    title: str
    state: DeliveryState
    created: datetime
    attempts: int
    finished: datetime | None
    error: str | None


@route("GET", "receivers", "viewer")
async def list_receivers(notifier: Notifier, caller: Caller, query: Paging) -> Page[ReceiverView]:
    """List receivers, with how their deliveries go."""
    caller.require_whole_fleet()
    return page_of(notifier.status(), query, partial(view_of, ReceiverView))


@route("POST", "receivers/{name}/test", "operator")
async def try_receiver(notifier: Notifier, caller: Caller, name: str) -> None:
    """Send a receiver a test notification."""
    caller.require_whole_fleet()
    if name not in {receiver.name for receiver in notifier.status()}:
        raise not_found("receiver", name)
    try:
        await notifier.test(name)
    except DeliveryError as error:
        raise UpstreamFailed(str(error)) from error


@route("GET", "deliveries", "viewer")
async def list_deliveries(notifier: Notifier, caller: Caller, query: DeliveryQuery) -> Page[DeliveryView]:
    """List the last 90 days' notifications, newest first."""
    caller.require_whole_fleet()
    found = notifier.outbox.deliveries(query.limit, query.offset, query.receiver, query.alert)
    total = notifier.outbox.delivery_count(query.receiver, query.alert)
    return query.page([view_of(DeliveryView, each) for each in found], total)
