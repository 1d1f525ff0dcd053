"""Monitoring requests, and which hosts have taken each."""

import asyncio
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from typing import Annotated, Literal

from msgspec import Meta, Struct

from knockon.core.errors import InputError
from knockon.core.globs import glob_matcher
from knockon.core.requests import MAX_REQUEST_PARTS, MonitoringRequest
from knockon.core.settings import Settings
from knockon.core.thresholds import Threshold
from knockon.core.times import Duration, format_duration
from knockon.core.wire import LAST_TIME
from knockon.core.words import in_words, plural
from knockon.server.access import Caller
from knockon.server.fleet import Inventory
from knockon.server.requests import RequestRecord, Requests, RequestState
from knockon.server.series_watch import SeriesWatch
from knockon.server.stored import LazyStore, own_samples
from knockon.server.web.api.paging import Page, Paging, page_of
from knockon.server.web.api.routing import route
from knockon.server.web.api.views import Hosts, Name, Understood, not_found, own_hosts, view_of
from knockon.sources.shapes import SAMPLE_KEYS

_MOST_EXPLAINED = 20  # thresholds, patterns or hosts, in a preview
_MOST_COMPARED = 2000
_RECENT_S = 3600
_Parts = Meta(max_length=MAX_REQUEST_PARTS)


class NewRequest(Settings, frozen=True, kw_only=True):
    hosts: Hosts = None
    attributes: Annotated[tuple[Name, ...], _Parts] = ()  # globs
    thresholds: Annotated[tuple[Threshold, ...], _Parts] = ()
    interval: Duration | None = None  # by default each agent's own
    duration: Duration | None = None  # by default until it is cancelled


class RequestQuery(Paging, kw_only=True):
    state: Literal["active", "all"] = "all"


class RequestView(Struct, kw_only=True):
    id: str
    state: RequestState
    hosts: tuple[str, ...]
    attributes: tuple[str, ...]
    thresholds: list[Threshold]
    interval_s: float | None
    created: datetime
    until: datetime | None
    by: str
    taken_by: list[str]  # hosts whose agent has it, or whose series come by remote write
    waiting_for: list[str]  # hosts that it covers, whose agent does not have it yet


@dataclass
class RequestViewer:
    """Finds and shows the requests that one caller sees."""

    requests: Requests
    series: SeriesWatch
    fleet: Inventory
    caller: Caller

    def find(self, request_id: str) -> RequestRecord:
        record = self.requests.records.get(request_id)
        if record is None or not self.caller.covers(record.request.hosts):
            raise not_found("request", request_id)
        return record

    def view(self, record: RequestRecord) -> RequestView:
        """It goes through the whole fleet, so call it in a thread."""
        request, state = record.request, record.state(time.time())
        taken, waiting = set(), set()
        if state == "active":
            taken |= self.series.hosts_by_request.get(request.id, set())
            covers = glob_matcher(request.hosts)
            for name, host in list(self.fleet.hosts.items()):
                if host.agent and request.id in host.agent.requests:
                    taken.add(name)
                elif host.agent and covers(name):
                    waiting.add(name)
        return view_of(
            RequestView,
            request,
            state=state,
            thresholds=request.thresholds_in_force(),
            interval_s=None if request.interval is None else float(request.interval),
            created=record.created,
            by=record.by,
            taken_by=sorted(filter(self.caller.sees, taken)),
            waiting_for=sorted(filter(self.caller.sees, waiting - taken)),
        )


@route("GET", "requests", "viewer")
async def list_requests(viewer: RequestViewer, caller: Caller, query: RequestQuery) -> Page[RequestView]:
    """List monitoring requests: the active ones, then the rest, newest first."""
    now = time.time()
    records = [
        record
        for record in reversed(viewer.requests.records.values())
        if query.state in ("all", record.state(now)) and caller.covers(record.request.hosts)
    ]
    records.sort(key=lambda record: record.state(now) != "active")
    return await asyncio.to_thread(page_of, records, query, viewer.view)


