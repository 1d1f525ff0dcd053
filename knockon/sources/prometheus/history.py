"""Prometheus's alert history as events.

While an alert fires, Prometheus writes a sample of the series ALERTS at each evaluation of its rule. Those
raw samples are read, a range at a time: `query_range` would round them to its step and miss short alerts.
"""

import base64
import os
import time
import urllib.error
import urllib.request
from collections import Counter, defaultdict
from collections.abc import Iterator
from http.client import HTTPException
from typing import Generic, TypeVar
from urllib.parse import unquote, urlencode, urlsplit

import msgspec
import numpy as np
import pyarrow as pa

from knockon.core.errors import InputError, KnockonError
from knockon.core.events import Event
from knockon.core.labels import host_of, severity_of
from knockon.core.times import DAY_S
from knockon.sources.merge import merge_events
from knockon.sources.options import ReadOptions
from knockon.sources.shapes import events_table

FIRING = 'ALERTS{alertstate="firing"}'
LOOKBACK_MS = 300_000  # Prometheus itself takes a series for ended after this long
TIMEOUT_S = 150  # above its own limit for a query
TOKEN_VARIABLE = "KNOCKON_PROMETHEUS_TOKEN"

_LONGEST_RANGE_MS = DAY_S * 1000
_SAMPLES_PER_RANGE = 1_000_000

T = TypeVar("T")
Labels = tuple[tuple[str, str], ...]


class _Series(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]]


class _Matrix(msgspec.Struct):
    result: list[_Series]


class _Envelope(msgspec.Struct, Generic[T]):
    data: T


class _TooMuchError(KnockonError):
    pass


def read_alerts(url: str, options: ReadOptions) -> pa.Table:
    """An event for each time that an alert fired, between `since` and `until` or in all that is kept."""
    server, (since, until) = _Server(url), options.span
    stop_ms = round(min(time.time(), np.inf if until is None else until) * 1000)
    # Reading from a little earlier shows which alerts were firing already.
    start_ms = server.oldest_ms(stop_ms) if since is None else round(since * 1000) - 2 * LOOKBACK_MS
    firings = _Firings()
    for series in server.ranges(start_ms, stop_ms):
        firings.add(series)
    events = firings.events(stop_ms, options)
    return merge_events(events_table(event for event in events if since is None or event.time >= since))


class _Firings:
    """Runs of samples with no evaluation missing between them, which only the whole history can tell."""

    def __init__(self) -> None:
        # For each range: the gaps between a series' samples, and how often each comes in a row.
        self._gaps: dict[Labels, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)

    def add(self, found: list[_Series]) -> None:
        for series in found:
            moments = np.rint(np.array([at for at, _ in series.values]) * 1000).astype(np.int64)
            gaps = np.diff(moments, prepend=0)
            changes = np.flatnonzero(np.diff(gaps, prepend=-1))
            repeats = np.diff(changes, append=len(gaps))
            self._gaps[tuple(sorted(series.metric.items()))].append((gaps[changes], repeats))

    def events(self, stop_ms: int, options: ReadOptions) -> Iterator[Event]:
        intervals = self._intervals_ms()
        for labels, moments in self._series():
            interval = intervals[labels.get("alertname", "")]
            host = host_of(labels, options.columns.get("host", "instance"))
            name = labels.get(options.columns.get("event", "alertname")) or labels.get("alertname", "ALERTS")
            severity = severity_of(labels.get(options.columns.get("severity", "severity"), ""))
            for run in np.split(moments, np.flatnonzero(np.diff(moments) > 1.5 * interval) + 1):
                first, last = int(run[0]), int(run[-1])
                end = None if last + 1.5 * interval > stop_ms else (last + interval) / 1000
                if first < stop_ms:
                    yield Event(first / 1000, host, name, severity, end)

    def _series(self) -> Iterator[tuple[dict[str, str], np.ndarray]]:
        for pairs, ranges in self._gaps.items():
            yield dict(pairs), np.concatenate([np.repeat(*gaps).cumsum() for gaps in ranges])

    def _intervals_ms(self) -> dict[str, int]:
        """How often each rule is evaluated: the usual gap between its samples, or else between any rule's."""
        by_name: dict[str, Counter[int]] = defaultdict(Counter)
        for labels, moments in self._series():
            gaps, counts = np.unique(np.diff(moments), return_counts=True)
            near = (gaps > 0) & (gaps <= LOOKBACK_MS * 1.01)
            seen = dict(zip(gaps[near].tolist(), counts[near].tolist(), strict=True))
            by_name[labels.get("alertname", "")].update(seen)
        overall: Counter[int] = sum(by_name.values(), Counter())
        return {name: _commonest(gaps or overall) for name, gaps in by_name.items()}


