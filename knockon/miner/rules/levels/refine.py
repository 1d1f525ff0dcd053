"""From the seeds of a pair of kinds to the levels at which the one is followed by the other.

A level gains the labels that `same_labels` finds, and is split where `splits` says so. It is kept if it
holds outside the narrower levels.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial

import numpy as np

from knockon.miner.rules.evidence import excess
from knockon.miner.rules.levels.candidates import beats_chance
from knockon.miner.rules.levels.groups import GroupedPool, Level
from knockon.miner.rules.levels.same_labels import tidied, with_same
from knockon.miner.rules.levels.splits import best_split, picks_groups, side_of
from knockon.miner.rules.lists import count_distinct
from knockon.miner.rules.screen.pair_counts import ring_spans
from knockon.miner.rules.summarise.catalog import MISSING, ItemSelector

CLOSER = 1.25  # times less likely by chance, from which a seed explains a hit better
NEW_HITS = 0.3  # of a seed's hits, that it must explain better than the levels found so far
NEARLY_BEST = 0.8  # of the evidence, for which a longer span of lags is preferred: it misses fewer hits
MIN_OCCASIONS = 3  # separate times: one outage is no rule, however many pods it took
MIN_HOSTS = 3  # for a rule between kinds that have no labels


def find_levels(seeds: Sequence[Level], grouped: GroupedPool, room: int) -> list[Level]:
    """Up to `room` levels that the seeds lead to. They are of one pair of kinds, the likeliest first."""
    spans = ring_spans(grouped.timeline.parameters.window)
    evidence = [side_of(seeds[0], False, span, grouped).evidence for span in spans]
    span = max(
        span for span, nats in zip(spans, evidence, strict=True) if nats >= NEARLY_BEST * max(evidence)
    )
    refiner = _Refiner(grouped, span, seeds[0].effect.kind)
    for seed in seeds:
        if len(refiner.found) < 2 * room and len(refiner.tried) < room:
            refiner.start_from(seed)
    return [level for level in refiner.needed() if not refiner.is_between_series(level)][:room]


class _Refiner:
    def __init__(self, grouped: GroupedPool, span: int, kind: int) -> None:
        self.grouped, self.catalog, self.span = grouped, grouped.catalog, span
        self.min_count = grouped.timeline.parameters.min_count
        self.rows = grouped.causes(ItemSelector(kind), ()).rows
        self.least_chance = np.ones(len(self.rows))  # with which a level so far explains each effect
        self.found: dict[Level, float] = {}  # each with its hits by chance: a narrower level has fewer
        self.tried: set[ItemSelector] = set()
        self.select = lru_cache(1024)(self.catalog.select)
        self.with_same = cache(partial(with_same, span=span, grouped=grouped))
        self.tidied, self.splits = cache(partial(tidied, grouped=grouped)), cache(self._splits)

    def start_from(self, seed: Level) -> None:
        """Narrow the effect for this cause, and then the cause for that effect."""
        if not seed.same and (seed.cause in self.tried or self.is_between_series(seed)):
            return
        effects = side_of(seed, False, self.span, self.grouped)
        places = self.rows.searchsorted(effects.laid.rows[effects.hit])
        is_new = self.least_chance[places] > CLOSER * effects.chance[effects.hit]
        if np.count_nonzero(is_new) < max(self.min_count, NEW_HITS * len(places)):
            return
        if self.catalog.has_labels and not beats_chance(seed, self.grouped):
            return
        if seed.cause.kind == seed.effect.kind:  # a wider item would overlap the other
            self._add([self.with_same(seed)])
            return
        if not seed.same:
            self.tried.add(seed.cause)
        start = seed._replace(effect=ItemSelector(seed.effect.kind))
        if seed.same and self._hits(self.with_same(start)) < self._hits(start):
            self._add([start])
        for narrowed in self.splits(self.with_same(start), False):
            widened = self.with_same(narrowed._replace(cause=ItemSelector(seed.cause.kind)))
            widened = self._without_fixed(self.with_same(self._in_all_groups(widened)))
            for level in self.splits(widened, True):
                self._add(self.splits(level, False) if level != widened else [level])

    def needed(self) -> Iterator[Level]:
        """From the narrowest up, the levels that hold outside those before them."""
        covered, timeline = np.zeros(len(self.rows), np.bool_), self.grouped.timeline
        for level in sorted(self.found, key=lambda level: (self.found[level], _size(level), level)):
            effects = side_of(level, False, self.span, self.grouped)
            places = self.rows.searchsorted(effects.laid.rows)
            rest = ~covered[places]
            hits = effects.laid.where(rest & effects.hit)
            episodes = len(hits.folded(self.span).rows)
            clock = np.sort(timeline.clock(hits.times))
            evidence = excess(len(clock), float(effects.chance[rest].sum())) * episodes / max(1, len(clock))
            if (
                episodes >= self.min_count
                and np.count_nonzero(np.diff(clock) > self.span) + 1 >= min(MIN_OCCASIONS, self.min_count)
                and evidence > timeline.price / (4 if rest.all() else 1)
            ):
                reach = min(4 * self.span, timeline.parameters.window)
                covered[places[side_of(level, False, reach, self.grouped).hit]] = True
                yield level

    def is_between_series(self, level: Level) -> bool:
        """Whether the level is one that the fit between series has judged already."""
        sides = [self.select(selector) for selector in (level.cause, level.effect)]
        if all((self.catalog.values[1:, codes] == MISSING).all() for codes in sides):
            effects = side_of(level, False, self.span, self.grouped)
            return not level.same or count_distinct(effects.laid.groups[effects.hit]) < MIN_HOSTS
        kinds = (self.catalog.series_of_kind[side.kind] for side in (level.cause, level.effect))
        return all(len(codes) == 1 for codes in sides) and min(kinds) > 1

    def _in_all_groups(self, level: Level) -> Level:
        """Without the effect's labels that merely pick groups: the cause's side says where a rule holds."""
        codes = self.select(ItemSelector(level.effect.kind))
        groups = self.grouped.groups_of(level.same)[0][codes]
        codes, groups = codes[groups != MISSING], groups[groups != MISSING]
        where = (
            pair
            for pair in level.effect.where
            if not picks_groups(self.catalog.values[pair[0], codes], groups)
        )
        return level._replace(effect=ItemSelector(level.effect.kind, tuple(where)))

    def _without_fixed(self, level: Level) -> Level:
        """Without the `same` labels whose value the effect's own labels fix: those would just pick causes."""
        values = self.catalog.values[:, self.select(level.effect)]
        varying = tuple(label for label in level.same if np.ptp(values[label]))
        return level._replace(same=varying) if level.effect.where else level

    def _hits(self, level: Level) -> int:
        return int(np.count_nonzero(side_of(level, False, self.span, self.grouped).hit))

    def _add(self, levels: Iterable[Level]) -> None:
        for level in map(self.tidied, levels):
            if level not in self.found:
                effects = side_of(level, False, self.span, self.grouped)
                places = self.rows.searchsorted(effects.laid.rows[effects.hit])
                chance = effects.chance[effects.hit]
                self.least_chance[places] = np.minimum(self.least_chance[places], chance)
                self.found[level] = float(effects.chance.sum())

    def _splits(self, level: Level, of_cause: bool) -> list[Level]:
        """The level, and its special cases on one side if it holds only in those."""
        side = side_of(level, of_cause, self.span, self.grouped)
        label, values = best_split(level, side, of_cause, self.span, self.grouped)
        parts = (_narrowed(level, label, value, of_cause) for value in values)
        return [level, *(each for part in parts for each in self.splits(part, of_cause))]


def _narrowed(level: Level, label: int, value: int, of_cause: bool) -> Level:
    """A value of a label that both sides share narrows both."""
    cause, effect = level.cause.narrowed(label, value), level.effect.narrowed(label, value)
    if label in level.same:
        return Level(cause, effect, tuple(other for other in level.same if other != label))
    return level._replace(cause=cause) if of_cause else level._replace(effect=effect)


def _size(level: Level) -> int:
    return len(level.cause.where) + len(level.effect.where) + len(level.same)
