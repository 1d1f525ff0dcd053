"""From the seeds of a pair of kinds to the levels at which the one is followed by the other.

A level gains a `same` label if its hits share it. It is split by a label's values only if it plainly does
not hold for the other values, so a rule that is merely stronger in some places stays whole.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from knockon.core.labels import ESTATE_LABELS
from knockon.engine.arrays import Flags, Floats, Integers
from knockon.miner.rules.fit.lags import binomial_contrast, excess, excesses, has_near
from knockon.miner.rules.levels.groups import Grouper, Laid, Level, Same
from knockon.miner.rules.screen.pair_counts import ring_spans
from knockon.miner.rules.summarise.catalog import HOST, MISSING, Selector
from knockon.miner.rules.time_lists import sorted_together

SPLIT_RATIO = 6.0  # how many times as often a rule must hold inside a split as outside
FEW_CASES = 3
MOST_TARGETS = 0.7  # of the exposure, past which more than a few values are not worth a rule each
MOST_GROUPS = 0.2  # the same where the values pick among the groups of `same`: a rule is general sooner
CLOSER = 1.25  # times less likely by chance, from which a seed explains a hit better
NEW_HITS = 0.3  # of a seed's hits, that it must explain better than the levels found so far
MIN_OCCASIONS = 3  # separate times: one outage is no rule, however many pods it took
MIN_HOSTS = 3  # for a rule between kinds that have no labels


class _Side(NamedTuple):
    """One side's episodes, whether each has a partner on the other side, and the chance of that."""

    laid: Laid
    hit: Flags
    chance: Floats

    @property
    def evidence(self) -> float:
        return excess(int(np.count_nonzero(self.hit)), float(self.chance.sum()))


def find_levels(seeds: Sequence[Level], grouper: Grouper) -> list[Level]:
    """The levels that the seeds lead to. They are of one pair of kinds, the likeliest first."""
    spans = ring_spans(grouper.timeline.parameters.window)
    span = max(spans, key=lambda span: _side(seeds[0], False, span, grouper).evidence)
    refiner = _Refiner(grouper, span, seeds[0].effect.kind)
    for seed in seeds:
        refiner.start_from(seed)
    return [level for level in refiner.needed() if not refiner.is_between_series(level)]


def _side(level: Level, of_cause: bool, span: int, grouper: Grouper) -> _Side:
    causes, effects = grouper.causes(level.cause, level.same), grouper.effects(level.effect, level.same)
    own, others, before, after = (causes, effects, 0, span) if of_cause else (effects, causes, span, 0)
    rates = grouper.in_same_group(own, others) * (span / grouper.timeline.activity.duration)
    return _Side(own, has_near(own.times, others.times, before, after), -np.expm1(-rates))


