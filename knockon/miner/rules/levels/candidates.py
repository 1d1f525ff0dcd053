"""Each level weighed alone against chance, before the levels of one effect compete."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Floats, Integers
from knockon.miner.rules.background.episodes import clock_tick
from knockon.miner.rules.fit.conjunctions import conjunctions, joint_times
from knockon.miner.rules.fit.curves import Antecedent, Curve, Effect, draw_curve, weigh
from knockon.miner.rules.fit.lags import has_near
from knockon.miner.rules.levels.groups import GroupedEpisodes, GroupedPool, GroupTimeline, Level, Same
from knockon.miner.rules.results.findings import SeriesRule
from knockon.miner.rules.screen.candidates import MAX_CANDIDATES
from knockon.miner.rules.summarise.catalog import ItemSelector

CHAIN_SHARE = 0.9


class CandidateRule(NamedTuple):
    """A rule that beats chance."""

    causes: tuple[ItemSelector, ...]
    effect: ItemSelector
    same: Same
    curve: Curve
    timeline: GroupTimeline
    hits: Integers  # the rows of the effects that followed
    confidence: float
    evidence: float  # nats over chance alone, counting the effect's episodes
    fan_out: float  # hits for each episode of the effect
    series_rule: SeriesRule | None = None  # if the fit between series found it

    @property
    def kinds(self) -> list[int]:
        return sorted(cause.kind for cause in self.causes)


def weigh_levels(levels: Sequence[Level], crowding: Floats, grouped: GroupedPool) -> Iterator[CandidateRule]:
    """The levels that beat chance and come first, and conjunctions of those that share an effect and groups.

    `crowding` is the effect's, for each label.
    """
    by_effect = defaultdict(list)
    for level in levels:
        by_effect[level.effect, level.same].append(level)
    for (selector, same), own in by_effect.items():
        effect = effect_of(selector, same, grouped)._replace(crowding=max(crowding[list(same)], default=1))
        # With nothing but hosts and kinds, a lead is all that there is to tell of a shared cause.
        effect = effect._replace(between_kinds=not grouped.catalog.has_labels)
        antecedents = [antecedent_of(level, number, grouped) for number, level in enumerate(own)]
        timeline = grouped.timeline_of(same)
        curves = [curve for antecedent in antecedents if (curve := weigh(antecedent, effect, timeline))]
        joint = conjunctions(curves, antecedents, effect, timeline)
        for curve in [*curves, *(each for each in joint if not _is_chain(each, antecedents, effect))]:
            causes = tuple(own[code].cause for code in curve.antecedent.codes)
            yield _candidate(causes, selector, same, curve, grouped)


def beats_chance(level: Level, grouped: GroupedPool) -> bool:
    """Whether the level by itself comes near the price of a rule that names so much."""
    effect = effect_of(level.effect, level.same, grouped)
    curve = weigh(antecedent_of(level, 0, grouped), effect, grouped.timeline_of(level.same))
    return bool(
        curve and curve.gain > _priced_timeline([level.cause], level.effect, level.same, grouped).price / 2
    )


def _is_chain(joint: Curve, antecedents: Sequence[Antecedent], effect: Effect) -> bool:
    """Whether one part of a conjunction nearly always comes after the other, as its effect would."""
    parts = (antecedents[code].times for code in joint.antecedent.codes)
    followed = joint.times[has_near(joint.times, effect.unexplained, 0, joint.most)]
    return any(has_near(followed, times, 0, 0).mean() > CHAIN_SHARE for times in parts)


def weigh_series_rule(rule: SeriesRule, grouped: GroupedPool) -> CandidateRule | None:
    """A rule between series, as a rival of the levels."""
    *causes, effect = map(grouped.catalog.selector, rule.codes)
    antecedent = Antecedent(rule.codes[:-1], antecedent_times(causes, (), grouped), kind=causes[0].kind)
    curve = weigh(antecedent, effect_of(effect, (), grouped), grouped.timeline)
    if not curve:
        return None
    curve = replace(curve, price=curve.price + math.log(MAX_CANDIDATES))  # it was the best of that many
    return _candidate(tuple(causes), effect, (), curve, grouped)._replace(series_rule=rule)


def episodes_of_cause(cause: ItemSelector, same: Same, grouped: GroupedPool) -> GroupedEpisodes:
    return grouped.causes(cause, same).folded(grouped.pool.gaps[cause.kind])


def antecedent_times(causes: Sequence[ItemSelector], same: Same, grouped: GroupedPool) -> Integers:
    """When the antecedent was complete, on the timeline of the groups."""
    first, *others = (episodes_of_cause(cause, same, grouped).times for cause in causes)
    return joint_times(first, others[0], grouped.timeline.parameters.window) if others else first


def antecedent_of(level: Level, number: int, grouped: GroupedPool) -> Antecedent:
    """The level's cause on the timeline of its groups, with `number` for its code."""
    times = episodes_of_cause(level.cause, level.same, grouped).times
    times = grouped.on_neighbours(times) if level.on_neighbours else times
    return Antecedent((number,), times, level.on_neighbours, level.cause.kind)


def effect_of(selector: ItemSelector, same: Same, grouped: GroupedPool) -> Effect:
    """The item's episodes on the timeline of the groups, without repeats."""
    laid = grouped.effects(selector, same)
    times = laid.folded(grouped.pool.gaps[selector.kind]).times
    tick = max(clock_tick(laid.times), clock_tick(grouped.effects(selector, ()).times))
    return Effect(0, times, times, tick, kind=selector.kind)


def _priced_timeline(
    causes: Sequence[ItemSelector], effect: ItemSelector, same: Same, grouped: GroupedPool
) -> GroupTimeline:
    """Each label that a level names could have had any other value, which raises its price."""
    catalog = grouped.catalog
    choices = math.prod(
        min(math.prod(len(catalog.value_names[label]) for label, _ in where), catalog.series_of_kind[kind])
        for kind, where in (*causes, effect)
    )
    return replace(grouped.timeline_of(same), pairs=grouped.timeline.pairs * choices)


def _candidate(
    causes: tuple[ItemSelector, ...], effect: ItemSelector, same: Same, curve: Curve, grouped: GroupedPool
) -> CandidateRule:
    effects, timeline = grouped.effects(effect, same), _priced_timeline(causes, effect, same, grouped)
    evidence = curve.gain
    if len(effects.times) > len(curve.steps.effects):
        # So far only the first of the effects that come together has counted.
        every = Effect(0, effects.times, effects.times, curve.steps.tick)
        curve = draw_curve(curve.antecedent, every, timeline, curve.price, curve.lifetime) or curve
    hits = effects.where(has_near(effects.times, curve.times, curve.most, 0))
    confidence = float(has_near(curve.times, effects.times, 0, curve.most).mean())
    fan_out = len(hits.rows) / len(hits.folded(grouped.pool.gaps[effect.kind]).rows)
    return CandidateRule(
        causes, effect, same, curve, timeline, np.sort(hits.rows), confidence, evidence, fan_out
    )
