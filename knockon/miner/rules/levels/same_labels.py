"""Which labels the two sides of a level share."""

import numpy as np

from knockon.core.labels import ESTATE_LABELS
from knockon.engine.arrays import Integers, expand
from knockon.miner.rules.levels.groups import GroupedPool, Level, Same
from knockon.miner.rules.levels.splits import Side, side_of
from knockon.miner.rules.lists import count_distinct
from knockon.miner.rules.summarise.catalog import HOST, MISSING

NEARLY_ALL = 0.95  # of the hits
SAMPLED_HITS = 200


def with_same(level: Level, span: int, grouped: GroupedPool) -> Level:
    """The level with every label that its hits share."""
    effects = side_of(level, False, span, grouped)
    for label in _shared_labels(level, effects, span, grouped):
        closer = level._replace(same=tuple(sorted((*level.same, label))))
        side = side_of(closer, False, span, grouped)
        if side.evidence >= effects.evidence or side.hit.sum() >= NEARLY_ALL * effects.hit.sum():
            level, effects = closer, side
    return tidied(level, grouped)


def _shared_labels(level: Level, effects: Side, span: int, grouped: GroupedPool) -> list[int]:
    """The labels that are worth trying: in a sample, many hits share them with a cause just before."""
    causes, series = grouped.causes(level.cause, level.same), grouped.pool.series
    hits = np.flatnonzero(effects.hit)
    real_share = 1 - effects.chance.sum() / max(1, len(hits))
    hits = hits[:: len(hits) // SAMPLED_HITS + 1]
    past = causes.times.searchsorted(effects.laid.times[hits], "right")
    first = np.maximum(causes.times.searchsorted(effects.laid.times[hits] - span), past - SAMPLED_HITS)
    hit, nth = expand(past - first)
    before, after = (
        grouped.catalog.values[:, series[rows]]
        for rows in (causes.rows[first[hit] + nth], effects.laid.rows[hits[hit]])
    )
    shared = (before == after) & (after != MISSING)
    return [
        label
        for label in grouped.catalog.shareable
        if label not in level.same
        and 2 * count_distinct(hit[shared[label]]) > max(real_share, 0.2) * len(hits)
    ]


def tidied(level: Level, grouped: GroupedPool) -> Level:
    """Without the `same` labels that the others imply. The host and coarse labels go first."""
    if not level.same:
        return level
    codes = np.concatenate([grouped.catalog.select(side) for side in (level.cause, level.effect)])
    whole = grouped.groups_of(level.same)[0][codes]
    same, groups = level.same, count_distinct(whole)
    for label in sorted(level.same, key=lambda label: _worth(label, grouped)):
        rest = tuple(other for other in same if other != label)
        # Two bare kinds that were only seen on one host stay tied to it, for when there is a second.
        ties_host = (
            not (rest or level.cause.where or level.effect.where)
            and count_distinct(grouped.catalog.values[HOST, codes]) == 1
        )
        if not ties_host and _groups(rest, codes, whole, grouped) == groups:
            same = rest
    return level._replace(same=same)


def _groups(same: Same, codes: Integers, whole: Integers, grouped: GroupedPool) -> int:
    groups = grouped.groups_of(same)[0][codes]
    return count_distinct(groups) if np.array_equal(groups == MISSING, whole == MISSING) else 0


def _worth(label: int, grouped: GroupedPool) -> tuple[bool, bool, int]:
    name = grouped.catalog.label_names[label]
    if label == HOST and len(grouped.links):  # so that it is one rule with its reach to neighbours
        return True, True, len(grouped.catalog.keys) + 1
    return label != HOST, name in ESTATE_LABELS, len(grouped.catalog.value_names[label])
