"""Moments at which many different hosts or items start together."""

import math

import numpy as np

from knockon.engine.arrays import Flags, Floats, Integers
from knockon.engine.kernels import kernel
from knockon.miner.rules.parameters import HOUR, SECOND, Times

Intervals = Integers  # a row for each: first, last. In order, and apart.
NO_INTERVALS: Intervals = np.empty((0, 2), np.int64)
OPENINGS = 16  # the most windows that are tried within one span


def find_bursts(
    times: Times, who: Integers, spans: Integers, mean_rate: float, least: int, evidence: float
) -> Intervals:
    """The stretches with `least` or more different `who`, and `evidence` nats more than chance gives."""
    scores, lasts = _score_windows(times, who, spans, mean_rate, least, evidence)
    firsts = np.flatnonzero(scores)
    if not len(firsts):
        return NO_INTERVALS
    return _best_apart(times, firsts[np.argsort(-scores[firsts], kind="stable")], lasts)


def whole_ticks(spans: Integers, tick: int) -> Integers:
    """Rounded up: a span shorter than the clock's tick would see every tick as a burst."""
    return -(-spans // tick) * tick


def padded(bursts: Intervals) -> Intervals:
    """Wide enough for the stragglers."""
    margin = (bursts[:, 1:] - bursts[:, :1]) // 2 + 2 * SECOND
    return united(bursts + margin * np.array([-1, 1]))


def united(intervals: Integers) -> Intervals:
    """
    >>> united(np.array([[5, 9], [1, 2], [6, 7], [8, 12]])).tolist()
    [[1, 2], [5, 12]]
    """
    if len(intervals) < 2:
        return intervals
    firsts, lasts = np.sort(intervals, axis=0).T
    apart = firsts[1:] > lasts[:-1]
    return np.column_stack([firsts[np.append(True, apart)], lasts[np.append(apart, True)]])


@kernel
def within(times: Times, intervals: Intervals) -> Flags:
    inside = np.zeros(len(times), np.bool_)
    row = 0
    for at, time in enumerate(times):
        while row < len(intervals) and intervals[row, 1] < time:
            row += 1
        inside[at] = row < len(intervals) and intervals[row, 0] <= time
    return inside


@kernel
def joined(times: Times, intervals: Intervals) -> tuple[Integers, Integers, int]:
    """The intervals that hold one of the times, the first time in each, and all the intervals' length."""
    rows, firsts = np.empty(len(intervals), np.int64), np.empty(len(intervals), np.int64)
    count = at = length = 0
    for row in range(len(intervals)):
        length += intervals[row, 1] - intervals[row, 0]
        while at < len(times) and times[at] < intervals[row, 0]:
            at += 1
        if at < len(times) and times[at] <= intervals[row, 1]:
            rows[count], firsts[count] = row, times[at]
            count += 1
    return rows[:count], firsts[:count], length


@kernel
def _score_windows(
    times: Times, who: Integers, spans: Integers, mean_rate: float, least: int, evidence: float
) -> tuple[Floats, Integers]:
    """For the best window that opens at each time: its evidence (0 if too little), and its last event.

    Chance is the busiest of the hour before, the hour after and the whole.
    """
    scores, lasts = np.zeros(len(times)), np.zeros(len(times), np.int64)
    seen = np.zeros(max(who) + 1, np.bool_)
    for span in spans:
        flank = max(HOUR, 4 * span)
        before = first = past = after = 0
        while first < len(times):
            opens = times[first]
            while past < len(times) and times[past] < opens + span:
                past += 1
            if past - first >= least and _evidence(past - first, span * mean_rate, evidence) > 0:
                while times[before] < opens - flank:
                    before += 1
                while after < len(times) and times[after] < opens + span + flank:
                    after += 1
                chance = span * max(mean_rate, max(first - before, after - past) / flank)
                if _evidence(past - first, chance, evidence) > 0:
                    distinct = _count_distinct(who[first:past], seen)
                    score = _evidence(distinct, chance, evidence)
                    if distinct >= least and score > scores[first]:
                        scores[first], lasts[first] = score, past - 1
            while first < len(times) and times[first] <= opens + span // OPENINGS:
                first += 1
    return scores, lasts


@kernel
def _evidence(count: int, chance: float, needed: float) -> float:
    """The Poisson likelihood ratio, or 0 if it is less than is needed."""
    if count <= chance or (count - chance) ** 2 < 2 * needed * chance:
        return 0.0
    evidence = count * math.log(count / chance) - count + chance
    return evidence if evidence > needed else 0.0


@kernel
def _count_distinct(who: Integers, seen: Flags) -> int:
    distinct = 0
    for each in who:
        distinct += not seen[each]
        seen[each] = True
    for each in who:
        seen[each] = False
    return distinct


@kernel
def _best_apart(times: Times, best_first: Integers, lasts: Integers) -> Intervals:
    """Take the windows in turn, skipping any that overlaps one already taken."""
    taken = np.zeros(len(times), np.bool_)
    chosen = np.zeros(len(times), np.bool_)
    for first in best_first:
        if not (taken[first] or taken[lasts[first]] or sum(taken[first : lasts[first]])):
            taken[first : lasts[first] + 1] = True
            chosen[first] = True
    bursts = np.empty((sum(chosen), 2), np.int64)
    row = 0
    for first in range(len(times)):
        if chosen[first]:
            bursts[row, 0], bursts[row, 1] = times[first], times[lasts[first]]
            row += 1
    return bursts
