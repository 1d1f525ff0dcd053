"""Where the search for levels starts: pairs of kinds that share a label, and pairs of labelled items."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Array, Floats, Integers, bounds_of
from knockon.engine.kernels import kernel
from knockon.miner.rules.evidence import excesses
from knockon.miner.rules.fit.lags import surprise
from knockon.miner.rules.levels.groups import GroupedPool, Level, SearchContext
from knockon.miner.rules.levels.pool import Pool
from knockon.miner.rules.lists import numbered, order_by
from knockon.miner.rules.parameters import Times
from knockon.miner.rules.screen.pair_counts import EpisodeStream, Nominations, nominate, ring_spans, thinned
from knockon.miner.rules.summarise.catalog import HOST, MISSING, Catalog, ItemSelector

MAX_KINDS = 1024  # the commonest
MAX_CAUSE_KINDS = 64  # of one kind, for one label
LOOK_AHEAD = 32  # episodes; a group busier than this is screened at its shorter lags only
LEAST_LIFT = 1.5  # less is mostly flapping and load, or else the blur of a narrower level
CROWDING_KINDS = 32  # the commonest, by which an effect's crowding is measured


class Seed(NamedTuple):
    """A level from which the search starts."""

    level: Level
    score: float


class SameScreen(NamedTuple):
    seeds: list[Seed]
    crowding: Floats  # for each kind, how far above chance even unrelated kinds come before it


def screen_same(label: int, grouped: GroupedPool) -> SameScreen:
    """The pairs of kinds that follow each other among the series that share a value of this label."""
    pool, catalog, timeline = grouped.pool, grouped.catalog, grouped.timeline_of((label,))
    totals = np.bincount(catalog.kinds, pool.by_series.counts * (catalog.values[label] != MISSING))
    kinds = np.argsort(-totals, kind="stable")[:MAX_KINDS]
    kinds = kinds[totals[kinds] >= timeline.parameters.min_count]
    number = np.full(len(totals), MISSING)
    number[kinds] = np.arange(len(kinds))
    numbers = np.where(catalog.values[label] == MISSING, MISSING, number[catalog.kinds])
    rows = np.flatnonzero((numbers != MISSING)[pool.series])
    rows = rows[order_by(catalog.values[label][pool.series[rows]])]
    series = pool.series[rows]
    groups = catalog.values[label][series].astype(np.int64)
    spans = np.array(ring_spans(timeline.parameters.window))
    counts, pairs = np.zeros((len(kinds), len(kinds), len(spans)), np.int64), np.zeros((len(kinds),) * 2)
    times = timeline.place(pool.times[rows], groups)
    _count_kind_pairs(times, numbers[series], spans, counts)
    scratch = np.zeros(len(kinds), np.int64), np.zeros(len(kinds), np.int64)
    _chance_pairs(groups, numbers[series], timeline.durations, *scratch, pairs)
    counts, chance = counts.cumsum(axis=2), pairs[..., None] * spans
    crowding = np.ones(len(totals))
    crowding[kinds] = _crowding((counts[..., -1] + 1) / (chance[..., -1] + 1))
    chance *= 1 if timeline.parameters.by == "event" else LEAST_LIFT
    scores = excesses(counts * (counts >= timeline.parameters.min_count), chance).max(axis=2, initial=0)
    np.fill_diagonal(scores, 0)
    scores[np.argsort(np.argsort(-scores, axis=0, kind="stable"), axis=0) >= MAX_CAUSE_KINDS] = 0
    seeds = [
        Seed(Level(ItemSelector(int(kinds[a])), ItemSelector(int(kinds[b])), (label,)), float(scores[a, b]))
        for a, b in zip(*np.nonzero(scores > timeline.price / 2), strict=True)
    ]
    return SameScreen(seeds, crowding)


def _crowding(lifts: Floats) -> Floats:
    """For each effect, the lower quartile of its causes' lifts, with a margin: a host has its bad hours."""
    lifts = lifts[:CROWDING_KINDS]
    if len(lifts) <= 4:  # even the quietest may be a true cause
        return np.ones(lifts.shape[1])
    np.fill_diagonal(lifts, np.inf)
    crowding: Floats = np.maximum(1, 2 * np.sort(lifts, axis=0)[(len(lifts) - 2) // 4] - 1)
    return crowding


@kernel
def _count_kind_pairs(times: Times, kinds: Integers, spans: Integers, counts: Array) -> None:
    """For episodes by group and time, add to `counts[cause, effect, ring]` each pair within the last span."""
    for at in range(len(times)):
        kind, ring = kinds[at], 0
        for later in range(at + 1, min(len(times), at + 1 + LOOK_AHEAD)):
            lag = times[later] - times[at]
            if lag > spans[-1]:
                break
            while lag > spans[ring]:
                ring += 1
            counts[kind, kinds[later], ring] += 1
            if lag == 0:
                counts[kinds[later], kind, 0] += 1


@kernel
def _chance_pairs(
    groups: Integers, kinds: Integers, durations: Floats, totals: Integers, present: Integers, pairs: Array
) -> None:
    """For episodes by group, add to `pairs[cause, effect]` those that chance puts in a millisecond of lag."""
    found = 0
    for at in range(len(groups)):
        if totals[kinds[at]] == 0:
            present[found] = kinds[at]
            found += 1
        totals[kinds[at]] += 1
        if at + 1 == len(groups) or groups[at + 1] != groups[at]:
            for one in range(found):
                for other in range(found):
                    cause, effect = present[one], present[other]
                    pairs[cause, effect] += totals[cause] * totals[effect] / durations[groups[at]]
            for one in range(found):
                totals[present[one]] = 0
            found = 0


def screen_neighbours(grouped: GroupedPool) -> Iterator[Seed]:
    """The pairs of kinds that follow each other from a host to its neighbours.

    A kind that follows itself makes no rule, but it may be the true explanation.
    """
    timeline, hosts = grouped.timeline, len(grouped.catalog.value_names[HOST])
    totals = np.bincount(grouped.catalog.kinds, grouped.catalog.episodes)
    kinds = [ItemSelector(kind) for kind in np.argsort(-totals, kind="stable")[:MAX_KINDS].tolist()]
    effects = [grouped.effects(kind, (HOST,)).times for kind in kinds]
    for cause in kinds:
        copies = grouped.on_neighbours(grouped.causes(cause, (HOST,)).times)
        for effect, times in zip(kinds, effects, strict=True):
            score = surprise(copies, times, timeline.parameters.window, timeline.duration * hosts)
            if score > timeline.price / 4:
                yield Seed(Level(cause, effect, (HOST,), on_neighbours=True), score)


class LabelledItems(NamedTuple):
    """The frequent items that have one label or none. An alert supports each of those that it matches."""

    stream: EpisodeStream  # its codes are places in `items`
    items: Integers  # a row for each: kind, label and value; MISSING for a kind alone
    window: int


def labelled_items(pool: Pool, context: SearchContext, window: int) -> LabelledItems:
    """Of items that select the same series, only the first is kept."""
    catalog, timeline = context.catalog, context.timeline
    items: list[Integers] = []
    known, rows, numbers = np.zeros(0, np.uint64), [], []
    for label in range(MISSING, len(catalog.label_names)):
        found, signatures, item = _items_with(label, catalog, timeline.parameters.min_count, known)
        known = np.append(known, signatures)
        own = np.flatnonzero((item != MISSING)[pool.series])
        item, times = item[pool.series[own]], pool.times[own]
        kept = thinned(times, item, window)
        frequent = np.bincount(item[kept], minlength=len(found)) >= timeline.parameters.min_count
        first, last = (
            np.full(len(found), timeline.activity.last),
            np.full(len(found), timeline.activity.first),
        )
        np.minimum.at(first, item, times)
        np.maximum.at(last, item, times)
        frequent &= (last - first >= catalog.least_life) | (label == MISSING)
        kept &= frequent[item]
        numbers.append(bounds_of(frequent)[item[kept]] + sum(map(len, items)))
        rows.append(own[kept])
        items.append(found[frequent])
    table = np.concatenate(items)
    totals = np.bincount(np.concatenate(numbers), minlength=len(table))
    order = np.argsort(totals, kind="stable")
    by_row = order_by(row := np.concatenate(rows))
    stream = EpisodeStream(
        order,
        totals[order],
        pool.times[row[by_row]],
        np.argsort(order).astype(np.int32)[np.concatenate(numbers)[by_row]],
        timeline.activity.duration,
        np.ascontiguousarray(table[order, :2]),
    )
    return LabelledItems(stream, table, window)


def _items_with(label: int, catalog: Catalog, least: int, known: Array) -> tuple[Integers, Array, Integers]:
    """The new and frequent items of one label, a hash of each one's series, and each series' item."""
    values = np.zeros_like(catalog.kinds) if label == MISSING else catalog.values[label]
    width = values.max() + 2
    pairs, item = numbered(catalog.kinds * width + values + 1)
    signatures = np.zeros(len(pairs), np.uint64)
    np.add.at(signatures, item, catalog.keys)
    table = np.column_stack([pairs // width, np.full(len(pairs), label), pairs % width - 1])
    kept = (np.bincount(item, catalog.episodes) >= least) & (table[:, 2] != MISSING)
    kept[kept] = ~np.isin(signatures[kept], known)
    return table[kept], signatures[kept], np.where(kept[item], bounds_of(kept)[item], MISSING)


def screen_items(labelled: LabelledItems, part: slice) -> tuple[Nominations, Integers]:
    """The likeliest effects of a part of the items, and the table that their codes refer to."""
    stream = labelled.stream
    chosen = np.arange(len(stream.codes))[part]
    threshold = 1.5 * math.log(len(stream.codes) + 20)
    return nominate(stream, chosen, labelled.window, threshold, False), labelled.items


def item_seeds(nominations: Nominations, items: Integers) -> Iterator[Seed]:
    """The nominated pairs of `LabelledItems`, as levels."""
    selectors = [
        ItemSelector(kind, () if label == MISSING else ((label, value),))
        for kind, label, value in items.tolist()
    ]
    for cause, effect, score in zip(*(column.tolist() for column in nominations), strict=True):
        yield Seed(Level(selectors[cause], selectors[effect]), score)