def _commonest(gaps: Counter[int]) -> int:
    return max(gaps, key=lambda gap: (gaps[gap], -gap), default=60_000)


class _Server:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
        except ValueError as error:
            raise InputError(f"the Prometheus URL is not valid: {error}") from None
        path = parts.path.rstrip("/").removesuffix("/graph").removesuffix("/query").removesuffix("/api/v1")
        self._url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"  # with no password to print
        token = os.environ.get(TOKEN_VARIABLE)
        self._authorization: str | None = f"Bearer {token}" if token else None
        if parts.username:
            pair = unquote(f"{parts.username}:{parts.password or ''}")
            self._authorization = f"Basic {base64.b64encode(pair.encode()).decode()}"

    def oldest_ms(self, stop_ms: int) -> int:
        """A time before the first alert, from the index alone."""
        age_ms = _LONGEST_RANGE_MS
        while age_ms < stop_ms:
            span = {"match[]": FIRING, "start": 0, "end": (stop_ms - age_ms) / 1000}
            if not self._get("label/__name__/values", span, _Envelope[list[str] | None]):
                break
            age_ms *= 2
        return max(0, stop_ms - age_ms)

    def ranges(self, start_ms: int, stop_ms: int) -> Iterator[list[_Series]]:
        """Every sample, in ranges that shrink when Prometheus refuses one and grow while they are small."""
        width_ms, widest_ms = 3_600_000, _LONGEST_RANGE_MS
        while start_ms < stop_ms:
            end_ms = min(start_ms + width_ms, stop_ms)
            # Prometheus 3 leaves out a range's first millisecond, and 2 does not; a repeat does no harm.
            question = {"query": f"{FIRING}[{end_ms - start_ms + 1}ms]", "time": end_ms / 1000}
            try:
                found = self._get("query", question, _Envelope[_Matrix]).result
            except _TooMuchError:
                if width_ms < 1000:
                    raise
                width_ms = widest_ms = width_ms // 2
                continue
            yield found
            start_ms = end_ms
            if sum(len(series.values) for series in found) < _SAMPLES_PER_RANGE // 2:
                width_ms = min(2 * width_ms, widest_ms)
                widest_ms = min(widest_ms + widest_ms // 8, _LONGEST_RANGE_MS)  # a storm passes

    def _get(self, path: str, parameters: dict[str, object], shape: type[_Envelope[T]]) -> T:
        try:
            request = urllib.request.Request(f"{self._url}/api/v1/{path}?{urlencode(parameters)}")
            if self._authorization:
                request.add_unredirected_header("Authorization", self._authorization)
            with urllib.request.urlopen(request, timeout=TIMEOUT_S) as response:
                return msgspec.json.decode(response.read(), type=shape).data
        except urllib.error.HTTPError as error:
            cause = f"{self._url} answered {error.code}: {error.read(300).decode(errors='replace').strip()!r}"
            if error.code in (422, 503):  # too many samples, or too slow
                raise _TooMuchError(cause) from None
            if error.code in (401, 403):
                cause += f"; put USER:PASSWORD@ in the URL, or set {TOKEN_VARIABLE}"
            raise (InputError if error.code < 500 else KnockonError)(cause) from None
        except (msgspec.DecodeError, ValueError) as error:
            raise InputError(f"{self._url} does not answer as Prometheus does: {error}") from None
        except (OSError, HTTPException) as error:
            raise KnockonError(f"cannot reach Prometheus at {self._url}: {error}") from None
