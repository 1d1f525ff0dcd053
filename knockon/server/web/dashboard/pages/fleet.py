"""The fleet, and one host."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec import structs

from knockon.core.errors import NotFound
from knockon.core.events import Event
from knockon.core.globs import matches_any
from knockon.core.thresholds import Threshold
from knockon.server.stored import LazyStore
from knockon.server.web.api import alerts, hosts, rules, stored
from knockon.server.web.api.paging import MAX_PAGE_ITEMS, Paging
from knockon.server.web.api.views import not_found
from knockon.server.web.dashboard.charts import TimeAxis, ValueAxis, compact, line_paths
from knockon.server.web.dashboard.rendering import Context, Visit, page

MAX_CHARTS = 36  # the rest are found by name
_POINTS = 180
_EVENTS_DRAWN = 300


class AttributeChart(NamedTuple):
    attribute: str
    axis: ValueAxis
    line: str
    area: str
    peaks: str
    levels: list[tuple[float, Threshold]]
    episodes: list[tuple[Event, float]]  # that its thresholds raised, each with its end
    latest: float
    breached: Threshold | None
    readings: list[tuple[int, str]]


@page("/fleet", "fleet.html", "viewer")
async def fleet(visit: Visit) -> Context:
    query = visit.query(hosts.HostQuery, limit=50)
    mapped = await visit.ask(hosts.list_hosts, query=structs.replace(query, offset=0, limit=MAX_PAGE_ITEMS))
    by_site = defaultdict(list)
    for each in mapped.items:
        by_site[each.site].append(each)
    listed = await visit.ask(hosts.list_hosts, query=query)
    shown = {each.name for each in (*mapped.items, *listed.items)}
    return {
        "query": query,
        "hosts": listed,
        "sites": await visit.ask(hosts.list_sites, query=Paging(limit=MAX_PAGE_ITEMS)),
        "mapped": mapped,
        "by_site": dict(by_site),
        "incident_of": await visit.ask(alerts.gravest_incidents, hosts=shown),
    }


@page("/hosts/{name:[^/]+}", "host.html", "viewer")
async def host(visit: Visit, store: LazyStore) -> Context:
    """Also of a host that is retired or was never listed, and of one whose alerts are seen only by label."""
    name, period = visit.path["name"], visit.query(stored.SampleQuery, points=_POINTS)
    if not (visit.caller.sees(name) or visit.caller.selectors):
        raise not_found("host", name)
    wanted = stored.EventQuery(host=name, since=period.since, until=period.until, limit=_EVENTS_DRAWN)
    context: Context = {
        "name": name,
        "host": None,
        "axis": TimeAxis(*period.span()),
        "events": await asyncio.to_thread(stored.stored_events, store, visit.caller, wanted),
        "incidents": await visit.ask(alerts.list_incidents, query=alerts.AlertQuery(host=name, limit=5)),
        "rules": await visit.ask(rules.list_rules, query=rules.RuleQuery(host=name, limit=10)),
    }
    if not visit.caller.sees(name):
        return context
    with suppress(NotFound):
        context["host"] = await visit.ask(hosts.get_host, name=name)
    thresholds = context["host"].thresholds if context["host"] else []
    samples = await visit.ask(stored.host_samples, name=name, query=period)
    text = visit.request.query.get("q", "").strip().casefold()
    names = [each for each in samples.attributes if text in each.casefold()]
    names.sort(key=lambda each: (not _watching(thresholds, each), each))
    axis, events = context["axis"], context["events"].items
    charts = (_chart(each, samples, axis, thresholds, events) for each in names[:MAX_CHARTS])
    return context | {
        "charts": await asyncio.to_thread(lambda: [chart for chart in charts if chart]),
        "more_charts": max(0, len(names) - MAX_CHARTS),
    }


def _watching(thresholds: list[Threshold], attribute: str) -> list[Threshold]:
    return [each for each in thresholds if matches_any(attribute, [each.attribute])]


def _chart(
    attribute: str, samples: stored.Samples, time: TimeAxis, thresholds: list[Threshold], events: list[Event]
) -> AttributeChart | None:
    series, times = samples.attributes[attribute], [moment.timestamp() for moment in samples.times]
    means, peaks = (
        [
            (at, value)
            for at, value in zip(times, values, strict=True)
            if value is not None and math.isfinite(value)
        ]
        for values in (series.mean, series.max)
    )
    if not means:
        return None
    watching = _watching(thresholds, attribute)
    levels = [(level, each) for each in watching for level in (each.above, each.below) if level is not None]
    axis = ValueAxis.around([value for _, value in means + peaks] + [level for level, _ in levels])
    line, area = line_paths(means, time, axis)
    latest = means[-1][1]
    breached = [each for each in watching if each.is_breached(latest) and each.severity != "info"]
    return AttributeChart(
        attribute,
        axis,
        line,
        area,
        peaks=line_paths(peaks, time, axis)[0] if peaks != means else "",
        levels=levels,
        episodes=[
            each for threshold in watching for each in _episodes(threshold, attribute, events, means[-1])
        ],
        latest=latest,
        breached=max(breached, key=lambda each: each.severity == "critical", default=None),
        readings=[(round(at), compact(value)) for at, value in means],
    )


def _episodes(
    threshold: Threshold, attribute: str, events: list[Event], latest: tuple[float, float]
) -> Iterator[tuple[Event, float]]:
    """The newest event still goes on if it has no end and the latest value has not recovered."""
    name, (now, value) = threshold.event_for(attribute), latest
    for place, event in enumerate(each for each in events if each.event == name):
        goes_on = place == 0 and event.end is None and not threshold.is_recovered(value)
        yield event, now if goes_on else event.end or event.time
