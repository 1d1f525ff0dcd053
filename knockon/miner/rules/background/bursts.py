"""Moments at which many different hosts or items start together."""

import numpy as np

from knockon.engine.arrays import Flags, Floats, Integers
from knockon.engine.kernels import kernel
from knockon.miner.rules.evidence import excess_past
from knockon.miner.rules.parameters import HOUR, SECOND, Times

Intervals = Integers  # a row for each: first, last. In order, and apart.
NO_INTERVALS: Intervals = np.empty((0, 2), np.int64)
OPENINGS = 16  # the most windows that are tried within one span


def find_bursts(
    times: Times, who: Integers, spans: Integers, mean_rate: float, least: int, evidence: float
) -> Intervals:
    """The stretches with `least` or more different `who`, and `evidence` nats more than chance gives."""
    scores, lasts = np.zeros(len(times)), np.zeros(len(times), np.int64)
    seen = np.zeros(who.max() + 1, np.int64)
    for span in spans.tolist():
        seen.fill(-1)
        _score_windows(times, who, span, mean_rate, least, evidence, seen, scores, lasts)
    firsts = np.flatnonzero(scores)
    if not len(firsts):
        return NO_INTERVALS
    chosen = np.zeros(len(times), np.bool_)
    _choose_apart(firsts[np.argsort(-scores[firsts], kind="stable")], lasts, chosen.copy(), chosen)
    return np.column_stack([times[chosen], times[lasts[chosen]]])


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


def within(times: Times, intervals: Intervals) -> Flags:
    """For each time, whether an interval holds it."""
    inside: Flags = intervals[:, 0].searchsorted(times, "right") > intervals[:, 1].searchsorted(times)
    return inside


def joined(times: Times, intervals: Intervals) -> tuple[Integers, Times]:
    """The intervals that hold one of the times, and the first time in each."""
    firsts = times.searchsorted(intervals[:, 0])
    rows = (firsts < times.searchsorted(intervals[:, 1], "right")).nonzero()[0]
    return rows, times[firsts[rows]]


@kernel
def _score_windows(
    times: Times,
    who: Integers,
    span: int,
    mean_rate: float,
    least: int,
    evidence: float,
    seen: Integers,
    scores: Floats,
    lasts: Integers,
) -> None:
    """Where the window that opens at a time is the best yet, note its spare evidence and its last event.

    Chance is the busiest of the hour before, the hour after and the whole.
    """
    flank = max(HOUR, 4 * span)
    before = first = past = after = 0
    while first < len(times):
        opens = times[first]
        while past < len(times) and times[past] < opens + span:
            past += 1
        if past - first >= least and excess_past(past - first, span * mean_rate, evidence) > 0:
            while times[before] < opens - flank:
                before += 1
            while after < len(times) and times[after] < opens + span + flank:
                after += 1
            chance = span * max(mean_rate, max(first - before, after - past) / flank)
            if excess_past(past - first, chance, evidence) > 0:
                distinct = past - first
                for at in range(first, past):
                    distinct -= seen[who[at]] == first
                    seen[who[at]] = first
                score = excess_past(distinct, chance, evidence)
                if distinct >= least and score > scores[first]:
                    scores[first], lasts[first] = score, past - 1
        while first < len(times) and times[first] <= opens + span // OPENINGS:
            first += 1


@kernel(nogil=False)
def _choose_apart(best_first: Integers, lasts: Integers, taken: Flags, chosen: Flags) -> None:
    """Flag the windows in turn as chosen, skipping any that overlaps the events already taken."""
    for first in best_first:
        at = first
        while at <= lasts[first] and not taken[at]:
            at += 1
        if at > lasts[first]:
            chosen[first] = True
            for at in range(first, lasts[first] + 1):
                taken[at] = True
