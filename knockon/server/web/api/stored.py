"""Reading the store: events, and a host's samples."""

import asyncio
import time
from datetime import datetime
from functools import partial
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Meta, Struct

from knockon.core.errors import InputError
from knockon.core.events import Event
from knockon.core.matchers import parse_matchers
from knockon.core.times import DAY_S
from knockon.core.wire import LAST_TIME
from knockon.server.access import Caller
from knockon.server.alert_filter import AlertFilter
from knockon.server.jobs.tasks import Moment
from knockon.server.stored import LazyStore, events_where, own_samples
from knockon.server.web.api.paging import Page, Paging
from knockon.server.web.api.routing import route
from knockon.server.web.api.views import EventView, MatcherText, event_view, moment, not_found, span_of
from knockon.sources.shapes import SAMPLE_KEYS, iter_events

MAX_FLEET_SPAN_S = DAY_S  # of events listed without a host; SQL is for more
MAX_POINTS = 2000


class EventQuery(Paging, kw_only=True):
    host: str | None = None
    event: str | None = None
    matchers: MatcherText = ""
    since: Moment = None  # by default, a day before `until`
    until: Moment = None


class SampleQuery(Struct, kw_only=True, forbid_unknown_fields=True):
    since: Moment = "1h"
    until: Moment = None
    points: Annotated[int, Meta(ge=1, le=MAX_POINTS)] = 300

    def span(self) -> tuple[float, float]:
        since, until = span_of(self.since, self.until or "now")
        if since is None or until is None or not 0 <= since < until <= LAST_TIME:
            raise InputError("the period must lie between the years 1970 and 2100")
        return since, until


class AttributeValues(Struct):
    """An attribute's mean and largest value at each of the times; null where it has none."""

    mean: list[float | None]
    max: list[float | None]


class Samples(Struct, kw_only=True):
    since: datetime
    until: datetime
    step_s: float
    times: list[datetime]  # of the first sample in each step that has any
    attributes: dict[str, AttributeValues]


@route("GET", "events", "viewer")
async def list_events(store: LazyStore, caller: Caller, query: EventQuery) -> Page[EventView]:
    """List stored events, newest first: the last day's by default. An event is stored within seconds."""
    found = await asyncio.to_thread(stored_events, store, caller, query)
    return query.page(list(map(event_view, found.items)), found.total)


def stored_events(store: LazyStore, caller: Caller, query: EventQuery) -> Page[Event]:
    since, until = span_of(query.since, query.until)
    end = time.time() if until is None else until
    since = end - DAY_S if since is None else since
    if query.host is None and end - since > MAX_FLEET_SPAN_S + 1:
        raise InputError("name a `host`, or ask for a day at most; SQL can search the whole store")
    wanted = AlertFilter(caller, matchers=parse_matchers(query.matchers))
    events = store.opened.events(since, until, None if query.host is None else [query.host])
    if query.event is not None:
        events = events.filter(pc.field("event") == query.event)
    if not wanted.takes_any_subject:
        events = events_where(events, wanted.takes_subject)
    start, stop = (max(len(events) - each, 0) for each in (query.stop, query.offset))
    return query.page(list(iter_events(events.slice(start, stop - start)))[::-1], len(events))


@route("GET", "hosts/{name}/samples", "viewer")
async def host_samples(store: LazyStore, caller: Caller, name: str, query: SampleQuery) -> Samples:
    """Show a host's attributes over a period, in at most `points` steps."""
    if not caller.sees(name):
        raise not_found("host", name)
    since, until = query.span()
    step_s = (until - since) / query.points

    def read() -> Samples:
        samples_of = store.opened.samples if caller.whole_fleet else partial(own_samples, store.opened)
        samples = samples_of(since, until, [name])
        names = samples.drop_columns(SAMPLE_KEYS.names).column_names
        seconds = pc.divide(samples["time"].cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
        steps = samples.append_column("#step", pc.floor(pc.divide(pc.subtract(seconds, since), step_s)))
        wanted = [("time", "min"), *((each, how) for each in names for how in ("mean", "max"))]
        table = steps.group_by("#step", use_threads=False).aggregate(wanted).sort_by("#step")
        times, *columns = (column.to_pylist() for column in table.drop_columns("#step").columns)
        attributes = {
            each: AttributeValues(*columns[2 * index : 2 * index + 2]) for index, each in enumerate(names)
        }
        return Samples(
            since=moment(since), until=moment(until), step_s=step_s, times=times, attributes=attributes
        )

    return await asyncio.to_thread(read)
