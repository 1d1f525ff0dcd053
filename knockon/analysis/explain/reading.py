"""The events and samples around a period, from files, stores and Prometheus."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from knockon.analysis.explain import BEFORE_S
from knockon.analysis.explain.departures import BASELINE_S, step_for
from knockon.core.errors import InputError
from knockon.core.events import Event
from knockon.core.times import DAY_S, format_time
from knockon.reading import is_prometheus, is_store, read_events, read_samples, source_kind
from knockon.sources.options import ReadOptions
from knockon.sources.prometheus import samples as prometheus
from knockon.sources.shapes import iter_events

_USUAL_ALERTS_S = 7 * DAY_S
_LONGEST_HOLD_S = 3600  # an alert that began in the period may fire this long after it

log = logging.getLogger(__name__)


def read_around(
    sources: Sequence[str], queries: Sequence[str], options: ReadOptions, start: float, end: float
) -> tuple[list[Event], pa.Table | None]:
    """`options.since` says how far back to look for what is usual."""
    if queries and not any(map(is_prometheus, sources)):
        raise InputError("--query names series of a Prometheus, and no SOURCE is one")
    if (since := options.span[0]) is not None and since > start:
        raise InputError(f"--since says how far back to look: put it before {format_time(start)}")
    for_events = replace(options, since=since or start - _USUAL_ALERTS_S, until=end + _LONGEST_HOLD_S)
    for_samples = replace(options, since=since or start - BASELINE_S, until=end + 0.001)
    events: list[Event] = []
    tables = []
    for source in sources:
        has_events = source_kind(source, for_events) == "events"
        if has_events:
            events += iter_events(read_events(source, for_events))
        if is_store(source) or not has_events:
            tables.append(read_samples(source, for_samples))
        elif is_prometheus(source) and queries:
            step_s = max(step_for(start, end), 15)
            first = start - step_s * ((start - (since or start - BASELINE_S)) // step_s)
            tables.append(prometheus.read_samples(source, queries, first, end, step_s))
    last = [pc.max(table["time"]).as_py().timestamp() for table in tables if table]
    if not events and not last:
        raise InputError(
            f"there are no events or samples around {format_time(start)}: check --at and --timezone"
        )
    if last and max(last) < start:
        problem = f"the samples end at {format_time(max(last))}, before this period"
        if not any(event.time >= start - BEFORE_S for event in events):
            raise InputError(f"{problem}: check --at and --timezone")
        log.warning("%s, so only events are weighed", problem)
    samples = pa.concat_tables(tables, promote_options="default") if tables else None
    return sorted(events, key=lambda event: event.time), samples
