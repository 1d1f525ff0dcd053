"""Features of a host's stream, computed by one kernel for training and for live scoring.

A feature is known by its name, which is also the name of the model's input field:

    cpu                   the latest value
    mean(cpu, 5m)         the mean over the window
    max(cpu, 5m)          the largest value
    rate(sent, 5m)        the rise per second; a fall, as when a counter restarts, is no rise
    count(io_error, 1h)   how many such events started; `*` stands for any kind
    since(io_error, 1h)   seconds since the last one, and at most the window

At time t a window holds what has a time in (t - window, t], so no feature sees the future.
"""

import math
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from knockon.core.errors import InputError, did_you_mean
from knockon.core.events import Event, Sample
from knockon.core.times import parse_duration
from knockon.engine.arrays import Floats, Integers
from knockon.engine.kernels import kernel
from knockon.scoring.models.bindings import Window

ANY_EVENT = "*"
STALE_AFTER_S = 900.0
MAX_WINDOW_S = 90 * 86400.0

_FUNCTIONS = ("latest", "mean", "max", "rate", "count", "since")
_LATEST, _MEAN, _MAX, _RATE, _COUNT, _SINCE = range(len(_FUNCTIONS))
_CALL = re.compile(r"(\w+)\((.+),([^,]+)\)", re.DOTALL)


def is_windowed(name: str) -> bool:
    """
    >>> is_windowed("mean(cpu, 5m)"), is_windowed("cpu"), is_windowed("max(a, b)")
    (True, False, False)
    """
    try:
        return Feature.parse(name).source != name
    except InputError:
        return False


@dataclass(frozen=True)
class Feature:
    function: str
    source: str
    """An attribute or, for `count` and `since`, an event kind."""
    window_s: float

    @classmethod
    def latest(cls, attribute: str) -> "Feature":
        return cls("latest", attribute, STALE_AFTER_S)

    @classmethod
    def parse(cls, text: str) -> "Feature":
        """
        >>> Feature.parse("mean(cpu, 5 min)")
        Feature(function='mean', source='cpu', window_s=300.0)
        """
        if not (call := _CALL.fullmatch(text)):
            return cls.latest(text)
        function, source, window = call.groups()
        if function.lower() not in _FUNCTIONS:
            raise InputError(f"feature {text!r}: no such function; {did_you_mean(function, _FUNCTIONS)}")
        window_s = parse_duration(window.strip())
        if not 0 < window_s <= MAX_WINDOW_S:
            raise InputError(f"feature {text!r}: a window is above 0 and at most {MAX_WINDOW_S / 86400:.0f}d")
        return cls(function.lower(), source.strip(), window_s)

    def __str__(self) -> str:
        if self.function == "latest" and self.window_s == STALE_AFTER_S:
            return self.source
        units = (("d", 86400), ("h", 3600), ("m", 60))
        unit, size = next(((unit, size) for unit, size in units if self.window_s % size == 0), ("s", 1))
        return f"{self.function}({self.source}, {self.window_s / size:.15g}{unit})"

    @property
    def of_events(self) -> bool:
        return self.function in ("count", "since")

    def at(self, moments: Floats, times: Floats, values: Floats) -> Floats:
        """The feature at each moment, NaN where missing, from its source's `values` at `times`.

        `moments` and `times` ascend. An event has no value: pass its times twice.
        """
        return _slide(_FUNCTIONS.index(self.function), self.window_s, moments, times, values)

    def at_hosts(
        self, moment_bounds: Integers, moments: Floats, bounds: Integers, times: Floats, values: Floats
    ) -> Floats:
        """`at` for hosts laid end to end: each has the rows from its bound to the next."""
        function = _FUNCTIONS.index(self.function)
        return _slide_hosts(function, self.window_s, moment_bounds, moments, bounds, times, values)


