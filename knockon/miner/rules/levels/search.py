"""The search over levels, shared among the workers: seed, refine, and let the levels compete."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from knockon.engine import Partitions
from knockon.miner.rules.levels.compete import compete
from knockon.miner.rules.levels.components import LevelInputs
from knockon.miner.rules.levels.describe import describe_level
from knockon.miner.rules.levels.groups import GroupedPool, Level, SearchContext
from knockon.miner.rules.levels.pool import Pool
from knockon.miner.rules.levels.refine import find_levels
from knockon.miner.rules.levels.seeds import (
    MAX_CAUSE_KINDS,
    SameScreen,
    Seed,
    item_seeds,
    labelled_items,
    screen_items,
    screen_neighbours,
    screen_same,
)
from knockon.miner.rules.parameters import EPISODE_GAP
from knockon.miner.rules.results.findings import Findings, SeriesRule
from knockon.miner.rules.screen.candidates import best_of
from knockon.miner.rules.screen.pair_counts import screening_windows
from knockon.miner.rules.summarise.catalog import ItemSelector

MAX_LEVELS = 512  # that compete for one kind of effect


def search_levels(
    pool: Partitions[Pool],
    slots: int,
    context: SearchContext,
    series_rules: Iterable[SeriesRule],
    progress: Callable[[int, int], None],
) -> Findings:
    """The rules at the levels above single series, and which of the rules between series they replace."""
    progress(0, 3)
    screens = dict(pair for part in pool.in_parts(_screen_labels, slots, context) for pair in part)
    seeds = [seed for label in context.catalog.shareable for seed in screens[label].seeds]
    if len(context.links):
        seeds += next(pool.stream(_screen_neighbours, context))
    if context.catalog.has_labels:
        for window in screening_windows(context.timeline.parameters.window):
            labelled = pool.map(labelled_items, context, window)
            nominations, items = zip(*labelled.in_parts(screen_items, slots), strict=True)
            seeds += item_seeds(best_of(nominations), items[0])
    progress(1, 3)
    levels = dict(pair for part in pool.in_parts(_refine, slots, _by_effect(seeds), context) for pair in part)
    progress(2, 3)
    by_kind = defaultdict(list)
    for rule in sorted(series_rules):
        by_kind[int(context.catalog.kinds[rule.codes[-1]])].append(rule)
    known = LevelInputs(levels, by_kind, np.array([screens[label].crowding for label in sorted(screens)]))
    findings = Findings()
    for part in pool.in_parts(_fit, slots, known, context):
        findings.add(part)
    progress(3, 3)
    return findings


def _screen_labels(pool: Pool, part: slice, context: SearchContext) -> list[tuple[int, SameScreen]]:
    grouped = GroupedPool(pool, context)
    labels = range(len(context.catalog.label_names))[part]
    return [(label, screen_same(label, grouped)) for label in labels]


def _screen_neighbours(pool: Pool, context: SearchContext) -> list[Seed]:
    return list(screen_neighbours(GroupedPool(pool, context)))


def _by_effect(seeds: list[Seed]) -> list[tuple[int, list[Level]]]:
    """For each kind of effect, the seeds with a `same` label and then the others, the likeliest first."""
    by_kind = defaultdict(list)
    for seed in sorted(seeds, key=lambda seed: (not seed.level.same, -seed.score, seed.level)):
        by_kind[seed.level.effect.kind].append(seed.level)
    return sorted(by_kind.items(), key=lambda pair: (-len(pair[1]), pair[0]))


def _refine(
    pool: Pool, part: slice, seeds: Sequence[tuple[int, list[Level]]], context: SearchContext
) -> list[tuple[int, list[Level]]]:
    grouped, found = GroupedPool(pool, context), []
    for kind, own in seeds[part]:
        levels, by_cause = [], defaultdict(list)
        for seed in own:
            if seed.on_neighbours or context.timeline.parameters.by == "event":
                levels.append(seed)
            else:
                by_cause[seed.cause.kind].append(seed)
        del levels[MAX_CAUSE_KINDS:]
        for of_pair in by_cause.values():
            # Half of what is left, so that one kind of cause leaves room for the next.
            if room := (MAX_LEVELS - len(levels)) // 2:
                levels += find_levels(of_pair, grouped, room)
        found.append((kind, levels))
    return found


def _fit(pool: Pool, part: slice, known: LevelInputs, context: SearchContext) -> Findings:
    grouped, findings, catalog = GroupedPool(pool, context), Findings(), context.catalog
    largest_first = sorted(known.levels, key=lambda kind: (-catalog.series_of_kind[kind], kind))
    for kind in largest_first[part]:
        direct, beaten = compete(kind, known, grouped)
        findings.replaced += beaten
        for each in direct:
            if finding := describe_level(each, grouped):
                findings.rules.append(finding)
                for selector in (*each.candidate.causes, each.candidate.effect):
                    if (gap := pool.gaps[selector.kind]) > EPISODE_GAP:
                        findings.add_flapping(catalog.item_of(ItemSelector(selector.kind)), gap)
    return findings
