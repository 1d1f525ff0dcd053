"""The ways in: events, Alertmanager's webhook, Prometheus's remote write, and the admin nodes' link."""

import asyncio
import time
from datetime import datetime
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from knockon.core.errors import InputError
from knockon.core.events import Event, Severity
from knockon.core.wire import LAST_TIME
from knockon.server.access import Caller, Refused
from knockon.server.node import Node
from knockon.server.web.api.routing import Route
from knockon.server.web.api.views import Name
from knockon.sources.prometheus.remote_write import MAX_WRITE_BYTES, read_series
from knockon.sources.prometheus.webhook import Webhook, events_of
from knockon.sources.spellings import has_year_last, parse_time

MAX_EVENTS_BYTES = 16 << 20
_QUICK_TO_CONVERT = 200  # events; for so few, a thread costs more than it saves

Time = Annotated[
    float | str, Meta(description="An ISO 8601 date, in UTC unless it says; or an epoch number.")
]


class NewEvent(Struct, gc=False):
    time: Time
    host: Name
    event: Name
    severity: Severity | None = None  # `warning` by default
    end: Time | None = None
    lasting: Annotated[bool, Meta(description="It stays active until it is sent again with an end.")] = False


class Accepted(Struct):
    accepted: int
    new: int  # the others were known


async def post_events(node: Node, caller: Caller, body: list[NewEvent]) -> Accepted:
    """Send events: all are on disk when this answers, or none. Sending one again stores it once."""
    events = _events(body) if len(body) <= _QUICK_TO_CONVERT else await asyncio.to_thread(_events, body)
    caller.require_hosts({event.host for event in events})
    return Accepted(len(events), await node.admin.submit(events, []))


async def post_alertmanager(node: Node, caller: Caller, body: Webhook) -> Accepted:
    """Receive Alertmanager's webhook."""
    events = events_of(body, node.settings.prometheus)
    # Alertmanager does not retry a refusal, so one stray alert must not cost the rest of its group.
    usable = [event for event in events if 0 <= event.time <= (event.end or event.time) <= LAST_TIME]
    own = [event for event in usable if caller.sees(event.host)]
    accepted = Accepted(len(own), await node.admin.submit(own, []))
    caller.require_hosts(event.host for event in events)
    if len(usable) < len(events):
        raise InputError("an alert's times lie outside the years 1970 to 2100; the other alerts were taken")
    return accepted


async def post_remote_write(node: Node, caller: Caller, request: web.Request, body: bytes) -> None:
    """Receive Prometheus remote write 1.0, and keep the series that a request or a model names."""
    if "write.v2" in request.headers.get("Content-Type", ""):
        raise Refused("this is remote write 1.0: set `protobuf_message: prometheus.WriteRequest`", 415)
    written = await asyncio.to_thread(read_series, body, node.series.may_want)
    hosts = [node.settings.prometheus.host_of(series.labels) for series in written]
    own = (series for series, host in zip(written, hosts, strict=True) if caller.sees(host))
    if samples := node.series.samples(own, time.time()):
        await node.admin.submit([], samples)
        node.pipeline.raise_events(node.series.observe(samples))
    caller.require_hosts(hosts)


def _events(body: list[NewEvent]) -> list[Event]:
    events = []
    for index, each in enumerate(body):
        start = _seconds(each.time, index, "time")
        end = None if each.end is None else _seconds(each.end, index, "end")
        if end is not None and end < start:
            raise InputError(f"the body: the end comes before the time - at `$[{index}].end`")
        events.append(
            Event(start, each.host, each.event, each.severity or "warning", end, each.lasting and end is None)
        )
    return events


def _seconds(value: float | str, index: int, field: str) -> float:
    seconds = _usual_time(value)
    # In a date such as 01/02/2027, either the day or the month could be first.
    if seconds is None and not has_year_last(str(value)) and (micros := parse_time(str(value))) is not None:
        seconds = micros / 1e6
    if seconds is None or not 0 <= seconds <= LAST_TIME:
        raise InputError(
            f"the body: {str(value)[:80]!r} is not an ISO date or an epoch number between 1970 and 2100"
            f" - at `$[{index}].{field}`"
        )
    return round(seconds, 6)  # as the store keeps it, so that an end finds its start however it is spelled


def _usual_time(value: float | str) -> float | None:
    """Epoch seconds and RFC 3339, which are ten times quicker to read than every spelling."""
    if not isinstance(value, str):
        return value if value <= LAST_TIME else None
    try:
        moment = msgspec.convert(value, datetime)
    except msgspec.ValidationError:
        return None
    return moment.timestamp() if moment.tzinfo else None


ROUTES = [
    Route("POST", "events", "sender", post_events, max_bytes=MAX_EVENTS_BYTES),
    Route("POST", "alertmanager", "sender", post_alertmanager, max_bytes=MAX_EVENTS_BYTES),
    Route("POST", "write", "sender", post_remote_write, max_bytes=MAX_WRITE_BYTES),
]
