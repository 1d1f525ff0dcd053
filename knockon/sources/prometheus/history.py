"""Prometheus's alert history as events.

At each evaluation of an alert's rule, Prometheus writes a sample of ALERTS, labelled pending or firing, and
one of ALERTS_FOR_STATE, whose value is when the alert became pending. Those raw samples are read, a range at
a time: `query_range` would round them to its step and miss short alerts.
"""

import time
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct, structs

from knockon.core.errors import InputError
from knockon.core.events import Event
from knockon.core.times import DAY_S
from knockon.sources.merge import merge_events
from knockon.sources.options import ReadOptions
from knockon.sources.prometheus.client import Matrix, PrometheusClient, QueryTooLarge, RangeSeries
from knockon.sources.prometheus.settings import NAME_LABEL, PrometheusSettings
from knockon.sources.shapes import events_table

_SELECTOR = '{__name__=~"ALERTS|ALERTS_FOR_STATE"}'
_SHORT_INTERVAL_MS = 303_000  # A gap of up to five minutes between two samples can only be an evaluation's.
_LONGEST_GUESS_MS = 3_600_000  # of an interval, for a rule that no longer exists
_LONGEST_RANGE_MS = DAY_S * 1000
_SAMPLES_PER_RANGE = 1_000_000

_Pairs = tuple[tuple[str, str], ...]


class _Rule(Struct):
    name: str


class _Group(Struct):
    interval: float
    rules: list[_Rule]


class _RuleGroups(Struct):
    groups: list[_Group]


class _Run(NamedTuple):
    """An alert's firing samples with no evaluation missing between them. Times are in milliseconds."""

    first: int
    last: int
    onset: int


def read_alerts(url: str, options: ReadOptions) -> pa.Table:
    """An event for each time that an alert fired, between `since` and `until` or in all that is kept."""
    client, (since, until) = PrometheusClient(url), options.span
    stated_ms = _stated_intervals_ms(client)
    stop_ms = round(min(time.time(), np.inf if until is None else until) * 1000)
    # Reading from earlier shows which alerts were firing already, and when the others became pending.
    lead_ms = 2 * max([_LONGEST_GUESS_MS, *stated_ms.values()])
    start_ms = _oldest_ms(client, stop_ms) if since is None else round(since * 1000) - lead_ms
    histories: defaultdict[_Pairs, _AlertHistory] = defaultdict(_AlertHistory)
    for series in _samples(client, start_ms, stop_ms):
        name, state = series.metric.pop(NAME_LABEL, "ALERTS"), series.metric.pop("alertstate", "firing")
        histories[tuple(sorted(series.metric.items()))].add(state if name == "ALERTS" else "since", series)

    chosen = {
        f"{role}_label": options.columns[role]
        for role in ("host", "event", "severity")
        if role in options.columns
    }
    settings, external = structs.replace(PrometheusSettings(), **chosen), client.external_labels()
    intervals_ms = _intervals_ms(histories, stated_ms)
    runs: defaultdict[_Pairs, list[_Run]] = defaultdict(list)  # of all replicas
    for pairs, history in histories.items():
        labels = settings.identity_of(external | dict(pairs))
        runs[tuple(sorted(labels.items()))] += history.runs(intervals_ms[labels.get("alertname", "")])

    def events() -> Iterator[Event]:
        for pairs, its_runs in runs.items():
            labels = dict(pairs)
            interval = intervals_ms[labels.get("alertname", "")]
            alert = (
                settings.event_of(labels, 0, options.severity)
                if options.severity_map
                else settings.event_of(labels, 0)
            )
            for first, last, onset in _joined(its_runs, interval):
                if first < stop_ms and (since is None or first / 1000 >= since):
                    end = None if last + 1.5 * interval > stop_ms else (last + interval) / 1000
                    began = onset / 1000 if onset < first else None
                    yield structs.replace(alert, time=first / 1000, end=end, lasting=end is None, onset=began)

    return merge_events(events_table(events()))


@dataclass
class _AlertHistory:
    """The samples of one set of labels, kept small: evaluations are regular, and values seldom change."""

    # By state, for each range: the gaps between samples, and how often each comes in a row.
    gaps: dict[str, list[tuple[np.ndarray, np.ndarray]]] = field(default_factory=lambda: defaultdict(list))
    active_since: list[tuple[int, int]] = field(default_factory=list)  # from when each value holds

    def add(self, state: str, series: RangeSeries) -> None:
        if state == "since":
            latest = None
            for moment, value in series.values:
                if value != latest and np.isfinite(float(latest := value)):
                    self.active_since.append((round(moment * 1000), round(float(value) * 1000)))
        else:
            moments = np.rint(np.array([moment for moment, _ in series.values]) * 1000).astype(np.int64)
            gaps = np.diff(moments, prepend=0)
            changes = np.flatnonzero(np.diff(gaps, prepend=-1))
            self.gaps[state].append((gaps[changes], np.diff(changes, append=len(gaps))))

    def moments(self, *states: str) -> np.ndarray:
        ranges = [np.repeat(*gaps).cumsum() for state in states for gaps in self.gaps[state]]
        return np.unique(np.concatenate(ranges)) if ranges else np.zeros(0, np.int64)

    def runs(self, interval_ms: int) -> Iterator[_Run]:
        pending = {last: first for first, last in _stretches(self.moments("pending"), interval_ms)}
        pending_ends = list(pending)
        for first, last in _stretches(self.moments("firing"), interval_ms):
            onset = first
            if (at := bisect_right(pending_ends, first)) and first - pending_ends[
                at - 1
            ] <= 1.5 * interval_ms:
                onset = pending[pending_ends[at - 1]]
            # This value is cut to whole seconds, but reaches back past a restart and the start of reading.
            at = bisect_right(self.active_since, first, key=itemgetter(0))
            if at and 0 < self.active_since[at - 1][1] <= onset - 1000:
                onset = self.active_since[at - 1][1]
            yield _Run(first, last, onset)


