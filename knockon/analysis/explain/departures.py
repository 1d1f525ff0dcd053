"""Which metrics moved in a period, by how much more than they usually do, and when."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from knockon.core.times import DAY_S
from knockon.engine.arrays import Flags, Floats, Integers
from knockon.sources.shapes import to_seconds

BASELINE_S = DAY_S
"""How far back the usual movement of a metric is measured."""

_MOST_PERIOD_STEPS, _MOST_BASELINE_STEPS, _MOST_WINDOWS = 30, 1440, 96
_LEVEL_STEPS = 5  # just before a period, which give the level that it starts from
_USUAL_QUANTILE = 0.98
_LEAST_SHARE = 0.002  # of its level: no metric is taken to be steadier than this
_FROM_NOTHING = 8  # the ratio of one that has only ever been 0, and so has no scale
_NOISE_STEPS = 2.5  # nor to stay within fewer than this many of its usual steps
_LEAST_HISTORY = 8  # samples, to tell that a series is a counter or comes regularly
_STOPPED = 30  # the ratio of a series that stops where none did before

Form = Literal["value", "rate", "presence"]
"""What is measured: a counter by its rise a second, and a series that stops by 1 until it does, then 0."""


@dataclass(frozen=True, slots=True)
class Departure:
    """How one host's attribute moved in the period."""

    host: str
    attribute: str
    ratio: float  # to the most that it usually moves in as long a time
    level: float  # just before
    peak: float
    onset: float
    times: Floats  # from some way before the period to its end
    values: Floats  # NaN where there was no sample
    form: Form = "value"

    @property
    def series(self) -> tuple[str, str]:
        return self.host, self.attribute

    @property
    def name(self) -> str:
        return self.attribute + {"value": "", "rate": " a second", "presence": " samples"}[self.form]

    def lasts_into(self, start: float) -> bool:
        """Whether it is still far from its level after this time."""
        later = self.values[self.times >= start]
        return bool(len(later) and _median(np.abs(later - self.level)) >= abs(self.peak - self.level) / 3)


def step_for(start: float, end: float) -> float:
    """The finest detail in which a period is looked at."""
    return (end - start) / _MOST_PERIOD_STEPS


