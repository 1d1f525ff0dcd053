"""Prometheus's series as samples: those that a request or a model names, under the requests' thresholds."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from msgspec import Struct, structs

from knockon.core.events import Event, Sample
from knockon.core.names import attribute_name
from knockon.core.requests import MonitoringRequest, matches_any
from knockon.core.thresholds import Detector, Firing
from knockon.core.wire import LAST_TIME, MAX_ATTRIBUTES
from knockon.server.access import Projects, Quota
from knockon.sources.prometheus.remote_write import NAME_LABEL, TimeSeries
from knockon.sources.prometheus.settings import PrometheusSettings

MAX_SERIES = 200_000
FORGET_AFTER_S = 3600


class FiringSeries(Struct, frozen=True):
    host: str
    metric: str
    firing: list[Firing]


@dataclass(slots=True)
class _Series:
    metric: str
    detector: Detector
    checked_against: Sequence[MonitoringRequest] | None = None
    latest: float = -math.inf


class SeriesWatch:
    def __init__(
        self, settings: PrometheusSettings, projects: Projects, saved: Iterable[FiringSeries]
    ) -> None:
        self._settings = settings
        self._requests: Sequence[MonitoringRequest] = ()
        self._model_inputs: Collection[str] = ()
        self._prefixes: tuple[str, ...] = ()
        self._series: dict[tuple[str, str], _Series] = {}  # by host and attribute
        self._quota = Quota[tuple[str, str]](MAX_SERIES, projects, lambda key: key[:1])
        self._per_host: Counter[str] = Counter()
        self._firing: set[tuple[str, str]] = set()
        self.hosts_by_request: defaultdict[str, set[str]] = defaultdict(set)
        self.dropped = 0  # series past the limits, each time that they come
        for each in saved:
            key = each.host, each.firing[0].attribute
            self._series[key] = _Series(each.metric, Detector(each.host, (), each.firing))
            self._firing.add(key)

    def follow(
        self, requests: Sequence[MonitoringRequest], model_inputs: Collection[str], now: float
    ) -> list[Event]:
        """Go on with these. The events of thresholds that are gone end."""
        self._requests, self._model_inputs = requests, model_inputs
        names = [*model_inputs, *(glob for request in requests for glob in _globs(request))]
        self._prefixes = tuple({re.split(r"[*?\[]", name.lower())[0] for name in names})
        ends = [event for key in self._firing for event in self._check(*key, now)]
        self._firing = {key for key in self._firing if self._series[key].detector.firing}
        self._series = {
            key: series
            for key, series in self._series.items()
            if series.latest > now - FORGET_AFTER_S or key in self._firing
        }
        for ended in self.hosts_by_request.keys() - {request.id for request in requests}:
            del self.hosts_by_request[ended]
        self._per_host = Counter(host for host, _ in self._series)
        return ends

    def may_want(self, metric: str) -> bool:
        """A quick look at a metric's name, with which the names of all its series start."""
        name = attribute_name(metric)
        return name.startswith(self._prefixes) or any(prefix.startswith(name) for prefix in self._prefixes)

    def samples(self, written: Iterable[TimeSeries], now: float) -> list[Sample]:
        rows: defaultdict[tuple[float, str], dict[str, float]] = defaultdict(dict)
        for labels, points in written:
            host, attribute = self._settings.host_of(labels), self._settings.attribute_of(labels)
            if self._admit(host, attribute, attribute_name(labels[NAME_LABEL]), now):
                for time, value in points:
                    # The marker of a stale series is a NaN. Missing data is not recovery.
                    if math.isfinite(value) and 0 <= time <= LAST_TIME:
                        rows[time, host][attribute] = value
        return [Sample(time, host, rows[time, host]) for time, host in sorted(rows)]

    def observe(self, samples: Iterable[Sample]) -> list[Event]:
        """The starts and ends that these cause. A point that is sent again changes nothing."""
        events = []
        for sample in samples:
            for attribute, value in sample.values.items():
                series = self._series.get(key := (sample.host, attribute))
                if series and sample.time > series.latest:
                    series.latest = sample.time
                    if changes := series.detector.observe(sample.time, {attribute: value}):
                        events += changes
                        self._firing.add(key)
        return events

    def firing(self) -> list[FiringSeries]:
        candidates = ((key[0], self._series[key]) for key in self._firing)
        saved = (FiringSeries(host, series.metric, series.detector.firing) for host, series in candidates)
        return [each for each in saved if each.firing]

    def _admit(self, host: str, attribute: str, metric: str, now: float) -> bool:
        series = self._series.get((host, attribute))
        if series and series.checked_against is self._requests:
            return True
        if attribute not in self._model_inputs and not self._asking(host, attribute, metric):
            return False
        if not series:
            if self._per_host[host] >= MAX_ATTRIBUTES or not self._quota.admits(
                (host, attribute), self._series
            ):
                self.dropped += 1
                return False
            self._series[host, attribute] = _Series(metric, Detector(host, ()))
            self._per_host[host] += 1
        self._check(host, attribute, now)  # Nothing ends: `follow` has checked the series that fire.
        return True

    def _asking(self, host: str, attribute: str, metric: str) -> list[MonitoringRequest]:
        return [
            request
            for request in self._requests
            if request.covers(host) and _names(_globs(request), attribute, metric)
        ]

    def _check(self, host: str, attribute: str, now: float) -> list[Event]:
        """Give a series the thresholds that now apply to it."""
        series = self._series[host, attribute]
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


def _globs(request: MonitoringRequest) -> list[str]:
    return _specific([*request.attributes, *(threshold.attribute for threshold in request.thresholds)])


def _specific(globs: Iterable[str]) -> list[str]:
    """A glob that opens with a wildcard is meant for agents; here it would take all that Prometheus has."""
    return [glob.replace(":", "_") for glob in globs if glob[:1] not in "*?["]


def _names(globs: Sequence[str], attribute: str, metric: str) -> bool:
    return matches_any(attribute, globs) or matches_any(metric, globs)