def _stretches(moments: np.ndarray, interval_ms: int) -> Iterator[tuple[int, int]]:
    """The first and last of each stretch of moments with no evaluation missing."""
    if len(moments):
        breaks = np.flatnonzero(np.diff(moments) > 1.5 * interval_ms)
        yield from zip(
            moments[np.r_[0, breaks + 1]].tolist(), moments[np.r_[breaks, -1]].tolist(), strict=True
        )


def _joined(runs: list[_Run], interval_ms: int) -> list[_Run]:
    """One run for each occurrence: replicas' runs overlap, and a restart leaves a gap but keeps the onset."""
    joined: list[_Run] = []
    for run in sorted(runs):
        if joined and (run.first <= joined[-1].last + interval_ms or run.onset <= joined[-1].last):
            first, last, onset = joined.pop()
            run = _Run(first, max(last, run.last), min(onset, run.onset))
        joined.append(run)
    return joined


def _intervals_ms(histories: dict[_Pairs, _AlertHistory], stated_ms: dict[str, int]) -> dict[str, int]:
    """How often each rule was evaluated.

    Short gaps between its samples tell best. Long ones may also lie between brief alerts, so what Prometheus
    states comes before them. A rule that shows nothing is taken to be like the others.
    """
    gaps: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for pairs, history in histories.items():
        between = np.diff(history.moments("pending", "firing"))
        rounded = np.where(between > _SHORT_INTERVAL_MS, between.round(-3), between)
        sizes, counts = np.unique(rounded, return_counts=True)
        gaps[dict(pairs).get("alertname", "")].update(dict(zip(sizes.tolist(), counts.tolist(), strict=True)))
    found = {}
    for name, seen in gaps.items():
        short = Counter({gap: count for gap, count in seen.items() if gap <= _SHORT_INTERVAL_MS})
        regular = Counter(
            {gap: count for gap, count in seen.items() if gap <= _LONGEST_GUESS_MS and count > 1}
        )
        found[name] = _commonest(short) or stated_ms.get(name) or _commonest(regular)
    usual = _commonest(Counter(filter(None, found.values()))) or 60_000
    return {name: interval or usual for name, interval in found.items()}


def _commonest(gaps: Counter[int]) -> int | None:
    return max(gaps, key=lambda gap: (gaps[gap], -gap), default=None)


def _stated_intervals_ms(client: PrometheusClient) -> dict[str, int]:
    try:
        groups = client.get("rules", _RuleGroups, {"type": "alert", "exclude_alerts": "true"}).groups
    except InputError:  # A store that only answers queries has no rules.
        return {}
    return {rule.name: round(group.interval * 1000) for group in groups for rule in group.rules}


def _oldest_ms(client: PrometheusClient, stop_ms: int) -> int:
    """A time before the first alert, from the index alone."""
    age_ms = _LONGEST_RANGE_MS
    while age_ms < stop_ms:
        span = {"match[]": "ALERTS", "start": 0, "end": (stop_ms - age_ms) / 1000}
        if not client.get("label/__name__/values", object, span):
            break
        age_ms *= 2
    return max(0, stop_ms - age_ms)


def _samples(client: PrometheusClient, start_ms: int, stop_ms: int) -> Iterator[RangeSeries]:
    """Every sample, in ranges that shrink when Prometheus refuses one and grow while they are small."""
    width_ms, widest_ms = 3_600_000, _LONGEST_RANGE_MS
    while start_ms < stop_ms:
        end_ms = min(start_ms + width_ms, stop_ms)
        # Prometheus 3 leaves out a range's first millisecond, and 2 does not; a repeat does no harm.
        question = {"query": f"{_SELECTOR}[{end_ms - start_ms + 1}ms]", "time": end_ms / 1000}
        try:
            found = client.get("query", Matrix, question).result
        except QueryTooLarge:
            if width_ms < 1000:
                raise
            width_ms = widest_ms = width_ms // 2
            continue
        yield from found
        start_ms = end_ms
        if sum(len(series.values) for series in found) < _SAMPLES_PER_RANGE // 2:
            width_ms = min(2 * width_ms, widest_ms)
            widest_ms = min(widest_ms + widest_ms // 8, _LONGEST_RANGE_MS)  # a storm passes
