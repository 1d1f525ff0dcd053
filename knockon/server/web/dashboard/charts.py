"""The geometry of charts over time. Positions are percentages, so a chart takes the size of its box."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

_TIME_STEPS_S = (1, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200, 86400, 172800, 604800)
_MAX_TIME_TICKS = 5
_GAP_IN_STEPS = 3  # A line is broken where this many samples in a row are missing.
_LARGEST_DRAWN = 1e300


class Tick(NamedTuple):
    at: float
    value: float
    label: str  # on a time axis, the style in which times.js writes it


class TimeAxis(NamedTuple):
    since: float
    until: float

    def x(self, time: float) -> float:
        return round(100 * min(1, max(0, (time - self.since) / (self.until - self.since))), 2)

    def ticks(self) -> list[Tick]:
        span = self.until - self.since
        fitting = (step for step in _TIME_STEPS_S if span / step <= _MAX_TIME_TICKS)
        step = next(fitting, math.ceil(span / _MAX_TIME_TICKS))
        style = "clock" if step < 60 else "minute" if step < 86400 else "day"
        times = range(math.ceil(self.since / step) * step, math.ceil(self.until), step)
        return [Tick(self.x(time), time, style) for time in times if 4 < self.x(time) < 96]


class ValueAxis(NamedTuple):
    low: float
    high: float
    step: float

    @classmethod
    def around(cls, values: Sequence[float]) -> "ValueAxis":
        """From zero, in round steps, so that a flat line does not look like a drama.

        >>> ValueAxis.around([12, 93])
        ValueAxis(low=0.0, high=100.0, step=25.0)
        """
        low, high = max(min(0, *values, 0), -_LARGEST_DRAWN), min(max(0, *values, 0), _LARGEST_DRAWN)
        rough = (high - low) / 4 if high - low > 1e-12 else 0.25
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * size for size in (1, 2, 2.5, 5, 10, 20) if unit * size >= rough)
        bottom = math.floor(low / step) * step
        return cls(bottom, max(math.ceil(high / step) * step, bottom + step), step)

    def y(self, value: float) -> float:
        return round(100 * min(1, max(0, (self.high - value) / (self.high - self.low))), 1)

    def ticks(self) -> list[Tick]:
        values = (
            self.low + self.step * place for place in range(1 + round((self.high - self.low) / self.step))
        )
        return [Tick(self.y(value), value, compact(value)) for value in values]


def line_paths(points: Sequence[tuple[float, float]], time: TimeAxis, value: ValueAxis) -> tuple[str, str]:
    """SVG paths for the line, and for the area under it. Missing data is a gap, never a slope."""
    steps = [later - earlier for (earlier, _), (later, _) in pairwise(points)]
    longest_step = _GAP_IN_STEPS * median(steps) if steps else 0
    runs: list[list[tuple[float, float]]] = []
    for (at, reading), step in zip(points, [math.inf, *steps], strict=False):
        if step > longest_step:
            runs.append([])
        runs[-1].append((time.x(at), value.y(reading)))
    lines = ["M" + " ".join(f"{x:g} {y:g}" for x, y in run) + "h0" for run in runs]  # h0 draws a lone point
    areas = (f"{line}V{value.y(0):g}H{run[0][0]:g}z" for line, run in zip(lines, runs, strict=True))
    return "".join(lines), "".join(areas)


def compact(value: float) -> str:
    """
    >>> [compact(value) for value in (0, 0.125, 93.46, 999.9, 1500, -2.5e9, 1e30)]
    ['0', '0.125', '93.5', '1K', '1.5K', '-2.5G', '1e+30']
    """
    value = float(f"{value:.3g}")
    for prefix, size in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("K", 1e3)):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.3g}{prefix}"
    return f"{value:.3g}"