def departures(
    samples: pa.Table, start: float, end: float, renamed: Callable[[str], str] = str
) -> Iterator[Departure]:
    """One for each series that has samples both before the period and in it, with its host `renamed`."""
    seconds = to_seconds(samples["time"])
    hosts = pc.dictionary_encode(samples["host"]).combine_chunks()
    names, host_of = list(map(renamed, hosts.dictionary.to_pylist())), hosts.indices.to_numpy()
    step = max(_interval(seconds, host_of), step_for(start, end))
    column = np.floor((seconds - start) / step + 1e-6).astype(np.int64)
    wanted = (column >= -min(_MOST_BASELINE_STEPS, BASELINE_S // step + 1)) & (seconds <= end)
    if not wanted.any() or column[wanted].max() < 0:
        return
    before, during = -min(int(column[wanted].min()), 0), int(column[wanted].max()) + 1
    times = start + step * np.arange(-before, during)
    # With no samples from before the period, its first ones have to do.
    during = min(during, len(times) - min(_LEVEL_STEPS, len(times) // 3))
    for attribute in samples.column_names[2:] if during < len(times) else ():
        values = samples[attribute].to_numpy()
        rows = np.flatnonzero(wanted & np.isfinite(values))
        present, line = np.unique(host_of[rows], return_inverse=True)
        cells, shape = line * len(times) + column[rows] + before, (len(present), len(times))
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of series with gaps
            grid = _means(cells, values[rows], shape)
            stops, stopped = _stops(~np.isnan(grid), during)
            if (counters := _are_counters(grid, during, attribute)).any():
                rates = _steps(grid) / _steps(_means(cells, seconds[rows] - start, shape))
                grid[counters] = np.where(rates >= 0, rates, np.nan)[counters]  # A fall is a restart.
            ratio, level = _measure(grid, during)
        if (gone := stopped > np.nan_to_num(ratio)).any():
            grid[gone], ratio[gone], level[gone] = np.arange(len(times)) < stops[gone, None], stopped[gone], 1
        moved = np.nan_to_num(np.abs(grid[:, -during:] - level[:, None]))
        peak, onset = moved.argmax(axis=1), (moved >= moved.max(axis=1, keepdims=True) / 3).argmax(axis=1)
        shown = slice(-during - max(_LEVEL_STEPS, during // 2), None)
        for at in np.flatnonzero(~np.isnan(ratio)):
            yield Departure(
                names[present[at]],
                attribute,
                float(ratio[at]),
                float(level[at]),
                float(grid[at, peak[at] - during]),
                float(times[onset[at] - during]),
                times[shown],
                grid[at, shown].copy(),
                "presence" if gone[at] else "rate" if counters[at] else "value",
            )


def _measure(grid: Floats, during: int) -> tuple[Floats, Floats]:
    """Each row's ratio and level. The period is the last `during` columns. No samples give NaN."""
    past, period = grid[:, :-during], grid[:, -during:]
    held = _held(past)
    level = _median(held[:, -_LEVEL_STEPS:])
    moved = np.abs(period - level[:, None])
    history = np.count_nonzero(~np.isnan(past), axis=1)
    steps = np.abs(_steps(grid))
    steps[history > _LEVEL_STEPS, -during:] = np.nan
    usual = np.fmax(_NOISE_STEPS * _median(steps), _LEAST_SHARE * np.abs(level))
    if past.shape[1] >= (width := _LEVEL_STEPS + during):
        every = -max(during // 2, (past.shape[1] - width + 1) // _MOST_WINDOWS, 1)
        levels = _median(sliding_window_view(held, width, axis=1)[:, ::every, :_LEVEL_STEPS])
        windows = sliding_window_view(past, width, axis=1)[:, ::every, _LEVEL_STEPS:]
        usual = np.fmax(usual, _quantile(_size(np.abs(windows - levels[..., None])), _USUAL_QUANTILE))
    size, farthest = _size(moved), np.fmax.reduce(np.abs(past - level[:, None]), axis=1)
    well_known = history >= max(_LEAST_HISTORY, during)
    # A count that rests at 0 may be 1 now and then, but a flag that has never been set is news.
    counts = ((grid == np.round(grid)) | np.isnan(grid)).all(axis=1) & (level == 0)
    counts &= ~(well_known & (farthest == 0) & (_quantile(moved, 0.7) > 0))
    usual = np.fmax(np.where(usual > 0, usual, size / _FROM_NOTHING), counts)
    # Something brief counts if it goes far beyond all that came before, for more than one sample.
    brief = np.fmax.reduce(np.minimum(moved[:, 1:], moved[:, :-1]), axis=1, initial=0) * well_known
    ratio = np.nan_to_num(np.fmax(size / usual, brief / (2 * np.fmax(usual, farthest))), posinf=_FROM_NOTHING)
    return np.where(np.isnan(size), np.nan, ratio), level


def _stops(known: Flags, during: int) -> tuple[Integers, Floats]:
    """Where each row's samples end, and a ratio for those that came regularly and stopped in the period."""
    latest, width = _latest(known), known.shape[1]
    stops, first = latest[:, -1] + 1, width - during
    longest_gap = np.diff(latest, axis=1).max(axis=1, where=latest[:, :-1] >= 0, initial=1)
    stopped = (width - stops >= 3 * longest_gap) & (known.sum(axis=1) >= _LEAST_HISTORY)
    in_period = stops + longest_gap > first
    # Where pods come and go, one more that goes says little.
    expected = np.count_nonzero(stopped & ~in_period) * during / first
    return stops, (stopped & in_period) * _STOPPED / (1 + _STOPPED * expected)


def _are_counters(grid: Floats, during: int, attribute: str) -> Flags:
    """The rows that only rise, but for a rare restart."""
    steps = _steps(grid)
    rises, falls = (steps[:, :-during] > 0).sum(axis=1), (steps < 0).sum(axis=1)
    often = rises >= (1 if "_total" in attribute else max(_LEAST_HISTORY, during))
    found: Flags = often & (falls <= 2 * (rises >= _LEAST_HISTORY) + rises // 50)
    return found


def _means(cells: Integers, values: Floats, shape: tuple[int, int]) -> Floats:
    size = shape[0] * shape[1]
    return (np.bincount(cells, values, size) / np.bincount(cells, minlength=size)).reshape(shape)


def _latest(known: Flags) -> Integers:
    """For each cell, the last column so far that has a sample, or -1."""
    return np.maximum.accumulate(np.where(known, np.arange(known.shape[1]), -1), axis=1)


def _held(grid: Floats) -> Floats:
    """Each gap filled with the sample before it, since series come at different paces."""
    return np.take_along_axis(grid, np.maximum(_latest(~np.isnan(grid)), 0), axis=1)


def _steps(grid: Floats) -> Floats:
    """Each sample less the one before it."""
    return grid - np.pad(_held(grid)[:, :-1], ((0, 0), (1, 0)), constant_values=np.nan)


def _size(moved: Floats) -> Floats:
    """How far a stretch moved: high among its values, yet not set by a single spike."""
    return _quantile(moved, 0.85)


def _median(values: Floats) -> Floats:
    return _quantile(values, 0.5)


def _quantile(values: Floats, share: float) -> Floats:
    """Along the last axis, leaving out NaN. numpy's `nanquantile` loops over the rows in Python."""
    ordered = np.sort(values, axis=-1)
    place = share * np.maximum(np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True) - 1, 0)
    low, high = (np.take_along_axis(ordered, at(place).astype(np.int64), -1) for at in (np.floor, np.ceil))
    found: Floats = (low + (high - low) * (place % 1))[..., 0]
    return found


def _interval(seconds: Floats, hosts: np.ndarray) -> float:
    """The usual time between one host's samples."""
    order = np.lexsort((seconds[-200_000:], hosts[-200_000:]))
    gaps = np.diff(seconds[-200_000:][order])
    return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0