class FeatureStream:
    """Keeps as much of each host's past as some features need. Records may come late or out of order."""

    def __init__(self, features: Mapping[str, Feature], lateness_s: float = 0) -> None:
        """`features` by the name that `values` gives each; `lateness_s` is how far back it may be asked."""
        self.features = dict(features)
        self._keep_s: dict[tuple[bool, str], float] = {}
        for feature in features.values():
            key = (feature.of_events, feature.source)
            self._keep_s[key] = max(self._keep_s.get(key, 0), feature.window_s + lateness_s)
        self._hosts: dict[str, dict[tuple[bool, str], _Readings]] = {}

    def add_sample(self, sample: Sample) -> bool:
        """Whether any feature reads the sample."""
        readings = (((False, name), value) for name, value in sample.values.items() if math.isfinite(value))
        return self._add(sample.host, sample.time, readings)

    def add_event(self, event: Event) -> bool:
        """Whether any feature reads the event. Pass starts only, and each once."""
        return self._add(event.host, event.time, (((True, kind), 0.0) for kind in {event.event, ANY_EVENT}))

    def values(self, host: str, time: float) -> dict[str, float | None]:
        """The row that a model scores for `host` at `time`; None is missing."""
        past, moment, nothing = self._hosts.get(host, {}), np.array([time], np.float64), _Readings()
        row: dict[str, float | None] = {}
        for name, feature in self.features.items():
            series = past.get((feature.of_events, feature.source), nothing)
            value = feature.at(moment, np.frombuffer(series.times), np.frombuffer(series.values)).item()
            row[name] = None if math.isnan(value) else value
        return row

    def inherit(self, earlier: "FeatureStream") -> None:
        """Take over what an earlier stream kept of the same sources, so that a new model starts warm."""
        self._hosts = {
            host: {key: series for key, series in past.items() if key in self._keep_s}
            for host, past in earlier._hosts.items()
        }

    def windows(self, hosts: Iterable[str]) -> list[Window]:
        return [
            Window(host, *key, series.times.tolist(), series.values.tolist())
            for host in hosts
            for key, series in self._hosts.get(host, {}).items()
        ]

    def restore(self, windows: Iterable[Window]) -> None:
        for window in windows:
            for time, value in zip(window.times, window.values, strict=True):
                self._add(window.host, time, [((window.of_events, window.source), value)])

    def forget(self, host: str) -> None:
        self._hosts.pop(host, None)

    def _add(self, host: str, time: float, readings: Iterable[tuple[tuple[bool, str], float]]) -> bool:
        wanted = [(key, value) for key, value in readings if key in self._keep_s]
        for key, value in wanted:
            past = self._hosts.setdefault(host, {})
            if key not in past:
                past[key] = _Readings()
            past[key].add(time, value, self._keep_s[key])
        return bool(wanted)


class _Readings:
    __slots__ = ("times", "values")

    def __init__(self) -> None:
        self.times, self.values = array("d"), array("d")

    def add(self, time: float, value: float, keep_s: float) -> None:
        place = bisect_right(self.times, time)
        self.times.insert(place, time)
        self.values.insert(place, value)
        # Measured from this record, not the newest, so one with a wrong clock cannot keep the series empty.
        expired = bisect_right(self.times, time - keep_s)
        if 4 * expired > len(self.times):
            del self.times[:expired], self.values[:expired]


@kernel
def _slide_hosts(
    function: int,
    window: float,
    moment_bounds: Integers,
    moments: Floats,
    bounds: Integers,
    times: Floats,
    values: Floats,
) -> Floats:
    result = np.empty(len(moments))
    for host in range(len(bounds) - 1):
        first, rows = moment_bounds[host], slice(bounds[host], bounds[host + 1])
        found = _slide(function, window, moments[first : moment_bounds[host + 1]], times[rows], values[rows])
        for index, value in enumerate(found):
            result[first + index] = value
    return result


@kernel
def _slide(function: int, window: float, moments: Floats, times: Floats, values: Floats) -> Floats:
    """One function over the window that ends at each moment, in time linear in the input.

    The window is `first:end`. Its total is `tails[first]`, which covers `first:split`, joined with `head`,
    which covers `split:end`. Nothing is subtracted, so a huge value leaves no rounding error behind.
    """
    result = np.full(len(moments), np.nan)
    empty = -np.inf if function == _MAX else 0.0
    tails = np.empty(len(times) + 1)
    first = split = end = 0
    head = empty
    for index, moment in enumerate(moments):
        totalled = end
        end = _first_after(times, end, moment)
        first = _first_after(times, first, moment - window)
        if function == _COUNT:
            result[index] = end - first
        elif function == _SINCE:
            result[index] = moment - times[end - 1] if end > first else window
        elif function == _LATEST and end > first:
            result[index] = values[end - 1]
        elif end > first:
            if first >= split:
                split, head, tails[end] = end, empty, empty
                for row in range(end - 1, first - 1, -1):
                    tails[row] = _join(function, tails[row + 1], _term(function, values, row))
            for row in range(max(split, totalled), end):
                head = _join(function, head, _term(function, values, row))
            if function == _MEAN:
                result[index] = (tails[first] + head) / (end - first)
            elif function == _MAX:
                result[index] = max(tails[first], head)
            elif times[end - 1] > times[first]:
                # The first value's own rise began before the window.
                result[index] = (tails[first + 1] + head) / (times[end - 1] - times[first])
    return result


@kernel(inline="always")
def _first_after(times: Floats, row: int, time: float) -> int:
    """Searched from `row` in doubling steps: in training it is near, and live it is far."""
    while row < len(times) and times[row] <= time:
        step = 1
        while row + 2 * step < len(times) and times[row + 2 * step] <= time:
            step *= 2
        row += step
    return row


@kernel
def _term(function: int, values: Floats, row: int) -> float:
    value: float = values[row]
    return max(value - values[max(row - 1, 0)], 0.0) if function == _RATE else value


@kernel
def _join(function: int, total: float, term: float) -> float:
    return max(total, term) if function == _MAX else total + term