@route("POST", "requests", "operator", status=201)
async def create_request(viewer: RequestViewer, caller: Caller, body: NewRequest) -> RequestView:
    """Ask hosts for attributes and thresholds. Hosts that are offline or join later get it too."""
    now = time.time()
    record = await viewer.requests.add(_checked(caller, body, now), caller.name, now)
    return await asyncio.to_thread(viewer.view, record)


@route("POST", "requests/preview", "operator")
async def preview_request(store: LazyStore, fleet: Inventory, caller: Caller, body: NewRequest) -> Understood:
    """Say what a request would do, and which of its hosts and attributes look misspelt."""
    request = _checked(caller, body, time.time())
    return await asyncio.to_thread(_understood, store, list(fleet.hosts), caller, request)


@route("GET", "requests/{id}", "viewer")
async def get_request(viewer: RequestViewer, id: str) -> RequestView:
    """Show a request."""
    return await asyncio.to_thread(viewer.view, viewer.find(id))


@route("DELETE", "requests/{id}", "operator")
async def cancel_request(viewer: RequestViewer, id: str) -> None:
    """Cancel a request."""
    await viewer.requests.cancel(viewer.find(id), time.time())


def _checked(caller: Caller, body: NewRequest, now: float) -> MonitoringRequest:
    if body.duration is not None and not 0 < body.duration < LAST_TIME - now:
        raise InputError("`duration` must be above 0, and end before the year 2100")
    if len(hosts := own_hosts(caller, body.hosts)) > MAX_REQUEST_PARTS:
        raise InputError(
            f"your projects list more hosts than a request can: name up to {MAX_REQUEST_PARTS:,}"
        )
    return MonitoringRequest(
        id=secrets.token_hex(4),
        hosts=hosts,
        attributes=body.attributes,
        thresholds=body.thresholds,
        interval=body.interval,
        until=None if body.duration is None else now + body.duration,
    )


def _understood(store: LazyStore, fleet: list[str], caller: Caller, request: MonitoringRequest) -> Understood:
    own = list(filter(caller.sees, fleet))
    hosts, thresholds = list(filter(glob_matcher(request.hosts), own)), request.thresholds_in_force()
    lasts = (
        "until it is cancelled"
        if request.until is None
        else f"for {format_duration(request.until - time.time())}"
    )
    examples = f", such as {in_words(hosts[:3])}," if hosts else ""
    understood = [f"It goes to {plural(len(hosts), 'host')}{examples} {lasts}."]
    for each in thresholds[:_MOST_EXPLAINED]:
        level = f"above {each.above:g}" if each.above is not None else f"below {each.below:g}"
        quiet = ", which opens no incident" if each.severity == "info" else ""
        understood.append(f"{each.attribute} {level} raises an event of severity {each.severity}{quiet}.")
    doubts = [f"No host matches {text}" for text in _unmatched(request.hosts, own)]
    if hosts:
        sent = own_samples(store.opened, time.time() - _RECENT_S, None, hosts[:_MOST_EXPLAINED])
        asked = [*request.attributes, *(each.attribute for each in thresholds)]
        known = sent.drop_columns(SAMPLE_KEYS.names).column_names
        doubts += [f"They have lately sent no attribute {text}" for text in _unmatched(asked, known)]
    return Understood(understood, doubts)


def _unmatched(globs: Sequence[str], names: list[str]) -> Iterator[str]:
    """Each glob that matches none of the names, with the nearest name if one is near."""
    for glob in dict.fromkeys(globs[:_MOST_EXPLAINED]):
        if not any(map(glob_matcher((glob,)), names)):
            near = get_close_matches(glob, names[:_MOST_COMPARED], 1)
            yield f"{glob!r}; did you mean {near[0]!r}?" if near else f"{glob!r}."
