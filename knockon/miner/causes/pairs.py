"""Count, for each cause, every item that starts in the window after it, and keep the most surprising."""

import math
from typing import NamedTuple

import numpy as np

from knockon.engine.kernels import kernel
from knockon.miner.causes.search import Floats, Keys, Numbers, Times

PARTNERS = 12  # kept for each cause, and for each effect
RINGS = (16, 4, 1)  # counts are judged at the window's 16th, its quarter and its whole
MAX_EPISODES = 4096  # of one cause; more say nothing new, and would overflow 16-bit counts
BLOCK = 256
EVEN_EPISODES = 2000.0  # imagined, spread evenly, so that a tiny fleet's activity is not just its rules


class Stream(NamedTuple):
    """A span's episodes in order of time. Items are numbered from the rarest up."""

    keys: Keys
    totals: Numbers
    times: Times
    items: np.ndarray  # 32 bits
    duration: int


class Nominations(NamedTuple):
    causes: Keys
    effects: Keys
    scores: Floats  # nats past the threshold


def nominate(stream: Stream, chosen: Numbers, window: int, threshold: float, backwards: bool) -> Nominations:
    """The best partners after (or before) each chosen item, and each partner's best among the chosen."""
    bounds, positions = _positions(stream.items, stream.totals, chosen)
    partners = np.zeros((len(chosen) + len(stream.keys), PARTNERS), np.int32)
    scores = np.zeros(partners.shape, np.float32)
    _count(*stream[1:], chosen, bounds, positions, window, threshold, backwards, partners, scores)
    row, rank = np.nonzero(scores)
    of_chosen = row < len(chosen)
    owner = np.concatenate([chosen, np.arange(len(stream.keys))])[row]
    earlier = stream.keys[np.where(of_chosen != backwards, owner, partners[row, rank])]
    later = stream.keys[np.where(of_chosen != backwards, partners[row, rank], owner)]
    return Nominations(earlier, later, scores[row, rank].astype(np.float64))


@kernel
def _positions(items: np.ndarray, totals: Numbers, chosen: Numbers) -> tuple[Numbers, np.ndarray]:
    """Where each chosen item's episodes are in the stream, as bounds into one array."""
    bounds = np.zeros(len(chosen) + 1, np.int64)
    free = np.full(len(totals), -1)
    for row, item in enumerate(chosen):
        free[item] = bounds[row]
        bounds[row + 1] = bounds[row] + totals[item]
    positions = np.empty(bounds[-1], np.int32)
    for at, item in enumerate(items):
        if free[item] >= 0:
            positions[free[item]] = at
            free[item] += 1
    return bounds, positions


@kernel
def _count(
    totals: Numbers,
    times: Times,
    items: np.ndarray,
    duration: int,
    chosen: Numbers,
    bounds: Numbers,
    positions: np.ndarray,
    window: int,
    threshold: float,
    backwards: bool,
    partners: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill the tables of the best: first a row for each chosen item, then one for every item.

    Chance is an item's share of all the episodes in those windows, which allows for load and for storms.
    """
    counts = np.zeros(len(totals), np.uint16)
    best, touched = np.zeros(len(totals), np.float32), np.empty(len(totals), np.int64)
    reached = np.empty(MAX_EPISODES, np.int64)
    step = -1 if backwards else 1
    for row, item in enumerate(chosen):
        own = positions[bounds[row] : bounds[row + 1] : (totals[item] - 1) // MAX_EPISODES + 1]
        seen = found = 0
        for ring in RINGS:
            for episode, at in enumerate(own):
                near = _edge(times, at, 0, -step) if ring == RINGS[0] else reached[episode]
                far = reached[episode] = _edge(times, at, window // ring, step)
                for other in items[min(near, far) : max(near, far)]:
                    counts[np.uint32(other)] += 1
                seen += abs(far - near)
            counts[item] = 0
            share = (seen - len(own) + EVEN_EPISODES * len(own) * window / ring / duration) / (
                len(items) + EVEN_EPISODES
            )
            found = _judge(counts, totals, share, threshold, best, touched, found)
        for other in np.sort(touched[:found]):
            _offer(partners[row], scores[row], other, best[other])
            _offer(partners[len(chosen) + other], scores[len(chosen) + other], item, best[other])
            best[other] = 0
        counts[:] = 0


@kernel
def _edge(times: Times, at: int, reach: int, step: int) -> int:
    """The boundary just past the episodes within `reach` of `times[at]`, going in the direction of `step`."""
    stride = 1
    while 0 <= at + step * stride < len(times) and step * (times[at + step * stride] - times[at]) <= reach:
        stride *= 2
    inside = stride // 2
    while stride - inside > 1:
        middle = (inside + stride) // 2
        if 0 <= at + step * middle < len(times) and step * (times[at + step * middle] - times[at]) <= reach:
            inside = middle
        else:
            stride = middle
    return at + stride if step > 0 else at - inside


@kernel
def _judge(
    counts: np.ndarray,
    totals: Numbers,
    share: float,
    threshold: float,
    best: np.ndarray,
    touched: Numbers,
    found: int,
) -> int:
    """Note each item whose count is surprising. A block is skipped if its highest would not be, for its rarest."""
    for first in range(0, len(counts), BLOCK):
        block = counts[first : first + BLOCK]
        highest = np.uint16(0)
        for place in range(len(block)):
            highest = max(highest, block[place])
        if _surprise(highest, totals[first] * share, threshold) <= 0:
            continue
        for other in range(first, first + len(block)):
            score = _surprise(counts[other], totals[other] * share, threshold)
            if score > best[other]:
                if best[other] == 0:
                    touched[found] = other
                    found += 1
                best[other] = score + 1e-6
    return found


@kernel
def _surprise(count: int, chance: float, threshold: float) -> float:
    """The Poisson likelihood ratio past the threshold, or 0."""
    if count < 2 or count <= chance or (count - chance) ** 2 < 2 * threshold * chance:
        return 0.0
    return max(0.0, count * math.log(count / chance) - count + chance - threshold)


@kernel
def _offer(partners: np.ndarray, scores: np.ndarray, partner: int, score: float) -> None:
    """Insert into a row that is in falling order; of equals, the earlier offer stays ahead."""
    rank = len(scores)
    while rank > 0 and scores[rank - 1] < score:
        rank -= 1
        if rank + 1 < len(scores):
            partners[rank + 1], scores[rank + 1] = partners[rank], scores[rank]
    if rank < len(scores):
        partners[rank], scores[rank] = partner, score
