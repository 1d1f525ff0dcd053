"""Items that come by the clock."""

import math
from typing import NamedTuple

import numpy as np

from knockon.core.events import Item, Severity
from knockon.core.rules import Lifetime, Schedule
from knockon.engine.arrays import Flags, Floats
from knockon.engine.kernels import int64, kernel
from knockon.miner.rules.background.calendars import Calendar, find_calendar, likely_periods, off_tick
from knockon.miner.rules.background.episodes import clock_tick
from knockon.miner.rules.evidence import excess
from knockon.miner.rules.lists import Lists
from knockon.miner.rules.parameters import DAY, HOUR, MINUTE, SECOND, Times, moment

ROUND_PERIODS = np.array(
    [minutes * MINUTE for minutes in (1, 2, 5, 10, 15, 20, 30)]
    + [hours * HOUR for hours in (1, 2, 3, 4, 6, 8, 12)]
    + [DAY, 7 * DAY],
    np.float64,
)
REPEAT_GAP = 20 * SECOND
MIN_RELIABILITY = 0.6
MAX_SCHEDULES = 4  # of one item
QUARTILE_RANGES = 3  # in a tolerance
PHASE_BINS = 128  # a power of 2
LOOSE_TOLERANCE = 0.4  # of the period
LOOSE_RELIABILITY = 0.9
NO_RESTS = 0.99  # a job that keeps this share of its ticks needs no calendar
ROUNDNESS = 5.0  # nats by which an odd period must beat a round one

_off = kernel(no_cpython_wrapper=True)(off_tick)


class Cycle(NamedTuple):
    """A schedule in codes and milliseconds."""

    place: int  # of its item
    period: float
    phase: float
    tolerance: float
    kept: int  # the ticks at which the item came
    ticks: int
    first: int
    last: int
    calendar: Calendar | None = None


def find_schedules(starts: Lists, min_count: int, evidence: float) -> tuple[list[Cycle], Flags]:
    """The schedules of each list of starts, and which starts they account for."""
    counts = starts.counts
    repeats = np.diff(starts.values, prepend=0) <= REPEAT_GAP
    repeats[starts.bounds[:-1][counts > 0]] = False
    openings, scheduled = starts.where(~repeats), Lists(starts.bounds, np.zeros(len(repeats), np.bool_))
    periods = likely_periods(starts.values / SECOND, starts.bounds, ROUND_PERIODS / SECOND).tolist()
    best, scratch = np.zeros(7), np.empty(counts.max(initial=0))
    found: list[Cycle] = []
    for place in np.flatnonzero(openings.counts >= min_count).tolist():
        times, left, cycles = starts.of(place), openings.of(place), list[Cycle]()
        tick = clock_tick(times)
        while (
            len(cycles) < MAX_SCHEDULES
            and len(left) >= min_count
            and _best_cycle(left, tick, min_count, evidence, best, scratch)
        ):
            period, phase, tolerance, kept, ticks, first, last = best.tolist()
            cycles.append(
                Cycle(place, period, phase, tolerance, int(kept), int(ticks), int(first), int(last))
            )
            left = _set_aside(cycles[-1], times, tick, scheduled.of(place))
        if periods[place] and (
            cycle := _by_calendar(place, times, periods[place], cycles, scheduled.of(place))
        ):
            cycles = [cycle]
        found += cycles
    return found, scheduled.values


def _set_aside(cycle: Cycle, times: Times, tick: int, scheduled: Flags) -> Times:
    """Flag the cycle's starts and their repeats, and return the other starts that are no repeats."""
    # Stragglers count too: left alone, they would seem to follow other jobs.
    reach = min(max(2 * cycle.tolerance, 30 * SECOND, tick + 2 * SECOND), LOOSE_TOLERANCE * cycle.period)
    on_time = np.abs(off_tick(times, cycle.period, cycle.phase)) <= reach
    opens = np.diff(times, prepend=times[0] - REPEAT_GAP - 1) > REPEAT_GAP
    run = opens.cumsum()
    scheduled |= np.maximum.accumulate(run * on_time) == run
    return times[opens & ~scheduled]


def _by_calendar(
    place: int, times: Times, period_s: float, cycles: list[Cycle], scheduled: Flags
) -> Cycle | None:
    """One cycle on some days or hours or in a time zone, if that explains more. Its starts are flagged."""
    found = _leave_something_out(cycles, times) and find_calendar(times / SECOND, period_s)
    if not found or found.tolerance * SECOND > 2 * max((each.tolerance for each in cycles), default=math.inf):
        return None
    scheduled |= found.on_time
    first, last = times[found.on_time][[0, -1]].tolist()
    period, phase, tolerance = (SECOND * each for each in (found.period, found.phase, found.tolerance))
    return Cycle(place, period, phase, tolerance, found.kept, found.ticks, first, last, found)