class _Refiner:
    def __init__(self, grouper: Grouper, span: int, kind: int) -> None:
        self.grouper, self.catalog, self.span = grouper, grouper.catalog, span
        self.min_count = grouper.timeline.parameters.min_count
        self.rows = grouper.causes(Selector(kind), ()).rows
        self.least_chance = np.ones(len(self.rows))  # with which a level so far explains each effect
        self.found: dict[Level, float] = {}  # each with the share of its hits that chance explains
        self.tried: set[Selector] = set()
        self.with_same, self.splits = cache(self._with_same), cache(self._splits)

    def start_from(self, seed: Level) -> None:
        """Narrow the effect for this cause, and then the cause for that effect."""
        if not seed.same and (seed.cause in self.tried or self.is_between_series(seed)):
            return
        effects = _side(seed, False, self.span, self.grouper)
        places = self.rows.searchsorted(effects.laid.rows[effects.hit])
        is_new = self.least_chance[places] > CLOSER * effects.chance[effects.hit]
        if np.count_nonzero(is_new) < max(self.min_count, NEW_HITS * len(places)):
            return
        if seed.cause.kind == seed.effect.kind:  # a wider item would overlap the other
            self._add([self.with_same(seed)])
            return
        if not seed.same:
            self.tried.add(seed.cause)
        start = seed._replace(effect=Selector(seed.effect.kind))
        if seed.same and self._hits(self.with_same(start)) < self._hits(start):
            self._add([start])
        for narrowed in self.splits(self.with_same(start), False):
            widened = self.with_same(narrowed._replace(cause=Selector(seed.cause.kind)))
            for level in self.splits(widened, True):
                self._add(self.splits(level, False) if level != widened else [level])

    def needed(self) -> Iterator[Level]:
        """From the narrowest up, the levels that hold outside those before them."""
        covered, timeline = np.zeros(len(self.rows), np.bool_), self.grouper.timeline
        for level in sorted(self.found, key=lambda level: (self.found[level], _size(level), level)):
            effects = _side(level, False, self.span, self.grouper)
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
                covered[places[_side(level, False, reach, self.grouper).hit]] = True
                yield level

    def is_between_series(self, level: Level) -> bool:
        """Whether the level is one that the fit between series has judged already."""
        sides = [self.catalog.select(selector) for selector in (level.cause, level.effect)]
        if all((self.catalog.values[1:, codes] == MISSING).all() for codes in sides):
            effects = _side(level, False, self.span, self.grouper)
            return not level.same or len(np.unique(effects.laid.groups[effects.hit])) < MIN_HOSTS
        kinds = (self.catalog.select(Selector(side.kind)) for side in (level.cause, level.effect))
        return all(len(codes) == 1 for codes in sides) and all(len(codes) > 1 for codes in kinds)

    def _hits(self, level: Level) -> int:
        return int(np.count_nonzero(_side(level, False, self.span, self.grouper).hit))

    def _add(self, levels: Iterable[Level]) -> None:
        for level in map(self._tidied, levels):
            if level not in self.found:
                effects = _side(level, False, self.span, self.grouper)
                places = self.rows.searchsorted(effects.laid.rows[effects.hit])
                chance = effects.chance[effects.hit]
                self.least_chance[places] = np.minimum(self.least_chance[places], chance)
                self.found[level] = float(effects.chance.sum()) / max(len(chance), 1e-9)

    def _with_same(self, level: Level) -> Level:
        """The level with every label that its hits share."""
        effects = _side(level, False, self.span, self.grouper)
        for label in self._shared_labels(level, effects):
            closer = level._replace(same=tuple(sorted((*level.same, label))))
            if (side := _side(closer, False, self.span, self.grouper)).evidence >= effects.evidence - 1:
                level, effects = closer, side
        return self._tidied(level)

    def _shared_labels(self, level: Level, effects: _Side) -> list[int]:
        """The labels that may be shared: most hits have a value that some cause has too."""
        causes, hits = (
            self.catalog.select(level.cause),
            self.grouper.pool.series[effects.laid.rows[effects.hit]],
        )
        labels = []
        for label, values in enumerate(self.catalog.values):
            known = np.zeros(len(self.catalog.value_names[label]) + 1, np.bool_)
            known[values[causes]], known[MISSING] = True, False
            if label not in level.same and 2 * np.count_nonzero(known[values[hits]]) > len(hits):
                labels.append(label)
        return [label for label in labels if label in self.catalog.shareable]

    def _tidied(self, level: Level) -> Level:
        """Without the `same` labels that the others imply. The host and coarse labels go first."""
        if not level.same:
            return level
        codes = np.concatenate([self.catalog.select(side) for side in (level.cause, level.effect)])
        whole = self.grouper.groups_of(level.same)[0][codes]
        same, groups = level.same, len(np.unique(whole))
        for label in sorted(level.same, key=self._worth):
            rest = tuple(other for other in same if other != label)
            # Two bare kinds that were only seen on one host stay tied to it, for when there is a second.
            ties_host = not rest and HOST in level.same and not (level.cause.where or level.effect.where)
            if not ties_host and self._groups(rest, codes, whole) == groups:
                same = rest
        return level._replace(same=same)

    def _groups(self, same: Same, codes: Integers, whole: Integers) -> int:
        groups = self.grouper.groups_of(same)[0][codes]
        return len(np.unique(groups)) if np.array_equal(groups == MISSING, whole == MISSING) else 0

    def _worth(self, label: int) -> tuple[bool, bool, int]:
        name = self.catalog.label_names[label]
        return label != HOST, name in ESTATE_LABELS, len(self.catalog.value_names[label])

    def _splits(self, level: Level, of_cause: bool) -> list[Level]:
        """The level, and its special cases on one side if it holds only in those."""
        side, selector = _side(level, of_cause, self.span, self.grouper), level[not of_cause]
        assert isinstance(selector, Selector)
        series = self.grouper.pool.series[side.laid.rows]
        best, chosen = 0.0, (0, np.zeros(0, np.int64))
        for label in range(len(self.catalog.label_names)) if side.hit.any() else ():
            if label not in dict(selector.where) and (of_cause or label not in level.same):
                evidence, values = self._holding_values(
                    side, self.catalog.values[label][series] + 1, of_cause
                )
                if evidence > best:
                    best, chosen = evidence, (label, values - 1)
        label, values = chosen
        parts = (_narrowed(level, label, value, of_cause) for value in values.tolist())
        return [level, *(each for part in parts for each in self.splits(part, of_cause))]

    def _holding_values(self, side: _Side, values: Integers, of_cause: bool) -> tuple[float, Integers]:
        """The evidence for a rule on each value at which the level holds, and those; 0 if it is no split.

        Value 0 stands for a missing label.
        """
        nothing = 0.0, values[:0]
        episodes = np.bincount(values)
        hits = np.bincount(values[side.hit], minlength=len(episodes))
        if np.count_nonzero(episodes) < 2 or hits[1:].max() < self.min_count:
            return nothing
        chance = np.bincount(values, side.chance)
        value, rows = sorted_together(values[side.hit].astype(np.int64), side.laid.rows[side.hit])
        apart = (np.diff(value, prepend=-1) > 0) | (
            np.diff(self.grouper.pool.times[rows], prepend=0) > self.span
        )
        occasions = np.bincount(value[apart], minlength=len(episodes))
        price = math.log(np.count_nonzero(episodes)) + 2
        holds = (occasions >= self.min_count) & (excesses(hits, chance) * occasions > (price + 4) * hits)
        holds[0] = False
        # A cause's rule is tried by each of its episodes, and an effect's by each value that it could reach.
        exposure = episodes if of_cause else chance > 0
        cases, share = np.count_nonzero(holds), exposure[holds].sum() / exposure.sum()
        if not cases or share == 1:
            return nothing
        inside = float((hits - chance)[holds].sum())
        outside = max(0.0, (hits - chance)[~holds].sum()) + math.sqrt(chance[~holds].sum())
        # An effect's hits are spread over its values, so each counts as a try at all of them.
        tries = exposure.sum() if of_cause else (inside + outside) * 1e6
        contrast = binomial_contrast(
            inside, share * tries, min(outside, (1 - share) * tries), (1 - share) * tries
        )
        if inside / share < SPLIT_RATIO * outside / (1 - share) or contrast < price * cases:
            return nothing
        in_groups = side.laid.groups[-1] > side.laid.groups[0]
        picks_groups = (
            in_groups and not (np.diff(values).astype(np.bool_) & (np.diff(side.laid.groups) == 0)).any()
        )
        if (picks_groups and not of_cause) or (
            cases > (1 if picks_groups else FEW_CASES)
            and share > (MOST_GROUPS if picks_groups else MOST_TARGETS)
        ):
            return nothing
        return excess(int(hits[holds].sum()), float(chance[holds].sum())) - price * cases, np.flatnonzero(
            holds
        )


def _narrowed(level: Level, label: int, value: int, of_cause: bool) -> Level:
    """A value of a label that both sides share narrows both."""
    cause, effect = level.cause.narrowed(label, value), level.effect.narrowed(label, value)
    if label in level.same:
        return Level(cause, effect, tuple(other for other in level.same if other != label))
    return level._replace(cause=cause) if of_cause else level._replace(effect=effect)


def _size(level: Level) -> int:
    return len(level.cause.where) + len(level.effect.where) + len(level.same)
