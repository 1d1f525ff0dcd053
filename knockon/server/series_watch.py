"""Prometheus's series as samples: those that a request or a model names, under the requests' thresholds."""

import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from msgspec import Struct, structs

from knockon.core.errors import InputError
from knockon.core.events import Event, Labels, Sample
from knockon.core.globs import matches_any
from knockon.core.labels import check_labels
from knockon.core.names import attribute_name
from knockon.core.requests import MonitoringRequest
from knockon.core.thresholds import Detector, Firing
from knockon.core.wire import LAST_TIME, MAX_ATTRIBUTES
from knockon.server.access import Projects, Quota
from knockon.sources.prometheus.remote_write import TimeSeries
from knockon.sources.prometheus.settings import NAME_LABEL, PrometheusSettings, second_name
from knockon.sources.prometheus.unlabelled import unlabelled_hosts

MAX_SERIES = 200_000
FORGET_AFTER_S = 3600


class FiringSeries(Struct, frozen=True):
    """A series that a restart must know: it fires, or shares its attribute with another."""

    host: str
    metric: str
    firing: list[Firing]
    attribute: str = ""  # These two are missing in version 1.
    labels: Labels | None = None


@dataclass(slots=True, eq=False)
class WatchedSeries:
    host: str
    attribute: str  # as requests and events name it
    metric: str
    labels: Labels | None
    detector: Detector
    heard: float
    column: str = ""  # in samples: the attribute, unless another series of the host had that first
    checked_against: Sequence[MonitoringRequest] | None = None
    latest: float = -math.inf  # the time of its newest point


Points = list[tuple[WatchedSeries, list[tuple[float, float]]]]


