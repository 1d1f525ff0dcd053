"""Count, for each cause, every item that starts in the window after it, and keep the most surprising."""

import math
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Floats, Integers
from knockon.engine.kernels import kernel
from knockon.miner.causes.search import Keys, Times

PARTNERS = 12  # kept for each cause, and for each effect
RINGS = (16, 4, 1)  # counts are judged at the window's 16th, its quarter and its whole
MAX_EPISODES = 4096  # of one cause; more say nothing new, and would overflow 16-bit counts
BLOCK = 512
STRIDE = 8
EVEN_EPISODES = 2000.0  # imagined, spread evenly, so that a tiny fleet's activity is not just its rules


class Stream(NamedTuple):
    """A span's episodes in order of time. Items are numbered from the rarest up."""

    keys: Keys
    totals: Integers
    times: Times
    items: np.ndarray  # 32 bits
    duration: int


class Nominations(NamedTuple):
    causes: Keys
    effects: Keys
    scores: Floats  # nats past the threshold


def nominate(stream: Stream, chosen: Integers, window: int, threshold: float, backwards: bool) -> Nominations:
    """The best partners after (or before) each chosen item, and each partner's best among the chosen."""
    spans = window // np.array(RINGS)
    reaches = np.array([1, *-spans] if backwards else [0, *spans + 1])
    bounds, edges = _rings(stream.times, stream.items, stream.totals, chosen, reaches)
    partners = np.zeros((len(chosen) + len(stream.keys), PARTNERS), np.int32)
    scores = np.zeros(partners.shape, np.float32)
    _count(
        stream.items,
        stream.totals,
        chosen,
        bounds,
        edges,
        spans / stream.duration,
        threshold,
        partners,
        scores,
    )
    row, rank = np.nonzero(scores)
    of_chosen = row < len(chosen)
    owner = np.concatenate([chosen, np.arange(len(stream.keys))])[row]
    earlier = stream.keys[np.where(of_chosen != backwards, owner, partners[row, rank])]
    later = stream.keys[np.where(of_chosen != backwards, partners[row, rank], owner)]
    return Nominations(earlier, later, scores[row, rank].astype(np.float64))


@kernel
def _rings(
    times: Times, items: np.ndarray, totals: Integers, chosen: Integers, reaches: Integers
) -> tuple[Integers, np.ndarray]:
    """For each chosen item's episodes in turn, the first place in the stream not before each reach."""
    bounds = np.zeros(len(chosen) + 1, np.int64)
    free = np.full(len(totals), -1)
    for row, item in enumerate(chosen):
        free[item] = bounds[row]
        bounds[row + 1] = bounds[row] + totals[item]
    edges, places = np.empty((bounds[-1], len(reaches)), np.int32), np.zeros(len(reaches), np.int64)
    for at, item in enumerate(items):
        if free[item] >= 0:
            for ring, reach in enumerate(reaches):
                place, time = places[ring], times[at] + reach
                while place + STRIDE < len(times) and times[place + STRIDE] < time:
                    place += STRIDE
                while place < len(times) and times[place] < time:
                    place += 1
                edges[free[item], ring] = places[ring] = place
            free[item] += 1
    return bounds, edges


@kernel
def _count(
    items: np.ndarray,
    totals: Integers,
    chosen: Integers,
    bounds: Integers,
    edges: np.ndarray,
    time_shares: Floats,
    threshold: float,
    partners: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill the tables of the best: first a row for each chosen item, then one for every item.

    Chance is an item's share of all the episodes in those windows, which allows for load and for storms.
    """
    counts = np.zeros(len(totals), np.uint16)
    best, touched = np.zeros(len(totals), np.float32), np.empty(len(totals), np.int64)
    for row, item in enumerate(chosen):
        episodes = range(bounds[row], bounds[row + 1], (totals[item] - 1) // MAX_EPISODES + 1)
        seen, found = -len(episodes), 0
        for ring, time_share in enumerate(time_shares):
            for episode in episodes:
                near, far = edges[episode, ring], edges[episode, ring + 1]
                for other in items[min(near, far) : max(near, far)]:
                    counts[np.uint32(other)] += 1
                seen += abs(far - near)
            counts[item] = 0
            share = (seen + EVEN_EPISODES * len(episodes) * time_share) / (len(items) + EVEN_EPISODES)
            found = _judge(counts, totals, share, threshold, best, touched, found)
        for place in range(found):
            other = int(touched[place])
            _offer(partners[row], scores[row], other, best[other])
            _offer(partners[len(chosen) + other], scores[len(chosen) + other], item, best[other])
            best[other] = 0
        counts[:] = 0


@kernel
def _judge(
    counts: np.ndarray,
    totals: Integers,
    share: float,
    threshold: float,
    best: np.ndarray,
    touched: Integers,
    found: int,
) -> int:
    """Note each surprising count. A block is skipped if its highest would not be, even for its rarest."""
    for first in range(0, len(counts), BLOCK):
        block = counts[first : first + BLOCK]
        highest = np.uint16(0)
        for place in range(len(block)):
            highest = max(highest, block[place])
        if _surprise(int(highest), totals[first] * share, threshold) <= 0:
            continue
        for other in range(first, first + len(block)):
            score = _surprise(int(counts[other]), totals[other] * share, threshold)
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
    """Insert into a row that is in falling order; of equals, the lower number goes first."""
    rank = len(scores)
    while rank > 0 and (scores[rank - 1], partner) < (score, np.int64(partners[rank - 1])):
        rank -= 1
        if rank + 1 < len(scores):
            partners[rank + 1], scores[rank + 1] = partners[rank], scores[rank]
    if rank < len(scores):
        partners[rank], scores[rank] = partner, score
