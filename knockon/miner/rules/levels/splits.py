"""Whether a level holds only for some values of a label.

It is split only if it plainly does not hold for the other values, so a rule that is merely stronger in some
places stays whole.
"""

import math
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Array, Flags, Floats, Integers
from knockon.miner.rules.evidence import binomial_contrast, excess, excesses
from knockon.miner.rules.fit.lags import has_near
from knockon.miner.rules.levels.groups import GroupedEpisodes, GroupedPool, Level
from knockon.miner.rules.lists import numbered, order_by
from knockon.miner.rules.parameters import Times
from knockon.miner.rules.summarise.catalog import MISSING

SPLIT_RATIO = 6.0  # how many times as often a rule must hold inside a split as outside
FEW_CASES = 3
MOST_TARGETS = 0.7  # of the exposure, past which more than a few values are not worth a rule each
MOST_GROUPS = 0.2  # the same where the values pick among the groups of `same`: a rule is general sooner
MOST_OUTSIDE = 0.1  # of the hits inside more than a few cases, that may be outside them
CASE_PRICE = 2.0  # nats for each special case, past the logarithm of the number of values
CASE_EVIDENCE = 4.0  # nats past that price, that a case must bring by itself


class Side(NamedTuple):
    """The episodes of a level's cause or effect, whether each has a partner, and the chance of that."""

    laid: GroupedEpisodes
    hit: Flags
    chance: Floats

    @property
    def evidence(self) -> float:
        return excess(int(np.count_nonzero(self.hit)), float(self.chance.sum()))


def side_of(level: Level, of_cause: bool, span: int, grouped: GroupedPool) -> Side:
    """A cause's partner is an effect within `span` after it, and an effect's is a cause before it."""
    causes, effects = grouped.causes(level.cause, level.same), grouped.effects(level.effect, level.same)
    own, others, before, after = (causes, effects, 0, span) if of_cause else (effects, causes, span, 0)
    durations = grouped.timeline_of(level.same).durations
    chances = -np.expm1(-span * np.bincount(others.groups, minlength=len(durations)) / durations)
    return Side(own, has_near(own.times, others.times, before, after), chances[own.groups])


def best_split(
    level: Level, side: Side, of_cause: bool, span: int, grouped: GroupedPool
) -> tuple[int, list[int]]:
    """The label that best tells where the level holds, and its values there; no values if none does."""
    pool, catalog, least = grouped.pool, grouped.catalog, grouped.timeline.parameters.min_count
    series, hit_rows = pool.series[side.laid.rows], np.sort(side.laid.rows[side.hit])
    codes, place = numbered(series)
    totals = np.bincount(place), np.bincount(place, side.hit), np.bincount(place, side.chance)
    hit_places = place[side.hit][np.argsort(side.laid.rows[side.hit])]
    groups = grouped.groups_of(level.same)[0][codes]
    settled = {
        *dict(level.cause.where if of_cause else level.effect.where),
        *(() if of_cause else level.same),
    }
    best: tuple[float, int, list[int]] = 0.0, 0, []
    for label in sorted(set(range(len(catalog.values))) - settled) if len(hit_rows) >= least else ():
        distinct, values = numbered(np.append(catalog.values[label, codes], MISSING))
        values = values[:-1]  # 0 is a missing label
        tally = _Tally(*(np.bincount(values, column) for column in totals))
        if not tally.holding(tally.hits, least).any():
            continue
        occasions = _occasions(values[hit_places], hit_rows, pool.times, span)
        holds = tally.holding(np.bincount(occasions, minlength=len(tally.hits)), least)
        if holds.any() and tally.splits_at(holds, of_cause, picks_groups(values, groups)):
            evidence = excess(int(tally.hits[holds].sum()), tally.chance[holds].sum())
            evidence -= (CASE_PRICE + CASE_EVIDENCE) * holds.sum()
            # Of labels that pick the same series, prefer the finer, and then the commoner.
            evidence += 1e-3 * (tally.price + 1e-3 * catalog.coverage[label])
            if evidence > best[0]:
                best = evidence, label, distinct[holds].tolist()
    return best[1:]


class _Tally(NamedTuple):
    """A side's totals for each value of a label."""

    episodes: Array
    hits: Array
    chance: Array

    @property
    def price(self) -> float:
        return math.log(np.count_nonzero(self.episodes)) + CASE_PRICE

    def holding(self, occasions: Array, least: int) -> Flags:
        """The values at which the level holds by itself. The hits of one occasion count as one."""
        holds: Flags = (occasions >= least) & (np.count_nonzero(self.episodes) > 1)
        holds[0] = False
        hits = self.hits[holds]
        holds[holds] = (
            excesses(hits, self.chance[holds]) * occasions[holds] / hits > self.price + CASE_EVIDENCE
        )
        return holds

    def splits_at(self, holds: Flags, of_cause: bool, by_group: bool) -> bool:
        """Whether the level plainly fails at the other values, and the cases are worth a rule each."""
        # A cause is tried by each of its episodes, and an effect by each value that the rule could reach.
        exposure = self.episodes if of_cause else self.chance > 0
        cases, share = np.count_nonzero(holds), exposure[holds].sum() / exposure.sum()
        few, most = (1, MOST_GROUPS) if by_group else (FEW_CASES, MOST_TARGETS)
        if share == 1 or (cases > few and share > most) or (by_group and not of_cause):
            return False
        surplus = self.hits - self.chance
        doubt = self.chance[~holds].sum() / math.sqrt(self.chance[~holds].sum() + 1)  # of the surplus outside
        inside = float(surplus[holds].sum())
        outside = max(0.0, surplus[~holds].sum()) + doubt
        if cases > few and outside - 3 * doubt > MOST_OUTSIDE * inside:
            return False
        tries = exposure.sum() if of_cause else 1e6 * (inside + outside)  # so many that the hits are Poisson
        contrast = binomial_contrast(
            inside, share * tries, min(outside, (1 - share) * tries), (1 - share) * tries
        )
        return bool(inside / share > SPLIT_RATIO * outside / (1 - share) and contrast > self.price * cases)


def _occasions(values: Array, rows: Integers, times: Times, span: int) -> Integers:
    """The value of each hit that comes more than `span` after the last hit of that value."""
    order = order_by(values)
    values, rows = values[order], rows[order]
    apart: Integers = values[(np.diff(values, prepend=-1) > 0) | (np.diff(times[rows], prepend=0) > span)]
    return apart


def picks_groups(values: Array, groups: Integers) -> bool:
    """Whether there are several groups, and each has one value."""
    if not len(groups):
        return False
    of_group = np.zeros(groups.max() + 1, values.dtype)
    of_group[groups] = values
    return bool(groups.min() < groups.max() and np.array_equal(of_group[groups], values))
