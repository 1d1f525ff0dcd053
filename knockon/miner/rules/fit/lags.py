"""Kernels on the lags between two ordered lists of times."""

import math
from itertools import pairwise

import numpy as np

from knockon.engine.arrays import Flags, Floats, Integers
from knockon.engine.kernels import int64, kernel
from knockon.miner.rules.evidence import binomial_contrast, excess
from knockon.miner.rules.parameters import SECOND, Times

QUANTILE_EDGES = 24
_QUANTILES = np.arange(QUANTILE_EDGES)
FINEST_REACH = 8 * SECOND
STEP_PRICE = 2.0  # nats, for the choice of a step's width


@kernel(nogil=False)
def sample_lags(causes: Times, effects: Times, least: int, most: int, limit: int) -> tuple[Integers, int]:
    """Of the pairs with `least <= lag <= most`: the lags of up to `limit`, taken evenly, and their number."""
    total = count_lags(causes, effects, least, most)
    stride = max(1, -(-total // limit))
    lags = np.empty(-(-total // stride), np.int64)
    filled = first = skip = int64(0)
    for cause in causes:
        first = _seek(effects, cause + least, first)
        place, past = first + skip, _seek(effects, cause + most + 1, first)
        while place < past:
            lags[filled] = effects[place] - cause
            filled, place = filled + 1, place + stride
        skip = place - past
    return lags, total


@kernel(nogil=False)
def step_columns(
    causes: Times, effects: Times, edges: Integers, sizes: Integers, places: Integers, counts: Integers
) -> int:
    """For each step of lags in turn, write the `places` of the effects that have causes in it.

    `counts` gets the number of each one's causes, and `sizes` how many each step has. Returns their sum.
    """
    filled = 0
    for step in range(len(sizes)):
        low, high = edges[step], edges[step + 1]
        place = first = past = int64(0)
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
    return filled


@kernel(nogil=False)
def count_lags(causes: Times, effects: Times, least: int, most: int) -> int:
    """The number of pairs with `least <= lag <= most`."""
    if len(causes) > len(effects):
        causes, effects, least, most = effects, causes, -most, -least
    total = first = int64(0)
    for cause in causes:
        first = _seek(effects, cause + least, first)
        total += _seek(effects, cause + most + 1, first) - first
    return total


@kernel(nogil=False)
def first_lags(causes: Times, effects: Times, least: int, most: int) -> Integers:
    """For each cause, the lag of the first effect with `least <= lag <= most`, or -1."""
    lags, first = np.empty(len(causes), np.int64), int64(0)
    for place in range(len(causes)):
        first = _seek(effects, causes[place] + least, first)
        followed = first < len(effects) and effects[first] <= causes[place] + most
        lags[place] = effects[first] - causes[place] if followed else -1
    return lags


def has_near(times: Times, others: Times, before: int, after: int) -> Flags:
    """For each time, whether one of the others is at most `before` earlier or `after` later."""
    return first_lags(times - before, others, 0, before + after) >= 0


@kernel(nogil=False)
def surprise(causes: Times, effects: Times, window: int, duration: int) -> float:
    """A quick measure of the evidence that the effects follow, within the window or a fraction of it."""
    best, reach, finest = 0.0, window, min(window // 64, FINEST_REACH)
    while reach >= finest:
        count = count_lags(causes, effects, int64(0), reach)
        if count < 2:
            break
        best = max(best, excess(count, len(causes) * len(effects) * (reach / duration)))
        reach //= 4
    return best


@kernel(nogil=False)
def step_price(low: int, high: int) -> float:
    """The nats that a step must earn. A narrow, late one could have been in many places."""
    return STEP_PRICE + math.log(high / (high - low))


def fit_steps(lags: Integers, most: int, tick: int) -> tuple[Integers, Integers]:
    """The histogram that best trades fit against steps (Bayesian blocks): its edges in ticks, and its counts.

    The lags are in order, and each belongs to the nearest tick. Edges that follow the data let a sharp,
    late lag be seen as sharp.
    """
    half = tick // 2
    end = (most + half) // tick + 1
    quantiles = lags[_QUANTILES * (len(lags) - 1) // (QUANTILE_EDGES - 1)] if len(lags) else lags
    cells = ((quantiles + half) // tick).tolist()
    powers = (1 << power for power in range(end.bit_length()))
    edges = np.array(sorted({0, end, *powers, *cells, *(cell + 1 for cell in cells)}))
    below = lags.searchsorted(edges * tick - half)
    previous, chosen = _best_steps(edges, below, np.zeros(len(edges))), [len(edges) - 1]
    while chosen[-1]:
        chosen.append(previous[chosen[-1]])
    kept = np.array(chosen[::-1])
    return edges[kept], below[kept[1:]] - below[kept[:-1]]


@kernel(nogil=False)
def _best_steps(edges: Integers, below: Integers, best: Floats) -> Integers:
    """For the best histogram up to each edge, the edge before. `below` counts the lags under each edge."""
    previous = np.empty(len(edges), np.int64)
    for last in range(1, len(edges)):
        for first in range(last):
            count = below[last] - below[first]
            fit = best[first] - step_price(edges[first], edges[last])
            fit += count * math.log(count / (edges[last] - edges[first])) if count else 0.0
            if first == 0 or fit > best[last]:
                best[last], previous[last] = fit, first
    return previous


def above_chance(edges: Integers, counts: Integers, chance: float) -> tuple[float, int, int]:
    """What steps earn past their prices, given chance pairs a tick, and the edges around those that do."""
    gain, first, last = 0.0, int(edges[-1]), 0
    for count, (low, high) in zip(counts.tolist(), pairwise(edges.tolist()), strict=True):
        if (surplus := excess(count, chance * (high - low)) - step_price(low, high)) > 0:
            gain, first, last = gain + surplus, min(first, low), high
    return gain, first, last


@kernel(nogil=False)
def best_run(followed: Flags, hits: int) -> tuple[int, int, float]:
    """The run of episodes followed most unlike the rest: its first, one past its last, and the evidence."""
    count = len(followed)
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
