"""From the pairs that the screen nominates to a short list of candidate causes for each effect."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Floats, Integers, bounds_of, expand
from knockon.miner.rules.screen.pair_counts import PARTNERS, Nominations
from knockon.miner.rules.summarise.catalog import Catalog
from knockon.miner.rules.time_lists import find

MAX_CANDIDATES = 32  # of one effect
COMPANIONS = 2


class Candidates(NamedTuple):
    """The codes of effect i's candidates are `causes[bounds[i] : bounds[i + 1]]`, the likeliest first."""

    bounds: Integers
    causes: Integers

    def of(self, effect: int) -> Integers:
        return self.causes[self.bounds[effect] : self.bounds[effect + 1]]

    def of_all(self, effects: Integers) -> Integers:
        effect, nth = expand(np.diff(self.bounds)[effects])
        causes: Integers = self.causes[self.bounds[effects][effect] + nth]
        return causes

    def with_companions(self) -> "Candidates":
        """Add what comes before each likeliest cause: the fainter half of a conjunction may be there."""
        counts = np.diff(self.bounds)
        effects = np.flatnonzero(counts)
        likeliest = self.causes[self.bounds[effects]]
        row, nth = expand(np.minimum(counts[likeliest], COMPANIONS))
        effect = np.concatenate([np.repeat(effects, counts[effects]), effects[row]])
        cause = np.concatenate([self.causes, self.causes[self.bounds[likeliest][row] + nth]])
        new = np.sort(np.unique(effect * len(counts) + cause, return_index=True)[1])
        new = new[cause[new] != effect[new]]
        order = new[np.argsort(effect[new], kind="stable")]
        return Candidates(bounds_of(np.bincount(effect[order], minlength=len(counts))), cause[order])


def together(many: Sequence[Nominations]) -> Nominations:
    return Nominations(*map(np.concatenate, zip(*many, strict=True)))


def best_of(parts: Sequence[Nominations]) -> Nominations:
    """The same pairs however the span was divided: each cause's best, and each effect's."""
    causes, effects, scores = together(parts)
    order = np.lexsort((-scores, causes, effects))
    order = order[_opens(effects[order]) | _opens(causes[order])]
    causes, effects, scores = causes[order], effects[order], scores[order]
    kept = (_rank(effects, scores) < PARTNERS) | (_rank(causes, scores) < PARTNERS)
    return Nominations(causes[kept], effects[kept], scores[kept])


def shortlist(spans: list[Nominations], catalog: Catalog) -> Candidates:
    """Each effect's strongest causes over all the spans."""
    causes, effects, scores = together(spans)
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
    return Candidates(bounds_of(np.bincount(effect[order], minlength=len(catalog.keys))), cause[order])


def _opens(values: np.ndarray) -> np.ndarray:
    return np.append(True, values[1:] != values[:-1])[: len(values)]


def _rank(groups: np.ndarray, scores: Floats) -> Integers:
    """Each row's place in its group, from the highest score down; equals keep their order."""
    order = np.lexsort((-scores, groups))
    rank = np.empty(len(order), np.int64)
    rank[order] = expand(np.diff(np.flatnonzero(_opens(groups[order])), append=len(order)))[1]
    return rank
