"""Kernels on the lags between two ordered lists of times."""

import math

import numpy as np

from knockon.engine.arrays import Array, Flags, Floats, Integers
from knockon.engine.kernels import kernel
from knockon.miner.rules.parameters import SECOND, Times

QUANTILE_EDGES = 24
FINEST_REACH = 8 * SECOND
STEP_PRICE = 2.0  # nats, for the choice of a step's width


@kernel
def sample_lags(causes: Times, effects: Times, least: int, most: int, limit: int) -> tuple[Integers, int]:
    """Of the pairs with `least <= lag <= most`: the lags of up to `limit`, taken evenly, and their number."""
    total = count_lags(causes, effects, least, most)
    stride = max(1, -(-total // limit))
    lags = np.empty(-(-total // stride), np.int64)
    filled = first = skip = 0
    for cause in causes:
        first = _seek(effects, cause + least, first)
        place, past = first + skip, _seek(effects, cause + most + 1, first)
        while place < past:
            lags[filled] = effects[place] - cause
            filled, place = filled + 1, place + stride
        skip = place - past
    return lags, total


@kernel
def step_columns(
    causes: Times, effects: Times, edges: Integers, room: int
) -> tuple[Integers, Integers, Floats]:
    """For each step of lags in turn, the effects that have causes in it.

    Returns how many each step has, their places, and for each the number of those causes.
    """
    sizes, places, counts = np.zeros(len(edges) - 1, np.int64), np.empty(room, np.int64), np.empty(room)
    filled = 0
    for step in range(len(sizes)):
        low, high = edges[step], edges[step + 1]
        place = first = past = 0
        while place < len(effects):
            first = _seek(causes, effects[place] - high + 1, first)
            if first == len(causes):
                break
            past = _seek(causes, effects[place] - low + 1, max(first, past))
            if past == first:
                place = _seek(effects, causes[first] + low, place)
            else:
                places[filled], counts[filled] = place, past - first
                sizes[step], filled, place = sizes[step] + 1, filled + 1, place + 1
    return sizes, places[:filled], counts[:filled]


@kernel
def count_lags(causes: Times, effects: Times, least: int, most: int) -> int:
    """The number of pairs with `least <= lag <= most`."""
    if len(causes) > len(effects):
        causes, effects, least, most = effects, causes, -most, -least
    total = first = 0
    for cause in causes:
        first = _seek(effects, cause + least, first)
        total += _seek(effects, cause + most + 1, first) - first
    return total


@kernel
def first_lags(causes: Times, effects: Times, least: int, most: int) -> Integers:
    """For each cause, the lag of the first effect with `least <= lag <= most`, or -1."""
    lags = np.full(len(causes), -1)
    first = 0
    for place, cause in enumerate(causes):
        first = _seek(effects, cause + least, first)
        if first < len(effects) and effects[first] <= cause + most:
            lags[place] = effects[first] - cause
    return lags


def has_near(times: Times, others: Times, before: int, after: int) -> Flags:
    """For each time, whether one of the others is at most `before` earlier or `after` later."""
    return first_lags(times - before, others, 0, before + after) >= 0


@kernel
def surprise(causes: Times, effects: Times, window: int, duration: int) -> float:
    """A quick measure of the evidence that the effects follow, within the window or a fraction of it."""
    best, reach, finest = 0.0, window, min(window // 64, FINEST_REACH)
    while reach >= finest:
        count = count_lags(causes, effects, 0, reach)
        if count < 2:
            break
        best = max(best, excess(count, len(causes) * len(effects) * (reach / duration)))
        reach //= 4
    return best


@kernel
def excess(count: int, chance: float) -> float:
    """The Poisson likelihood ratio, in nats, of a count above chance."""
    return count * math.log(count / chance) - count + chance if count > chance else 0.0


def excesses(counts: Array, chances: Array) -> Floats:
    """`excess`, for arrays."""
    counts, chances = np.maximum(counts, chances) + 1e-12, chances + 1e-12
    nats: Floats = counts * np.log(counts / chances) - counts + chances
    return nats


@kernel
def step_price(low: int, high: int) -> float:
    """The nats that a step must earn. A narrow, late one could have been in many places."""
    return STEP_PRICE + math.log(high / (high - low))


@kernel
def fit_steps(lags: Integers, most: int, tick: int) -> tuple[Integers, Integers]:
    """The histogram that best trades fit against steps (Bayesian blocks): its edges in ticks, and its counts.

    The lags are in order, and each belongs to the nearest tick. Edges that follow the data let a sharp,
    late lag be seen as sharp.
    """
    cells = (lags + tick // 2) // tick
    allowed = np.zeros(2 * QUANTILE_EDGES + 32, np.int64)
    end = (most + tick // 2) // tick + 1
    for nth in range(QUANTILE_EDGES if len(cells) else 0):
        cell = cells[nth * (len(cells) - 1) // (QUANTILE_EDGES - 1)]
        allowed[2 * nth], allowed[2 * nth + 1] = cell, cell + 1
    for power in range(31):
        allowed[2 * QUANTILE_EDGES + power] = min(end, 1 << power)
    for at in range(1, len(allowed)):  # numba is slow to compile its own sort
        while at > 0 and allowed[at - 1] > allowed[at]:
            allowed[at - 1], allowed[at] = allowed[at], allowed[at - 1]
            at -= 1
    edges, below = np.zeros(len(allowed), np.int64), np.zeros(len(allowed), np.int64)
    best, previous = np.zeros(len(allowed)), np.zeros(len(allowed), np.int64)
    last = 0
    for at in range(len(allowed)):
        edge = int(allowed[at])
        if edge > edges[last]:
            last += 1
            edges[last], below[last], best[last] = edge, _seek(cells, edge, below[last - 1]), -np.inf
            for first in range(last):
                count = below[last] - below[first]
                fit = best[first] - step_price(edges[first], edge)
                fit += count * math.log(count / (edge - edges[first])) if count else 0.0
                if fit > best[last]:
                    best[last], previous[last] = fit, first
    steps, at = 0, last
    while at > 0:
        steps, at = steps + 1, previous[at]
    chosen, counts = np.zeros(steps + 1, np.int64), np.zeros(steps, np.int64)
    for step in range(steps, 0, -1):
        chosen[step], counts[step - 1] = edges[last], below[last] - below[previous[last]]
        last = previous[last]
    return chosen, counts


@kernel
def above_chance(edges: Integers, counts: Integers, chance: float) -> tuple[float, int, int]:
    """What steps earn past their prices, given chance pairs a tick, and the edges around those that do."""
    gain, low, high = 0.0, edges[-1], 0
    for step, count in enumerate(counts):
        surplus = excess(count, chance * (edges[step + 1] - edges[step])) - step_price(
            edges[step], edges[step + 1]
        )
        if surplus > 0:
            gain, low, high = gain + surplus, min(low, edges[step]), edges[step + 1]
    return gain, low, high


@kernel
def best_run(followed: Flags) -> tuple[int, int, float]:
    """The run of episodes followed most unlike the rest: its first, one past its last, and the evidence."""
    count, hits = len(followed), 0
    for each in followed:
        hits += each
    best = (0, count, 0.0)
    price = max(hits, 1) / count
    while price < 0.7:
        price = min(1.6 * price, (1 + price) / 2)
        first = past = opened = run_hits = inside = 0
        highest = 0.0
        for at in range(count):
            run_hits += followed[at]
            profit = run_hits - price * (at + 1 - opened)
            if profit <= 0:
                opened, run_hits = at + 1, 0
            elif profit > highest:
                highest, first, past, inside = profit, opened, at + 1, run_hits
        evidence = binomial_contrast(
            float(inside), float(past - first), float(hits - inside), float(count - past + first)
        )
        if evidence > best[2]:
            best = (first, past, evidence)
    return best


@kernel
def binomial_contrast(hits: float, tries: float, other_hits: float, other_tries: float) -> float:
    """The likelihood ratio, in nats, of two different shares against one."""
    return _fit(hits, tries) + _fit(other_hits, other_tries) - _fit(hits + other_hits, tries + other_tries)


@kernel(no_cpython_wrapper=True)
def _fit(hits: float, tries: float) -> float:
    if hits <= 0 or hits >= tries:
        return 0.0
    return hits * math.log(hits / tries) + (tries - hits) * math.log(1 - hits / tries)


@kernel(no_cpython_wrapper=True)
def _seek(times: Times, time: int, start: int) -> int:
    """The first place from `start` on that is not before `time`. It gallops, so near places are cheap."""
    stride = 1
    while start + stride <= len(times) and times[start + stride - 1] < time:
        start, stride = start + stride, 2 * stride
    while stride > 1:
        stride //= 2
        if start + stride <= len(times) and times[start + stride - 1] < time:
            start += stride
    return start
