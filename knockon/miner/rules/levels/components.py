"""The parts of a kind's mixture: each candidate's density at its episodes, and its backgrounds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Floats, Integers
from knockon.miner.rules.background.episodes import clock_tick
from knockon.miner.rules.fit.curves import Curve, Effect, steps_between
from knockon.miner.rules.fit.direct_causes import REPEAT_WINDOWS, price_of
from knockon.miner.rules.fit.lags import has_near
from knockon.miner.rules.fit.mixture import Component, background
from knockon.miner.rules.levels.candidates import CandidateRule, episodes_of_cause
from knockon.miner.rules.levels.groups import GroupedPool, Level
from knockon.miner.rules.lists import find, order_by
from knockon.miner.rules.parameters import Times
from knockon.miner.rules.results.findings import SeriesRule
from knockon.miner.rules.summarise.catalog import HOST, ItemSelector

MAX_SERIES_RIVALS = 64
MOSTLY = 0.7  # of a cause's episodes
IN_CASCADE_PRICE = 3.0  # nats more for a cause that is a rival's effect: it may be just another branch


class LevelInputs(NamedTuple):
    """What was found before the levels compete, by the kind of the effect."""

    levels: Mapping[int, Sequence[Level]]
    series_rules: Mapping[int, Sequence[SeriesRule]]
    crowding: Floats  # a row for each label, and a column for each kind


class MixturePart(NamedTuple):
    """A candidate's part in the mixture."""

    candidate: CandidateRule
    curve: Curve
    component: Component


def mixture_parts(
    candidates: Sequence[CandidateRule], rows: Integers, known: LevelInputs, grouped: GroupedPool
) -> list[MixturePart]:
    """The candidates' parts in the mixture for these rows of the pool."""
    return [
        MixturePart(candidate, *entry)
        for candidate in candidates
        for times, price in _antecedents(candidate, candidates, known, grouped)
        for entry in _component(candidate, times, price, rows, grouped)
    ]


def _antecedents(
    candidate: CandidateRule, rivals: Sequence[CandidateRule], known: LevelInputs, grouped: GroupedPool
) -> Iterator[tuple[Times, float]]:
    """The times of the candidate's cause, and apart from them those that a rival brought about; with prices.

    In a chain A → B → C, B may also come alone and do no harm. A then foretells C better than B does, though
    the B that follows A foretells it better still.
    """
    curve, price = candidate.curve, price_of(candidate.curve)
    if len(candidate.causes) > 1 or curve.antecedent.from_neighbours:
        yield curve.times, price
        return
    [cause], catalog = candidate.causes, grouped.catalog
    kinds = {kind for rival in rivals for kind in rival.kinds} - {cause.kind}
    levels = [level for level in known.levels.get(cause.kind, ()) if level.cause.kind in kinds]
    series_rules = (
        rule for rule in known.series_rules.get(cause.kind, ()) if catalog.kinds[rule.codes[0]] in kinds
    )
    levels += [
        Level(catalog.selector(rule.codes[0]), catalog.selector(rule.codes[-1]))
        for rule in islice(series_rules, MAX_SERIES_RIVALS)
    ]
    brought = np.sort(np.concatenate([curve.times[:0], *(_hits(level, grouped) for level in levels)]))
    episodes = episodes_of_cause(cause, candidate.same, grouped)
    times = episodes.times[find(brought, episodes.rows)[1] & find(curve.times, episodes.times)[1]]
    mostly = len(times) >= MOSTLY * len(curve.times)
    yield curve.times, price + IN_CASCADE_PRICE * mostly
    if len(times) >= grouped.timeline.parameters.min_count and not mostly:
        yield times, price + IN_CASCADE_PRICE


def _hits(level: Level, grouped: GroupedPool) -> Integers:
    causes, effects = grouped.causes(level.cause, level.same), grouped.effects(level.effect, level.same)
    return effects.rows[has_near(effects.times, causes.times, grouped.timeline.parameters.window, 0)]


def _component(
    candidate: CandidateRule, causes: Times, price: float, rows: Integers, grouped: GroupedPool
) -> Iterator[tuple[Curve, Component]]:
    """The candidate's density at each of `rows` that it reaches, if it reaches any."""
    curve, effects = candidate.curve, grouped.effects(candidate.effect, candidate.same)
    places, in_play = find(rows, effects.rows)
    times, reach = (
        effects.times[in_play],
        min(2 * curve.most + curve.steps.tick, grouped.timeline.parameters.window),
    )
    steps = steps_between(causes, Effect(0, times, times, curve.steps.tick), 0, reach)
    if len(steps.lags):
        component = steps.component(price)._replace(breadth=len(candidate.hits))
        per_target = len(causes) / grouped.targets(causes, candidate.effect, candidate.same)
        yield (
            replace(curve, steps=steps),
            component._replace(
                rows=places[in_play][component.rows], densities=component.densities * per_target
            ),
        )


def backgrounds_of(kind: int, rows: Integers, grouped: GroupedPool) -> list[Component]:
    """A kind's own episodes: on all its series alike or on those prone to it, and as repeats."""
    pool, catalog, timeline = grouped.pool, grouped.catalog, grouped.timeline
    activity, times, series = timeline.activity, pool.times[rows], pool.series[rows].astype(np.int64)
    codes, hosts = catalog.select(ItemSelector(kind)), catalog.values[HOST]
    born, died = (ends[hosts[codes]] for ends in grouped.lifetimes)
    existing = float(np.maximum(np.minimum(died - born, activity.duration), 1).sum())
    prone, load = (np.bincount(series)[series] - 1) / len(rows), activity.load(times)
    busy = np.bincount(hosts, catalog.episodes)
    busy = busy[hosts[series]] / busy[hosts[codes]].sum()
    densities = [np.full(len(rows), 1 / existing), busy * load, prone / activity.duration, prone * load]
    places = order_by(series)
    laid = timeline.place(times[places], series[places])
    effect = Effect(kind, laid, laid, clock_tick(laid))
    repeats = steps_between(laid, effect, 1, REPEAT_WINDOWS * timeline.parameters.window).component(0)
    return [*map(background, densities), repeats._replace(rows=places[repeats.rows])]
