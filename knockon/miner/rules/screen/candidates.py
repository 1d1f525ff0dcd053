"""From the pairs that the screen nominates to a short list of candidate causes for each effect."""

import math
from collections.abc import Sequence

import numpy as np

from knockon.engine.arrays import Integers, bounds_of, expand
from knockon.miner.rules.lists import Lists, order_by
from knockon.miner.rules.screen.pair_counts import PARTNERS, Nominations
from knockon.miner.rules.summarise.catalog import Catalog

MAX_CANDIDATES = 32  # of one effect
COMPANIONS = 2


def concatenated(many: Sequence[Nominations]) -> Nominations:
    return Nominations(*map(np.concatenate, zip(*many, strict=True)))


def best_of(parts: Sequence[Nominations]) -> Nominations:
    """The same pairs however the span was divided: each cause's best, and each effect's."""
    causes, effects, scores = _by_pair(concatenated(parts), np.maximum)
    best_first = np.argsort(-scores, kind="stable")
    kept = np.zeros(len(scores), np.bool_)
    for groups in (effects, causes):
        kept[_first_of_each(groups, best_first, PARTNERS)] = True
    return Nominations(causes[kept], effects[kept], scores[kept])


def shortlist(spans: list[Nominations], catalog: Catalog) -> Lists:
    """For each effect, the codes of its strongest causes over all the spans, the likeliest first."""
    causes, effects, totals = _by_pair(concatenated(spans), np.add)
    # Each further span is a further chance for a coincidence.
    strong = totals > 3 + math.log(len(spans))
    rows = np.flatnonzero(strong & ~catalog.is_short_lived[causes] & ~catalog.is_short_lived[effects])
    rows = _first_of_each(effects, rows[np.argsort(-totals[rows], kind="stable")], MAX_CANDIDATES)
    return _with_companions(effects[rows], causes[rows], len(catalog.keys))


def _with_companions(effects: Integers, causes: Integers, count: int) -> Lists:
    """Add what comes before each likeliest cause: the fainter half of a conjunction may be there."""
    bounds = bounds_of(np.bincount(effects, minlength=count))
    firsts = bounds[:-1][np.diff(bounds) > 0]
    row, nth = expand(np.minimum(np.diff(bounds)[causes[firsts]], COMPANIONS))
    effect = np.concatenate([effects, effects[firsts][row]])
    cause = np.concatenate([causes, causes[bounds[causes[firsts]][row] + nth]])
    new = np.sort(np.unique(effect * count + cause, return_index=True)[1])
    new = new[cause[new] != effect[new]]
    bounds, order = Lists.by_code(effect[new], count)
    return Lists(bounds, cause[new[order]])


def _by_pair(pairs: Nominations, combine: np.ufunc) -> Nominations:
    """A row for each pair, with its scores combined, in order of effect and then of cause."""
    order = order_by(pairs.causes)
    order = order[order_by(pairs.effects[order])]
    causes, effects, scores = pairs.causes[order], pairs.effects[order], pairs.scores[order]
    firsts = np.flatnonzero(np.diff(effects << 32 | causes, prepend=-1))
    return Nominations(causes[firsts], effects[firsts], combine.reduceat(scores, firsts))


def _first_of_each(groups: Integers, rows: Integers, count: int) -> Integers:
    """Group by group, the first so many of these rows."""
    by_group = Lists.by_code(groups[rows])
    group, nth = expand(np.minimum(by_group.counts, count))
    first: Integers = rows[by_group.values[by_group.bounds[group] + nth]]
    return first