class SeriesWatch:
    def __init__(
        self, settings: PrometheusSettings, projects: Projects, saved: Iterable[FiringSeries]
    ) -> None:
        self._settings = settings
        self._requests: Sequence[MonitoringRequest] = ()
        self._model_inputs: Collection[str] = ()
        self._prefixes: tuple[str, ...] = ()
        self._series: list[WatchedSeries] = []
        self._by_name: dict[tuple[str, str], list[WatchedSeries]] = {}  # host and attribute; the oldest first
        self._quota = Quota[WatchedSeries](MAX_SERIES, projects, lambda series: (series.host,))
        self._per_host: Counter[str] = Counter()
        self._to_save: set[WatchedSeries] = set()
        self.hosts_by_request: defaultdict[str, set[str]] = defaultdict(set)
        self.dropped = 0  # series past the limits, each time that they come
        for each in saved:
            attribute = each.attribute or each.firing[0].attribute
            detector = _detector(each.host, each.labels, each.firing)
            self._add(WatchedSeries(each.host, attribute, each.metric, each.labels, detector, time.time()))
        self._unlabelled = [each for each in self._series if each.labels is None]

    def follow(
        self, requests: Sequence[MonitoringRequest], model_inputs: Collection[str], now: float
    ) -> list[Event]:
        """Go on with these. Events end if their threshold is gone, and expire if their series is."""
        self._requests, self._model_inputs = requests, model_inputs
        names = [*model_inputs, *(glob for request in requests for glob in _globs(request))]
        self._prefixes = tuple({re.split(r"[*?]", name.lower())[0] for name in names})
        ends = []
        for series in self._to_save:
            ends += self._check(series, now)
            if series.heard < now - self._settings.expire_after:
                ends += [structs.replace(end, expired=True) for end in series.detector.replace((), now)]
                series.checked_against = None
        kept = [each for each in self._series if each.heard > now - FORGET_AFTER_S or each.detector.firing]
        self._series, self._by_name, self._per_host, self._to_save = [], {}, Counter(), set()
        self._unlabelled = [each for each in self._unlabelled if each.detector.firing]
        for series in kept:
            self._add(series)
        for ended in self.hosts_by_request.keys() - {request.id for request in requests}:
            del self.hosts_by_request[ended]
        return ends

    def may_want(self, metric: str) -> bool:
        """A quick look at a metric's name, with which the names of all its series start."""
        name = attribute_name(metric)
        return name.startswith(self._prefixes) or any(prefix.startswith(name) for prefix in self._prefixes)

    def select(self, written: Iterable[TimeSeries], now: float) -> Points:
        """The points of the series that are kept."""
        selected = []
        for labels, points in written:
            if series := self._as_before_labels(labels) or self._admit(labels, now):
                series.heard = now
                # The marker of a stale series is a NaN. Missing data is not recovery.
                real = [(at, value) for at, value in points if math.isfinite(value) and 0 <= at <= LAST_TIME]
                selected.append((series, real))
        return selected

    def observe(self, selected: Points) -> list[Event]:
        """The starts and ends that these cause. A point that is sent again changes nothing."""
        events = []
        for series, points in selected:
            for at, value in sorted(points):
                if at > series.latest:
                    series.latest = at
                    if changes := series.detector.observe(at, {series.attribute: value}):
                        events += changes
                        self._to_save.add(series)
        return sorted(events, key=attrgetter("time"))

    def firing(self) -> list[FiringSeries]:
        """What a checkpoint must keep."""
        return [
            FiringSeries(each.host, each.metric, each.detector.firing, each.attribute, each.labels)
            for each in sorted(self._to_save, key=lambda series: series.column != series.attribute)
        ]

    def _add(self, series: WatchedSeries) -> None:
        group = self._by_name.setdefault((series.host, series.attribute), [])
        series.column = series.attribute
        for other in group:
            if other.column == series.column:
                series.column = second_name(series.column, series.labels or {}, other.labels or {})
        group.append(series)
        self._series.append(series)
        self._per_host[series.host] += 1
        if len(group) > 1 or series.detector.firing:
            self._to_save.update((group[0], series))

    def _as_before_labels(self, labels: Labels) -> WatchedSeries | None:
        """A series that has fired since version 1 keeps its old host and attribute until it recovers."""
        if not self._unlabelled or NAME_LABEL not in labels:
            return None
        left_out = {NAME_LABEL, self._settings.host_label, *self._settings.ignore_labels}
        values = (value for name, value in sorted(labels.items()) if name not in left_out)
        attribute = attribute_name("_".join([labels[NAME_LABEL], *values]))
        hosts = unlabelled_hosts(labels)
        named = (each for host in hosts for each in self._by_name.get((host, attribute), ()))
        return next((each for each in named if each.labels is None and each.detector.firing), None)

    def _admit(self, labels: Labels, now: float) -> WatchedSeries | None:
        if NAME_LABEL not in (labels := self._settings.identity_of(labels)):
            return None
        host, attribute = self._settings.host_of(labels), self._settings.attribute_of(labels)
        group = self._by_name.get((host, attribute), ())
        series = next((each for each in group if each.labels in (labels, None)), None)
        if series and series.labels and series.checked_against is self._requests:
            return series
        metric = attribute_name(labels[NAME_LABEL])
        if attribute not in self._model_inputs and not self._asking(host, attribute, metric):
            return None
        if not series:
            series = WatchedSeries(host, attribute, metric, labels, _detector(host, labels, ()), now)
            if not self._is_within_limits(series, labels):
                self.dropped += 1
                return None
            self._add(series)
        elif series.labels is None:
            series.labels, series.detector = labels, _detector(host, labels, series.detector.firing)
        self._check(series, now)  # Nothing ends: `follow` has checked the series that fire.
        return series

    def _is_within_limits(self, series: WatchedSeries, labels: Labels) -> bool:
        try:
            check_labels(labels)
        except InputError:
            return False
        return self._per_host[series.host] < MAX_ATTRIBUTES and self._quota.admits(series, self._series)

    def _asking(self, host: str, attribute: str, metric: str) -> list[MonitoringRequest]:
        return [
            request
            for request in self._requests
            if request.covers(host) and _names(_globs(request), attribute, metric)
        ]

    def _check(self, series: WatchedSeries, now: float) -> list[Event]:
        """Give a series the thresholds that now apply to it."""
        host, attribute = series.host, series.attribute
        series.checked_against = self._requests
        thresholds = []
        for request in self._asking(host, attribute, series.metric):
            self.hosts_by_request[request.id].add(host)
            thresholds += [
                structs.replace(threshold, attribute=attribute)
                for threshold in request.thresholds_in_force()
                if _names(_specific([threshold.attribute]), attribute, series.metric)
            ]
        return series.detector.replace(thresholds, now)


def samples_of(selected: Points) -> list[Sample]:
    rows: defaultdict[tuple[float, str], dict[str, float]] = defaultdict(dict)
    for series, points in selected:
        for at, value in points:
            rows[at, series.host][series.column] = value
    return [Sample(at, host, rows[at, host]) for at, host in sorted(rows)]


def _detector(host: str, labels: Labels | None, firing: Iterable[Firing]) -> Detector:
    return Detector(
        host, (), firing, {name: value for name, value in (labels or {}).items() if name != NAME_LABEL}
    )


def _globs(request: MonitoringRequest) -> list[str]:
    return _specific([*request.attributes, *(threshold.attribute for threshold in request.thresholds)])


def _specific(globs: Iterable[str]) -> list[str]:
    """A glob that opens with a wildcard is meant for agents; here it would take all that Prometheus has."""
    return [glob.replace(":", "_") for glob in globs if glob[:1] not in "*?"]


def _names(globs: Sequence[str], attribute: str, metric: str) -> bool:
    return matches_any(attribute, globs) or matches_any(metric, globs)
