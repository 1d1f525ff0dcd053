"""Moments at which many different hosts or items start together."""

import math

import numpy as np

from knockon.engine.kernels import kernel
from knockon.miner.causes.search import HOUR, SECOND, Flags, Floats, Numbers, Times

Intervals = Numbers  # a row for each: first, last. In order, and apart.
NO_INTERVALS: Intervals = np.empty((0, 2), np.int64)


def find_bursts(
    times: Times, who: Numbers, spans: Numbers, mean_rate: float, least: int, evidence: float
) -> Intervals:
    """The stretches with at least `least` different `who`, and `evidence` nats more of them than chance gives."""
    scores, lasts = _score_windows(times, who, spans, mean_rate, least, evidence)
    firsts = np.flatnonzero(scores)
    if not len(firsts):
        return NO_INTERVALS
    return _best_apart(times, firsts[np.argsort(-scores[firsts], kind="stable")], lasts)


def whole_ticks(spans: Numbers, tick: int) -> Numbers:
    """Rounded up: a span shorter than the clock's tick would see every tick as a burst."""
    return -(-spans // tick) * tick


def padded(bursts: Intervals) -> Intervals:
    """Wide enough for the stragglers."""
    margin = (bursts[:, 1:] - bursts[:, :1]) // 2 + 2 * SECOND
    return united(bursts + margin * np.array([-1, 1]))


def united(intervals: Numbers) -> Intervals:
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
def joined(times: Times, intervals: Intervals) -> tuple[Numbers, Numbers, int]:
    """The intervals that hold one of the times, the first time in each, and the length of all the intervals."""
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
    times: Times, who: Numbers, spans: Numbers, mean_rate: float, least: int, evidence: float
) -> tuple[Floats, Numbers]:
    """For the best window that opens at each time: its evidence (0 if too little), and its last event.

    Chance is the busiest of the hour before, the hour after and the whole.
    """
    scores, lasts = np.zeros(len(times)), np.zeros(len(times), np.int64)
    present = np.zeros(who.max() + 1, np.int32)
    for span in spans:
        flank = max(HOUR, 4 * span)
        distinct = before = past = after = 0
        for first in range(len(times)):
            while past < len(times) and times[past] < times[first] + span:
                distinct += present[who[past]] == 0
                present[who[past]] += 1
                past += 1
            if distinct >= least:
                while times[before] < times[first] - flank:
                    before += 1
                while after < len(times) and times[after] < times[first] + span + flank:
                    after += 1
                chance = span * max(mean_rate, max(first - before, after - past) / flank)
                if distinct > chance and (distinct - chance) ** 2 > 2 * evidence * chance:
                    score = distinct * math.log(distinct / chance) - distinct + chance
                    if score > max(evidence, scores[first]):
                        scores[first], lasts[first] = score, past - 1
            present[who[first]] -= 1
            distinct -= present[who[first]] == 0
    return scores, lasts


@kernel
def _best_apart(times: Times, best_first: Numbers, lasts: Numbers) -> Intervals:
    """Take the windows in turn, skipping any that overlaps one already taken."""
    taken = np.zeros(len(times), np.bool_)
    chosen = np.zeros(len(times), np.bool_)
    for first in best_first:
        if not (taken[first] or taken[lasts[first]] or taken[first : lasts[first]].any()):
            taken[first : lasts[first] + 1] = True
            chosen[first] = True
    bursts = np.empty((chosen.sum(), 2), np.int64)
    row = 0
    for first in range(len(times)):
        if chosen[first]:
            bursts[row, 0], bursts[row, 1] = times[first], times[lasts[first]]
            row += 1
    return bursts
