"""Which metrics moved in a period, by how much more than they usually do, and when."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from knockon.core.times import DAY_S
from knockon.engine.arrays import Floats

BASELINE_S = DAY_S
"""How far back the usual movement of a metric is measured."""

_MOST_PERIOD_STEPS, _MOST_BASELINE_STEPS, _MOST_WINDOWS = 30, 1440, 96
_LEVEL_STEPS = 5  # just before a period, which give the level that it starts from
_USUAL_QUANTILE = 0.98
_LEAST_SHARE = 0.002  # of its level: no metric is taken to be steadier than this
_FROM_NOTHING = 8  # the ratio of one that has only ever been 0, and so has no scale
_NOISE_STEPS = 2.5  # nor to stay within fewer than this many of its usual steps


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


def step_for(start: float, end: float) -> float:
    """The finest detail in which a period is looked at."""
    return (end - start) / _MOST_PERIOD_STEPS


def departures(samples: pa.Table, start: float, end: float) -> Iterator[Departure]:
    """One for each series that has samples both before the period and in it."""
    seconds = samples["time"].cast(pa.int64()).to_numpy() / 1e6
    hosts = pc.dictionary_encode(samples["host"]).combine_chunks()
    names, host_of = hosts.dictionary.to_pylist(), hosts.indices.to_numpy()
    step = max(_interval(seconds, host_of), step_for(start, end))
    column = np.floor((seconds - start) / step + 1e-6).astype(np.int64)
    wanted = (column >= -min(_MOST_BASELINE_STEPS, BASELINE_S // step + 1)) & (seconds <= end)
    if not wanted.any() or column[wanted].max() < 0:
        return
    before, during = -min(int(column[wanted].min()), 0), int(column[wanted].max()) + 1
    times = start + step * np.arange(-before, during)
    for attribute in samples.column_names[2:]:
        values = samples[attribute].to_numpy()
        rows = np.flatnonzero(wanted & np.isfinite(values))
        present, line = np.unique(host_of[rows], return_inverse=True)
        cells, size = line * len(times) + column[rows] + before, len(present) * len(times)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of series with gaps
            grid = np.bincount(cells, values[rows], size) / np.bincount(cells, minlength=size)
            found = _measure([names[each] for each in present], attribute, times, grid, during)
        yield from found


def _measure(hosts: list[str], attribute: str, times: Floats, cells: Floats, during: int) -> list[Departure]:
    grid = cells.reshape(len(hosts), len(times))
    # With no samples from before the period, its first ones have to do.
    during = min(during, len(times) - min(_LEVEL_STEPS, len(times) // 3))
    if not hosts or during == len(times):
        return []
    past, period = grid[:, :-during], grid[:, -during:]
    level = _median(past[:, -_LEVEL_STEPS:])
    level = np.where(np.isnan(level), _median(past), level)
    moved = np.abs(period - level[:, None])
    steps = np.abs(np.diff(past if past.shape[1] > _LEVEL_STEPS else grid))
    usual = np.fmax(_NOISE_STEPS * _median(steps), _LEAST_SHARE * np.abs(level))
    if past.shape[1] >= _LEVEL_STEPS + during:
        windows = sliding_window_view(past, _LEVEL_STEPS + during, axis=1)
        windows = windows[:, :: -max(during // 2, windows.shape[1] // _MOST_WINDOWS, 1)]
        sizes = _size(np.abs(windows[..., _LEVEL_STEPS:] - _median(windows[..., :_LEVEL_STEPS])[..., None]))
        usual = np.fmax(usual, _quantile(sizes, _USUAL_QUANTILE))
    size, moved = _size(moved), np.nan_to_num(moved)
    counts = ((grid == np.round(grid)) | np.isnan(grid)).all(axis=1) & (level == 0)
    ratio = size / np.fmax(np.where(usual > 0, usual, size / _FROM_NOTHING), counts)
    peak, onset = moved.argmax(axis=1), (moved >= moved.max(axis=1, keepdims=True) / 3).argmax(axis=1)
    shown = slice(-during - max(_LEVEL_STEPS, during // 2), None)
    return [
        Departure(
            hosts[at],
            attribute,
            float(np.nan_to_num(ratio[at])),
            float(level[at]),
            float(period[at, peak[at]]),
            float(times[-during:][onset[at]]),
            times[shown],
            grid[at, shown].copy(),
        )
        for at in np.flatnonzero(~np.isnan(size))
    ]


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
