"""Count, for each cause, every item that starts in the window after it, and keep the most surprising."""

from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Array, Flags, Floats, Integers, bounds_of
from knockon.engine.kernels import int64, kernel
from knockon.miner.rules.evidence import excess_past
from knockon.miner.rules.parameters import EPISODE_GAP, MINUTE, SECOND, Times
from knockon.miner.rules.summarise.onsets import waits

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

    codes: Integers  # each item's, outside the stream
    totals: Integers
    times: Times
    items: Array  # 32 bits
    duration: int
    kinds_and_labels: Integers  # a row for each item; those of one kind and two labels overlap


class Nominations(NamedTuple):
    """A row for each pair that the screen found surprising."""

    causes: Integers
    effects: Integers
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


def thinned(times: Times, items: Array, window: int) -> Flags:
    """The starts that are screened: two flapping items that overlap once must not seem many coincidences."""
    rest = max(EPISODE_GAP, window // 2)
    return waits(times, items, rest) > rest


def nominate(
    stream: EpisodeStream, chosen: Integers, window: int, threshold: float, backwards: bool
) -> Nominations:
    """The best partners after (or before) each chosen item, and each partner's best among the chosen."""
    spans, chosen = np.array(ring_spans(window)), np.ascontiguousarray(chosen)
    bounds, edges = _rings(stream, chosen, np.array([1, *-spans] if backwards else [0, *spans + 1]))
    shares = _shares(bounds, edges, spans / stream.duration, len(stream.items))
    partners = np.zeros((len(chosen) + len(stream.codes), PARTNERS), np.int32)
    scores = np.zeros(partners.shape, np.float32)
    items, before = np.empty(len(stream.items) + 1, np.uint16), np.zeros(len(stream.items) + 1, np.int32)
    for first in range(0, len(stream.codes), TILE):
        _tile(stream.items, first, TILE, items, before)
        totals = stream.totals[first : first + TILE]
        counts, best = np.zeros(len(totals), np.uint32), np.zeros(len(totals), np.float32)
        tables = stream.kinds_and_labels, partners, scores, counts, best, np.empty(len(totals), np.int64)
        _count(first, items, totals, chosen, bounds, before.take(edges), shares, threshold, *tables)
    row, rank = np.nonzero(scores)
    of_chosen = row < len(chosen)
    owner = np.concatenate([chosen, np.arange(len(stream.codes))])[row]
    earlier = stream.codes[np.where(of_chosen != backwards, owner, partners[row, rank])]
    later = stream.codes[np.where(of_chosen != backwards, partners[row, rank], owner)]
    return Nominations(earlier, later, scores[row, rank].astype(np.float64))


def _rings(stream: EpisodeStream, chosen: Integers, reaches: Integers) -> tuple[Integers, Array]:
    """For each chosen item's episodes in turn, the first place in the stream not before each reach."""
    strides = (stream.totals - 1) // MAX_EPISODES + 1
    bounds = bounds_of(-(-stream.totals[chosen] // strides[chosen]))
    free, skip = np.zeros(len(strides), np.int64), np.full(len(strides), -1)
    free[chosen], skip[chosen] = bounds[:-1], 0
    edges = np.empty((bounds[-1], len(reaches)), np.int32)
    _find_edges(stream.times, stream.items, reaches, strides, skip, free, np.zeros_like(reaches), edges)
    return bounds, edges


@kernel
def _find_edges(
    times: Times,
    items: Array,
    reaches: Integers,
    strides: Integers,
    skip: Integers,
    free: Integers,
    places: Integers,
    edges: Array,
) -> None:
    """Whenever an item's `skip` has counted down to 0, fill its next `free` row of `edges`."""
    for at in range(len(items)):
        item = items[at]
        if skip[item] == 0:
            for ring in range(len(reaches)):
                place, time = places[ring], times[at] + reaches[ring]
                while place + STRIDE < len(times) and times[place + STRIDE] < time:
                    place += STRIDE
                while place < len(times) and times[place] < time:
                    place += 1
                edges[free[item], ring] = places[ring] = place
            free[item] += 1
            skip[item] = strides[item]
        skip[item] -= 1


def _shares(bounds: Integers, edges: Array, time_shares: Floats, total: int) -> Floats:
    """For each chosen item and ring, the share of all episodes that fall within it.

    That share of an item's episodes is its chance count, which allows for load and for storms.
    """
    episodes, sums = np.diff(bounds)[:, None], np.add.reduceat(edges, bounds[:-1], dtype=np.int64)
    seen = np.abs(sums[:, 1:] - sums[:, :1]) - episodes
    shares: Floats = (seen + EVEN_EPISODES * episodes * time_shares) / (total + EVEN_EPISODES)
    return shares


@kernel
def _tile(items: Array, first: int, size: int, members: Array, before: Array) -> None:
    """Write the stream of `size` items alone, numbered from `first`, and where in it each old place falls."""
    filled = 0
    for at in range(len(items)):
        members[np.uint32(filled)] = items[at] - first
        filled += 1 if np.uint32(items[at] - first) < size else 0
        before[at + 1] = filled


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
    counts: Array,
    best: Array,
    touched: Integers,
) -> None:
    """Offer a tile's items to the tables of the best: a row for each chosen item, then one for every item."""
    for row in range(len(chosen)):
        item, found = chosen[row], int64(0)
        for ring in range(shares.shape[1]):
            for episode in range(bounds[row], bounds[row + 1]):
                near, far = edges[episode, ring], edges[episode, ring + 1]
                _add_one(counts, items, np.uint64(min(near, far)), np.uint64(max(near, far)))
            if first <= item < first + len(counts):
                counts[item - first] = 0
            found = _judge(counts, totals, shares[row, ring], threshold, best, touched, found)
        for at in range(found):
            other = first + touched[at]
            if about[item, 0] != about[other, 0] or about[item, 1] == about[other, 1]:
                _offer(partners, scores, row, other, best[other - first])
                _offer(partners, scores, len(chosen) + other, item, best[other - first])
            best[other - first] = 0
        for at in range(len(counts)):
            counts[at] = 0


@kernel(no_cpython_wrapper=True, forceinline=True)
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
        while excess_past(int64(least), chance, threshold) <= 0:
            least += 1
        highest = np.uint32(0)
        for place in range(len(block)):
            highest = max(highest, block[place])
        for place in range(len(block) if highest >= least else 0):
            if block[place] >= least:
                other = first + place
                score = excess_past(int64(block[place]), totals[other] * share, threshold)
                if score > best[other]:
                    if best[other] == 0:
                        touched[found] = other
                        found += 1
                    best[other] = score + 1e-6
    return found


@kernel(no_cpython_wrapper=True)
def _offer(partners: Array, scores: Array, row: int, partner: int, score: float) -> None:
    """Insert into a row that is in falling order; of equals, the lower number goes first."""
    for rank in range(PARTNERS - 1, -1, -1):
        if scores[row, rank] > score or (scores[row, rank] == score and partners[row, rank] <= partner):
            break
        if rank + 1 < PARTNERS:
            partners[row, rank + 1], scores[row, rank + 1] = partners[row, rank], scores[row, rank]
        partners[row, rank], scores[row, rank] = partner, score
