"""The ways in for events and for Prometheus's remote write."""

import asyncio
import time
from datetime import datetime
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from knockon.aggregator.node import AdminNode
from knockon.core.errors import InputError, UnsupportedFormat
from knockon.core.events import Event, Labels, Severity
from knockon.core.labels import check_labels, host_of, severity_of
from knockon.core.wire import LAST_TIME
from knockon.server.access import Caller
from knockon.server.pipeline import Pipeline
from knockon.server.series_watch import SeriesWatch, samples_of
from knockon.server.settings import ServerSettings
from knockon.server.web.api.routing import route
from knockon.server.web.api.views import Name
from knockon.sources.prometheus.remote_write import MAX_WRITE_BYTES, read_series
from knockon.sources.spellings import has_year_last, parse_time

MAX_EVENTS_BYTES = 16 << 20
_QUICK_TO_CONVERT = 200  # events; for so few, a thread costs more than it saves

Time = Annotated[
    float | str, Meta(description="An ISO 8601 date, in UTC unless it says; or an epoch number.")
]


class NewEvent(Struct, gc=False):
    time: Time
    event: Name
    host: Name | None = None  # by default, what its labels name
    severity: Severity | None = None  # by default its label `severity`, or else `warning`
    end: Time | None = None
    lasting: Annotated[bool, Meta(description="It stays active until it is sent again with an end.")] = False
    onset: Time | None = None
    labels: Labels | None = None
    annotations: Labels | None = None


class Accepted(Struct):
    accepted: int
    new: int  # the others were known


@route("POST", "events", "sender", max_bytes=MAX_EVENTS_BYTES)
async def post_events(admin: AdminNode, caller: Caller, body: list[NewEvent]) -> Accepted:
    """Send events: all are on disk when this answers, or none. Sending one again stores it once."""
    events = _events(body) if len(body) <= _QUICK_TO_CONVERT else await asyncio.to_thread(_events, body)
    if not caller.whole_fleet:
        caller.require_events(events)
    return Accepted(len(events), await admin.submit(events))


@route("POST", "write", "sender", max_bytes=MAX_WRITE_BYTES)
async def post_remote_write(
    watch: SeriesWatch,
    admin: AdminNode,
    pipeline: Pipeline,
    settings: ServerSettings,
    caller: Caller,
    request: web.Request,
    body: bytes,
) -> None:
    """Receive Prometheus remote write 1.0, and keep the series that a request or a model names."""
    if "write.v2" in request.headers.get("Content-Type", ""):
        raise UnsupportedFormat("this is remote write 1.0: set `protobuf_message: prometheus.WriteRequest`")
    written = await asyncio.to_thread(read_series, body, watch.may_want)
    hosts = [settings.prometheus.host_of(series.labels) for series in written]
    own = (series for series, host in zip(written, hosts, strict=True) if caller.sees(host))
    selected = watch.select(own, time.time())
    if samples := samples_of(selected):
        await admin.submit([], samples)
        pipeline.raise_events(watch.observe(selected))
    caller.require_hosts(hosts)


def _events(body: list[NewEvent]) -> list[Event]:
    events = []
    for index, each in enumerate(body):
        start = _seconds(each.time, index, "time")
        end = None if each.end is None else _seconds(each.end, index, "end")
        onset = None if each.onset is None else _seconds(each.onset, index, "onset")
        if end is not None and end < start:
            raise InputError(f"the body: the end comes before the time - at `$[{index}].end`")
        if onset is not None and onset > start:
            raise InputError(f"the body: the onset comes after the time - at `$[{index}].onset`")
        labels = _checked(each.labels, index, "labels") if each.labels else {}
        if labels.get("alertname") == each.event:
            del labels["alertname"]
        if not (each.host or each.labels):
            raise InputError(f"the body: an event needs a `host`, or `labels` - at `$[{index}]`")
        events.append(
            Event(
                start,
                each.host or host_of(labels),
                each.event,
                each.severity or (severity_of(labels["severity"]) if "severity" in labels else "warning"),
                end,
                each.lasting and end is None,
                onset=None if onset == start else onset,
                labels=labels,
                annotations=_checked(each.annotations, index, "annotations") if each.annotations else {},
            )
        )
    return events


def _checked(labels: Labels, index: int, field: str) -> Labels:
    try:
        check_labels(labels, field)
    except InputError as error:
        raise InputError(f"the body: {error} - at `$[{index}].{field}`") from None
    return labels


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
