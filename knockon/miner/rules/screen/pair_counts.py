"""Count, for each cause, every item that starts in the window after it, and keep the most surprising."""

import math
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Array, Floats, Integers
from knockon.engine.kernels import kernel
from knockon.miner.rules.parameters import MINUTE, SECOND, Keys, Times

PARTNERS = 12  # kept for each cause, and for each effect
SHORT_WINDOW = 10 * MINUTE
FINEST_RING = 30 * SECOND
MAX_EPISODES = 4096  # of one cause; more say nothing new
TILE = 16_384  # items that are counted at once: their counts stay in the processor's nearest cache
BLOCK = 256
STRIDE = 8
EVEN_EPISODES = 2000.0  # imagined, spread evenly, so that a tiny fleet's activity is not just its rules


class EpisodeStream(NamedTuple):
    """A span's episodes in order of time. Items are numbered from the rarest up."""

    keys: Keys
    totals: Integers
    times: Times
    items: Array  # 32 bits
    duration: int
    kinds_and_labels: Integers  # a row for each item; those of one kind and two labels overlap


class Nominations(NamedTuple):
    causes: Keys
    effects: Keys
    scores: Floats  # nats past the threshold


def screening_windows(window: int) -> list[int]:
    """The window and, for a long one, shorter ones: thinned for hours, a busy item would lose its short lags.

    >>> [[each // MINUTE for each in screening_windows(minutes * MINUTE)] for minutes in (15, 60, 1440)]
    [[15], [10, 60], [10, 120, 1440]]
    """
    windows = [window]
    while windows[0] > 2 * SHORT_WINDOW:
        windows.insert(0, max(SHORT_WINDOW, windows[0] // 12))
    return windows


def ring_spans(window: int) -> list[int]:
    """Counts are judged at the window, its quarter and its 16th, and at further quarters of a long one.

    >>> ring_spans(600_000), ring_spans(3_600_000)
    ([37500, 150000, 600000], [56250, 225000, 900000, 3600000])
    """
    spans = [window // 16, window // 4, window]
    while spans[0] // 4 >= FINEST_RING:
        spans.insert(0, spans[0] // 4)
    return spans


def nominate(
    stream: EpisodeStream, chosen: Integers, window: int, threshold: float, backwards: bool
) -> Nominations:
    """The best partners after (or before) each chosen item, and each partner's best among the chosen."""
    spans = np.array(ring_spans(window))
    reaches = np.array([1, *-spans] if backwards else [0, *spans + 1])
    bounds, edges = _rings(stream.times, stream.items, stream.totals, chosen, reaches)
    shares = _shares(bounds, edges, spans / stream.duration, len(stream.items))
    partners = np.zeros((len(chosen) + len(stream.keys), PARTNERS), np.int32)
    scores = np.zeros(partners.shape, np.float32)
    for first in range(0, len(stream.keys), TILE):
        items, before = _tile(stream.items, first, TILE)
        totals = stream.totals[first : first + TILE]
        tables = stream.kinds_and_labels, partners, scores
        _count(first, items, totals, chosen, bounds, before.take(edges), shares, threshold, *tables)
    row, rank = np.nonzero(scores)
    of_chosen = row < len(chosen)
    owner = np.concatenate([chosen, np.arange(len(stream.keys))])[row]
    earlier = stream.keys[np.where(of_chosen != backwards, owner, partners[row, rank])]
    later = stream.keys[np.where(of_chosen != backwards, partners[row, rank], owner)]
    return Nominations(earlier, later, scores[row, rank].astype(np.float64))


@kernel
def _rings(
    times: Times, items: Array, totals: Integers, chosen: Integers, reaches: Integers
) -> tuple[Integers, Array]:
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


@kernel(no_cpython_wrapper=True)
def _counted(bounds: Integers, row: int) -> range:
    return range(bounds[row], bounds[row + 1], (bounds[row + 1] - bounds[row] - 1) // MAX_EPISODES + 1)


@kernel
def _shares(bounds: Integers, edges: Array, time_shares: Floats, total: int) -> Floats:
    """For each chosen item and ring, the share of all episodes that fall within it.

    That share of an item's episodes is its chance count, which allows for load and for storms.
    """
    shares = np.empty((len(bounds) - 1, len(time_shares)))
    for row in range(len(shares)):
        episodes = _counted(bounds, row)
        for ring, time_share in enumerate(time_shares):
            seen = -len(episodes)
            for episode in episodes:
                seen += abs(edges[episode, ring + 1] - edges[episode, 0])
            shares[row, ring] = (seen + EVEN_EPISODES * len(episodes) * time_share) / (total + EVEN_EPISODES)
    return shares


@kernel
def _tile(items: Array, first: int, size: int) -> tuple[Array, Array]:
    """The stream of `size` items alone, numbered from `first`, and where in it each old place falls."""
    members, before = np.empty(len(items) + 1, np.uint16), np.zeros(len(items) + 1, np.int32)
    filled = 0
    for at, item in enumerate(items):
        members[np.uint32(filled)] = item - first
        filled += 1 if np.uint32(item - first) < size else 0
        before[at + 1] = filled
    return members[:filled], before


@kernel
def _count(
    first: int,
    items: Array,
    totals: Integers,
    chosen: Integers,
    bounds: Integers,
    edges: Array,
    shares: Floats,
    threshold: float,
    about: Integers,
    partners: Array,
    scores: Array,
) -> None:
    """Offer a tile's items to the tables of the best: a row for each chosen item, then one for every item."""
    counts = np.zeros(len(totals), np.uint32)
    best, touched = np.zeros(len(totals), np.float32), np.empty(len(totals), np.int64)
    for row, item in enumerate(chosen):
        found = row - row  # a literal 0 would have `_judge` compiled twice
        for ring, share in enumerate(shares[row]):
            for episode in _counted(bounds, row):
                near, far = edges[episode, ring], edges[episode, ring + 1]
                _add_one(counts, items, np.uint64(min(near, far)), np.uint64(max(near, far)))
            if first <= item < first + len(counts):
                counts[item - first] = 0
            found = _judge(counts, totals, share, threshold, best, touched, found)
        for other in touched[:found]:
            own = len(chosen) + first + other
            if about[item, 0] != about[first + other, 0] or about[item, 1] == about[first + other, 1]:
                _offer(partners[row], scores[row], first + other, best[other])
                _offer(partners[own], scores[own], item, best[other])
            best[other] = 0
        counts[:] = 0


@kernel(inline="always")
def _add_one(counts: Array, items: Array, at: np.uint64, past: np.uint64) -> None:
    """To the count of each of `items[at:past]`. A large run spends most of its time here."""
    while at + np.uint64(4) <= past:
        for nth in range(4):
            counts[items[at + np.uint64(nth)]] += 1
        at += np.uint64(4)
    for rest in range(at, past):
        counts[items[rest]] += 1


@kernel(no_cpython_wrapper=True)
def _judge(
    counts: Array,
    totals: Integers,
    share: float,
    threshold: float,
    best: Array,
    touched: Integers,
    found: int,
) -> int:
    """Note each surprising count. None is that would not be so even for the rarest item of its block."""
    least = 2
    for first in range(0, len(counts), BLOCK):
        block, chance = counts[first : first + BLOCK], totals[first] * share
        least = max(least, int(chance))
        while _surprise(least, chance, threshold) <= 0:
            least += 1
        highest = np.uint32(0)
        for place in range(len(block)):
            highest = max(highest, block[place])
        for place in range(len(block) if highest >= least else 0):
            if block[place] >= least:
                other = first + place
                score = _surprise(int(block[place]), totals[other] * share, threshold)
                if score > best[other]:
                    if best[other] == 0:
                        touched[found] = other
                        found += 1
                    best[other] = score + 1e-6
    return found


@kernel(no_cpython_wrapper=True)
def _surprise(count: int, chance: float, threshold: float) -> float:
    """The Poisson likelihood ratio past the threshold, or 0."""
    if count < 2 or count <= chance or (count - chance) ** 2 < 2 * threshold * chance:
        return 0.0
    return max(0.0, count * math.log(count / chance) - count + chance - threshold)


@kernel(no_cpython_wrapper=True)
def _offer(partners: Array, scores: Array, partner: int, score: float) -> None:
    """Insert into a row that is in falling order; of equals, the lower number goes first."""
    rank = len(scores)
    while rank > 0 and (scores[rank - 1], partner) < (score, np.int64(partners[rank - 1])):
        rank -= 1
        if rank + 1 < len(scores):
            partners[rank + 1], scores[rank + 1] = partners[rank], scores[rank]
    if rank < len(scores):
        partners[rank], scores[rank] = partner, score
