"""The days, hours and time zone that a scheduled job keeps. Times here are in seconds."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from knockon.core.times import DAY_S
from knockon.core.zones import CHANGING_ZONES, FIXED_ZONES, STEP_S, utc_offset
from knockon.engine.arrays import Flags, Floats, Integers

MIN_RUNS = 10
MIN_RELIABILITY = 0.9

_SAMPLED_GAPS = 24
_MOST_TICKS_IN_A_GAP = 24  # the usual one
_REGULAR = 0.8  # the least share of gaps that are whole periods, and of runs that are on time
_RESTING = 0.15  # a day or an hour is off if the job keeps it this rarely, against its best


class Calendar(NamedTuple):
    """Ticks at `phase + k * period` by the clock of `zone`, on some days and in some hours."""

    zone: str
    period: float
    phase: float
    tolerance: float
    days: tuple[int, ...] | None
    hours: tuple[int, ...] | None
    kept: int
    ticks: int
    on_time: Flags  # for each run
    other_zones: tuple[str, ...] = ()  # whose clock changes explain the runs as well

    @property
    def errors(self) -> int:
        return self.ticks - self.kept + int(np.count_nonzero(~self.on_time))


def likely_periods(times: Floats, bounds: Integers, periods: Floats) -> Floats:
    """For each list of runs, the longest of `periods` that most of its gaps are multiples of; or 0."""
    counts = np.diff(bounds)
    found = np.zeros(len(counts))
    enough = np.flatnonzero(counts >= MIN_RUNS)
    steps = np.arange(_SAMPLED_GAPS) * (counts[enough, None] - 1) // _SAMPLED_GAPS
    at = bounds[enough, None] + steps
    gaps = times[at + 1] - times[at]
    usual = np.median(gaps, axis=1)
    for period in np.sort(periods):
        rows = np.flatnonzero((usual > 0.8 * period) & (usual <= _MOST_TICKS_IN_A_GAP * period))
        whole = np.abs(off_tick(gaps[rows], period, 0)) <= min(period / 8, 900)
        found[enough[rows[whole.mean(axis=1) >= _REGULAR]]] = period
    return found


def find_calendar(times: Floats, period: float) -> Calendar | None:
    """The calendar that explains the runs best, if it explains them well."""
    # A job comes once a tick, in nearly all the ticks of the days and hours that it keeps at all.
    hours = np.unique((times + 3 * DAY_S) // 3600 % 168)
    ticks = (times[-1] - times[0]) / max(period, 3600) * min(len(hours) / 168 * max(period / 3600, 1), 1)
    if len(times) < ticks * max(3600 / period, 1) / 3:
        return None
    best = _fit("UTC", times, period)
    # With a change of the clocks in it, half of the runs may be an hour off; no zone mends more than that.
    changed = any(
        len(np.unique(_offsets(zone, times[[0, len(times) // 2, -1]]))) > 1 for zone in CHANGING_ZONES
    )
    if min(best.kept / best.ticks, best.on_time.mean()) < (0.3 if changed else 0.6):
        return None
    for zone in (*CHANGING_ZONES, *FIXED_ZONES):
        if best.errors and (other := _fit(zone, times + _offsets(zone, times), period)).errors < best.errors:
            best = other
    if best.kept < max(MIN_RUNS, MIN_RELIABILITY * best.ticks) or best.on_time.mean() < _REGULAR:
        return None
    own = _offsets(best.zone, times)

    def explains(zone: str) -> bool:
        theirs = _offsets(zone, times)
        shifted = theirs - theirs[-1] + own[-1]
        return np.array_equal(shifted, own) or _fit(zone, times + shifted, period).errors <= best.errors

    others = (zone for zone in ("UTC", *CHANGING_ZONES) if zone != best.zone)
    return best._replace(other_zones=tuple(filter(explains, others)))


def _fit(zone: str, local: Floats, period: float) -> Calendar:
    phase = np.angle(np.exp(1j * math.tau * (local % period) / period).sum()) / math.tau * period
    low, middle, high = np.percentile(off_tick(local, period, phase), [25, 50, 75])
    phase = (phase + middle) % period
    # Under half an hour, so that runs on both sides of a change of the clocks do not pass as one spread.
    tolerance = min(3 * (high - low) + 2, period / 6, 1200)
    on_time = np.abs(off_tick(local, period, phase)) <= max(2 * tolerance, min(30, period / 4))
    numbers = np.rint((local - phase) / period).astype(np.int64)
    first = numbers.min()
    kept = np.zeros(numbers.max() - first + 1, np.bool_)
    kept[numbers[on_time] - first] = True
    ticks = phase + period * (first + np.arange(len(kept)))
    weekday, hour = (ticks // DAY_S + 3).astype(np.int64) % 7, (ticks // 3600).astype(np.int64) % 24
    on_day, in_hour = _working(weekday, kept, 7), _working(hour, kept, 24)
    due = on_day[weekday] & in_hour[hour]
    days, hours = (None if on.all() else tuple(np.flatnonzero(on).tolist()) for on in (on_day, in_hour))
    counts = int(np.count_nonzero(kept & due)), int(np.count_nonzero(due))
    return Calendar(zone, period, phase, tolerance, days, hours, *counts, on_time & due[numbers - first])


def _working(part: Integers, kept: Flags, parts: int) -> Flags:
    """Which weekdays or hours the job keeps. A single tick that it missed is no habit."""
    ticks = np.bincount(part, minlength=parts)
    share = np.bincount(part, kept, parts) / np.maximum(ticks, 1)
    working: Flags = (ticks < 2) | (share > _RESTING * share.max())
    return working


def _offsets(zone: str, times: Floats) -> Floats:
    first, last = int(times[0] // DAY_S), int(times[-1] // DAY_S)
    table = np.concatenate([_offsets_of_day(zone, day) for day in range(first, last + 1)])
    return table[((times - first * DAY_S) // STEP_S).astype(np.int64)]


@lru_cache(maxsize=1 << 15)
def _offsets_of_day(zone: str, day: int) -> Floats:
    steps = np.arange(day * DAY_S, (day + 1) * DAY_S, STEP_S)
    if (offset := utc_offset(zone, steps[0])) == utc_offset(zone, steps[-1]):
        return np.full(len(steps), offset)
    return np.array([utc_offset(zone, step) for step in steps.tolist()])


def off_tick(times: Any, period: float, phase: float) -> Any:
    """How long after the nearest tick a time is, or each of an array of them."""
    cycles = (times - phase) / period
    return (cycles - np.floor(cycles + 0.5)) * period