def _leave_something_out(cycles: list[Cycle], times: Times) -> bool:
    """Unless there is one cycle, yes. One may skip ticks, blur a clock change, or cover only a part."""
    return len(cycles) != 1 or any(
        each.kept < NO_RESTS * each.ticks
        or each.tolerance > HOUR
        or max(each.first - times[0], times[-1] - each.last) > 1.5 * each.period
        for each in cycles
    )


def as_schedule(cycle: Cycle, item: Item, severity: Severity) -> Schedule:
    """A cycle as the rules file has it."""
    calendar = cycle.calendar
    return Schedule(
        host=item.host,
        event=item.event,
        labels=item.labels,
        period_s=cycle.period / SECOND,
        phase_s=round(cycle.phase) / SECOND,
        tolerance_s=math.ceil(cycle.tolerance / SECOND),
        count=cycle.kept,
        reliability=round(min(1, cycle.kept / cycle.ticks), 4),
        lifetime=Lifetime(moment(cycle.first), moment(cycle.last)),
        severity=severity,
        time_zone=calendar.zone if calendar else "UTC",
        days=calendar.days if calendar else None,
        hours=calendar.hours if calendar else None,
        other_zones=calendar.other_zones if calendar else None,
    )


@kernel
def _best_cycle(
    times: Times, tick: int, min_count: int, evidence: float, best: Floats, scratch: Floats
) -> bool:
    """Whether any cycle has this much evidence. `best` gets the likeliest, from its period to its last."""
    span, needed = times[-1] - times[0], evidence
    for period in ROUND_PERIODS:
        if (min_count - 1.5) * period < span and span < 5 * len(times) * period:
            needed = _try_period(times, period, tick, min_count, needed, best, scratch)
    odd = _usual_gap(times, scratch)
    for unit in (float(MINUTE), float(SECOND), 1.0):
        if odd > 0:
            bar = 1.1 * needed + ROUNDNESS if needed > evidence else needed
            score = _try_period(times, np.rint(odd / unit) * unit, tick, min_count, bar, best, scratch)
            needed = score if score > bar else needed
    for period in ROUND_PERIODS:
        if needed == evidence and 0.8 * span < len(times) * period < 1.5 * span:
            needed = _try_loosely(times, period, needed, best)
    return needed > evidence


