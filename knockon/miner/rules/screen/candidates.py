"""From the pairs that the screen nominates to a short list of candidate causes for each effect."""

import math
from collections.abc import Sequence

import numpy as np

from knockon.engine.arrays import Floats, Integers, bounds_of, expand
from knockon.miner.rules.lists import Lists, find
from knockon.miner.rules.screen.pair_counts import PARTNERS, Nominations
from knockon.miner.rules.summarise.catalog import Catalog
from knockon.sources.ordering import differs

MAX_CANDIDATES = 32  # of one effect
COMPANIONS = 2


def concatenated(many: Sequence[Nominations]) -> Nominations:
    return Nominations(*map(np.concatenate, zip(*many, strict=True)))


def best_of(parts: Sequence[Nominations]) -> Nominations:
    """The same pairs however the span was divided: each cause's best, and each effect's."""
    causes, effects, scores = concatenated(parts)
    order = np.lexsort((-scores, causes, effects))
    order = order[_opens(effects[order]) | _opens(causes[order])]
    causes, effects, scores = causes[order], effects[order], scores[order]
    kept = (_rank(effects, scores) < PARTNERS) | (_rank(causes, scores) < PARTNERS)
    return Nominations(causes[kept], effects[kept], scores[kept])


def shortlist(spans: list[Nominations], catalog: Catalog) -> Lists:
    """For each effect, the codes of its strongest causes over all the spans, the likeliest first."""
    causes, effects, scores = concatenated(spans)
    (cause, known), (effect, also_known) = find(catalog.keys, causes), find(catalog.keys, effects)
    kept = known & also_known & ~catalog.is_short_lived[cause] & ~catalog.is_short_lived[effect]
    pairs, pair = np.unique((effect * len(catalog.keys) + cause)[kept], return_inverse=True)
    totals = np.bincount(pair, scores[kept]).astype(np.float64)
    # Each further span is a further chance for a coincidence.
    strong = totals > 3 + math.log(len(spans))
    effect, cause = np.divmod(pairs[strong], len(catalog.keys))
    rank = _rank(effect, totals[strong])
    order = np.lexsort((rank, effect))
    order = order[rank[order] < MAX_CANDIDATES]
    return _with_companions(effect[order], cause[order], len(catalog.keys))


def _with_companions(effects: Integers, causes: Integers, count: int) -> Lists:
    """Add what comes before each likeliest cause: the fainter half of a conjunction may be there."""
    bounds = bounds_of(np.bincount(effects, minlength=count))
    firsts = np.flatnonzero(_opens(effects))
    row, nth = expand(np.minimum(np.diff(bounds)[causes[firsts]], COMPANIONS))
    effect = np.concatenate([effects, effects[firsts][row]])
    cause = np.concatenate([causes, causes[bounds[causes[firsts]][row] + nth]])
    new = np.sort(np.unique(effect * count + cause, return_index=True)[1])
    new = new[cause[new] != effect[new]]
    bounds, order = Lists.by_code(effect[new], count)
    return Lists(bounds, cause[new[order]])


def _opens(values: np.ndarray) -> np.ndarray:
    return differs(values)[: len(values)]


def _rank(groups: np.ndarray, scores: Floats) -> Integers:
    """Each row's place in its group, from the highest score down; equals keep their order."""
    order = np.lexsort((-scores, groups))
    rank = np.empty(len(order), np.int64)
    rank[order] = expand(np.diff(np.flatnonzero(_opens(groups[order])), append=len(order)))[1]
    return rank