@kernel(no_cpython_wrapper=True)
def _try_period(
    times: Times, period: float, tick: int, min_count: int, needed: float, best: Floats, offsets: Floats
) -> float:
    """Write this period's cycle to `best` if its evidence passes `needed`; return the higher."""
    phase, reach = _fullest_arc(times, period, min_count)
    if reach == 0:
        return needed
    reach = max(reach, min(1.5 * tick, period / 4))
    count = int64(0)
    for time in times:
        offsets[count] = _off(time, period, phase)
        count += abs(offsets[count]) <= reach
    _sort(offsets, count)
    phase = (phase + offsets[count // 2]) % period
    tolerance = min(
        QUARTILE_RANGES * (offsets[3 * count // 4] - offsets[count // 4]) + 2 * SECOND, period / 6
    )
    # On a coarse clock most starts share one stamp, and the rest are a whole tick off.
    a_tick_off = 0
    for at in range(count):
        a_tick_off += abs(abs(offsets[at] - offsets[count // 2]) - tick) <= SECOND
    if a_tick_off > 0.02 * count:
        tolerance = max(tolerance, min(tick + 2 * SECOND, period / 4))
    kept = beside = first = last = int64(0)
    for time in times:
        off = abs(_off(time, period, phase))
        if off > tolerance:
            beside += off <= 3 * tolerance
        elif kept == 0 or time - last > period / 2:
            first, last, kept = time if kept == 0 else first, time, kept + 1
    ticks = round((last - first) / period) + 1
    width = max(2 * tolerance, tick)
    chance = 1 - math.exp(-max(len(times) * width / (times[-1] - times[0]), beside / 2 / ticks))
    reliability = kept / ticks
    if kept < min_count or reliability < max(MIN_RELIABILITY, chance) or 2 * beside > kept + 2:
        return needed
    score = _evidence(kept, ticks, chance)
    if score > needed:
        best[0], best[1], best[2], best[3] = period, phase, tolerance, kept
        best[4], best[5], best[6] = ticks, first, last
    return max(score, needed)


@kernel(no_cpython_wrapper=True)
def _try_loosely(times: Times, period: float, needed: float, best: Floats) -> float:
    """The same for a job whose delay fills much of its period: it has no peak, but comes once in each."""
    across = along = 0.0
    for time in times:
        angle = math.tau * _off(time, period, 0.0) / period
        across, along = across + math.sin(angle), along + math.cos(angle)
    phase, tolerance = math.atan2(across, along) / math.tau % 1 * period, LOOSE_TOLERANCE * period
    kept = first = last = int64(0)
    latest_tick = -math.inf
    for time in times:
        off = _off(time, period, phase)
        if abs(off) <= tolerance and time - off > latest_tick + period / 2:
            first, last, kept, latest_tick = time if kept == 0 else first, time, kept + 1, time - off
    ticks = max(kept, round((times[-1] - times[0]) / period) + 1)
    chance = 1 - math.exp(-len(times) * 2 * tolerance / (times[-1] - times[0]))
    score = _evidence(kept, ticks, chance) if kept >= max(LOOSE_RELIABILITY, chance) * ticks else 0.0
    if score <= needed:
        return needed
    best[0], best[1], best[2], best[3] = period, phase, tolerance, kept
    best[4], best[5], best[6] = ticks, first, last
    return score


@kernel(no_cpython_wrapper=True)
def _evidence(kept: int, ticks: int, chance: float) -> float:
    """The nats for so many ticks kept, against each being kept by chance."""
    score = kept * math.log(kept / ticks / chance)
    if kept < ticks:
        score += (ticks - kept) * math.log((1 - kept / ticks) / (1 - chance))
    return score


@kernel(no_cpython_wrapper=True)
def _fullest_arc(times: Times, period: float, min_count: int) -> tuple[float, float]:
    """The centre and reach of the most crowded part of the cycle; a reach of 0 if none stands out."""
    sums = np.zeros(2 * PHASE_BINS + 1, np.int32)
    for time in times:
        cycles = time / period
        sums[1 + (int((cycles - np.floor(cycles)) * PHASE_BINS) & (PHASE_BINS - 1))] += 1
    total = 0
    for place in range(1, PHASE_BINS + 1):
        total += sums[place]
        sums[place], sums[PHASE_BINS + place] = total, len(times) + total
    best, centre, reach = 7.0, 0.0, 0.0
    for width in (2, 4, 8, 16, 32):
        ends, count = sums[width:], np.int32(0)
        for place in range(PHASE_BINS):
            count = max(count, np.int32(ends[place] - sums[place]))
        chance = len(times) * width / PHASE_BINS
        score = excess(int64(count), chance)
        if count >= min_count and score > best:
            first = 0
            while ends[first] - sums[first] < count:
                first += 1
            best, centre = score, (first + width / 2) * period / PHASE_BINS
            reach = 0.75 * width * period / PHASE_BINS
    return centre, reach


@kernel(no_cpython_wrapper=True)
def _usual_gap(times: Times, gaps: Floats) -> float:
    """A gap that recurs, measured over ever more cycles so that it does not drift; 0 if there is none."""
    stride = len(times) // 64 + 1
    count = int64(0)
    for at in range(1, len(times), stride):
        gaps[count] = times[at] - times[at - 1]
        count += gaps[count] > MINUTE
    _sort(gaps, count)
    most, period, past = max(3, count // 4), 0.0, 0
    for first in range(count):
        while past < count and gaps[past] < 1.15 * gaps[first]:
            past += 1
        if past - first > most:
            most, period = past - first, gaps[(first + past) // 2]
    cycles = 1
    while period > 0 and cycles * period < 0.7 * (times[-1] - times[0]):
        count, later = int64(0), 0
        for at in range(0, len(times), stride):
            while later < len(times) - 1 and times[later] < times[at] + (cycles - 0.12) * period:
                later += 1
            gaps[count] = (times[later] - times[at]) / cycles
            count += abs(gaps[count] - period) * cycles <= 0.12 * period
        if count < 2:
            break
        _sort(gaps, count)
        period, cycles = gaps[count // 2], 2 * cycles
    return period


@kernel(no_cpython_wrapper=True)
def _sort(values: Floats, count: int) -> None:
    """Shell sort of the first so many: numba takes seconds to compile its own."""
    gap = count
    while gap > 1:
        gap = max(1, gap * 2 // 5)
        for first in range(gap, count):
            at, value = first, values[first]
            while at >= gap and values[at - gap] > value:
                values[at] = values[at - gap]
                at -= gap
            values[at] = value
