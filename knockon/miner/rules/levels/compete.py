"""One mixture for each kind of effect, in which the rules of every level compete for its episodes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress, islice
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Floats, Integers
from knockon.miner.rules.background.episodes import clock_tick
from knockon.miner.rules.fit.curves import Curve, Effect, steps_between
from knockon.miner.rules.fit.direct_causes import REPEAT_WINDOWS, Cause, price_of
from knockon.miner.rules.fit.lags import has_near
from knockon.miner.rules.fit.mixture import Component, background, combined, select
from knockon.miner.rules.levels.candidates import (
    Candidate,
    episodes_of_cause,
    weigh_levels,
    weigh_series_rule,
)
from knockon.miner.rules.levels.groups import Grouper, Level
from knockon.miner.rules.parameters import Times
from knockon.miner.rules.results.findings import SeriesRule
from knockon.miner.rules.summarise.catalog import HOST, Selector
from knockon.miner.rules.time_lists import find, sorted_together

RESTATED = 0.8  # of a rule's hits that are a wider rule's too
EXCEPTION_RATIO = 5.0  # times the wider rule's confidence, from which a special case says something new
CONTESTED = 0.3  # of the hits of a rule between series, from which the levels are its rivals
MAX_SERIES_RIVALS = 64
LEAST_OWN = 0.05  # of a rule's hits, that the mixture must put down to it
MOSTLY = 0.7  # of a cause's episodes
IN_CASCADE_PRICE = 3.0  # nats more for a cause that is a rival's effect: it may be just another branch


class Direct(NamedTuple):
    """A level that no other explains, and its parts of the mixture."""

    candidate: Candidate
    causes: list[Cause]


class Known(NamedTuple):
    """What was found before the levels compete, by the kind of the effect."""

    levels: Mapping[int, Sequence[Level]]
    series_rules: Mapping[int, Sequence[SeriesRule]]
    crowding: Floats  # a row for each label, and a column for each kind


def compete(kind: int, known: Known, grouper: Grouper) -> tuple[list[Direct], list[SeriesRule]]:
    """The direct rules among a kind's levels, and the rules between series that they restate or explain."""
    candidates = list(weigh_levels(known.levels[kind], known.crowding[:, kind], grouper))
    if not candidates:
        return [], []
    rows = grouper.effects(Selector(kind), ()).rows
    beaten, rivals, explained = _sort_series_rules(known.series_rules.get(kind, ()), candidates, grouper)
    rows = rows[~find(explained, rows)[1]]
    entries = [
        (candidate, *entry)
        for candidate in [*candidates, *rivals]
        for times, price in _antecedents(candidate, [*candidates, *rivals], known, grouper)
        for entry in _component(candidate, times, price, rows, grouper)
    ]
    if not entries:
        return [], []
    backgrounds = _backgrounds(kind, rows, grouper)
    shares = select([*(component for *_, component in entries), *backgrounds], len(rows))
    # Without the losers, each winner's surplus is all of its evidence.
    entries = list(compress(entries, shares))
    # A cause that reaches several items is first judged on them all, which tells it better from its rivals.
    by_cause = defaultdict(list)
    for entry in entries:
        candidate, curve, _ = entry
        by_cause[candidate.series_rule or (candidate.causes, candidate.same, len(curve.steps.causes))].append(
            entry
        )
    whole = [combined([component for *_, component in own]) for own in by_cause.values()]
    entries = list(chain(*compress(by_cause.values(), select([*whole, *backgrounds], len(rows)))))
    shares = select([*(component for *_, component in entries), *backgrounds], len(rows))
    direct: dict[object, Direct] = {}
    labelled = grouper.catalog.has_labels
    for (candidate, curve, component), share in zip(entries, shares, strict=False):
        if share and share.weights.sum() >= LEAST_OWN * len(candidate.hits):
            # Effects that come together are not separate evidence.
            earned = (share.surplus + component.price) / candidate.fan_out
            if labelled:  # the background knows less of how things come and go than the chance did
                earned = min(earned, candidate.evidence)
            cause = Cause(curve, share._replace(surplus=earned - candidate.timeline.price))
            direct.setdefault(candidate[:3], Direct(candidate, [])).causes.append(cause)
    kept = _most_general(
        [each for each in direct.values() if each.candidate.causes != (each.candidate.effect,)]
    )
    standing = {each.candidate.series_rule for each in kept}
    beaten += [
        rival.series_rule for rival in rivals if rival.series_rule and rival.series_rule not in standing
    ]
    return [each for each in kept if not each.candidate.series_rule], beaten


def _sort_series_rules(
    rules: Sequence[SeriesRule], candidates: Sequence[Candidate], grouper: Grouper
) -> tuple[list[SeriesRule], list[Candidate], Integers]:
    """Those that a level restates, those that are a level's rivals, and the rows that the rest explain."""
    rivals: list[Candidate] = []
    pool, restated, explained = grouper.pool, [], [np.zeros(0, np.int64)]
    contested = np.unique(np.concatenate([candidate.hits for candidate in candidates]))
    for rule in rules:
        *causes, hits = (pool.rows_of(np.array([code])) for code in rule.codes)
        for rows in causes:
            hits = hits[has_near(pool.times[hits], pool.times[rows], rule.reach, 0)]
        kinds = sorted(grouper.catalog.kinds[list(rule.codes[:-1])].tolist())
        share = _share_among(hits, contested)
        if any(_restates(kinds, hits, rule.confidence, each) for each in candidates):
            restated.append(rule)
        elif (
            len(rivals) < MAX_SERIES_RIVALS
            and share >= CONTESTED
            and (rival := weigh_series_rule(rule, grouper))
        ):
            rivals.append(rival)
        elif share >= RESTATED:
            restated.append(rule)
        else:
            explained.append(hits)
    return restated, rivals, np.unique(np.concatenate(explained))


def _share_among(rows: Integers, others: Integers) -> float:
    return np.count_nonzero(find(others, rows)[1]) / max(1, len(rows))


def _restates(kinds: list[int], hits: Integers, confidence: float, wider: Candidate) -> bool:
    return (
        kinds == wider.kinds
        and confidence < EXCEPTION_RATIO * wider.confidence
        and _share_among(hits, wider.hits) >= RESTATED
    )


def _most_general(rules: list[Direct]) -> list[Direct]:
    """Without the special cases of other rules."""
    kept: list[Direct] = []
    for rule in sorted(rules, key=lambda rule: (-len(rule.candidate.hits), rule.candidate.timeline.pairs)):
        own = rule.candidate
        if not any(_restates(own.kinds, own.hits, own.confidence, wider) for wider, _ in kept):
            kept.append(rule)
    return kept


def _antecedents(
    candidate: Candidate, rivals: Sequence[Candidate], known: Known, grouper: Grouper
) -> Iterator[tuple[Times, float]]:
    """The times of the candidate's cause, and apart from them those that a rival brought about; with prices.

    In a chain A → B → C, B may also come alone and do no harm. A then foretells C better than B does, though
    the B that follows A foretells it better still.
    """
    curve, price = candidate.curve, price_of(candidate.curve)
    if len(candidate.causes) > 1 or curve.antecedent.from_neighbours:
        yield curve.times, price
        return
    [cause], catalog = candidate.causes, grouper.catalog
    kinds = {kind for rival in rivals for kind in rival.kinds} - {cause.kind}
    levels = [level for level in known.levels.get(cause.kind, ()) if level.cause.kind in kinds]
    series_rules = (
        rule for rule in known.series_rules.get(cause.kind, ()) if catalog.kinds[rule.codes[0]] in kinds
    )
    levels += [
        Level(catalog.selector(rule.codes[0]), catalog.selector(rule.codes[-1]))
        for rule in islice(series_rules, MAX_SERIES_RIVALS)
    ]
    brought = np.unique(np.concatenate([curve.times[:0], *(_hits(level, grouper) for level in levels)]))
    episodes = episodes_of_cause(cause, candidate.same, grouper)
    times = episodes.times[find(brought, episodes.rows)[1] & find(curve.times, episodes.times)[1]]
    mostly = len(times) >= MOSTLY * len(curve.times)
    yield curve.times, price + IN_CASCADE_PRICE * mostly
    if len(times) >= grouper.timeline.parameters.min_count and not mostly:
        yield times, price + IN_CASCADE_PRICE


def _hits(level: Level, grouper: Grouper) -> Integers:
    causes, effects = grouper.causes(level.cause, level.same), grouper.effects(level.effect, level.same)
    return effects.rows[has_near(effects.times, causes.times, grouper.timeline.parameters.window, 0)]


def _component(
    candidate: Candidate, causes: Times, price: float, rows: Integers, grouper: Grouper
) -> Iterator[tuple[Curve, Component]]:
    """The candidate's density at each of `rows` that it reaches, if it reaches any."""
    curve, effects = candidate.curve, grouper.effects(candidate.effect, candidate.same)
    places, in_play = find(rows, effects.rows)
    times, reach = (
        effects.times[in_play],
        min(2 * curve.most + curve.steps.tick, grouper.timeline.parameters.window),
    )
    steps = steps_between(causes, Effect(0, times, times, curve.steps.tick), 0, reach)
    if len(steps.lags):
        component = steps.component(price)._replace(breadth=len(candidate.hits))
        per_target = len(causes) / grouper.targets(causes, candidate.effect, candidate.same)
        yield (
            replace(curve, steps=steps),
            component._replace(
                rows=places[in_play][component.rows], densities=component.densities * per_target
            ),
        )


def _backgrounds(kind: int, rows: Integers, grouper: Grouper) -> list[Component]:
    """A kind's own episodes: on all its series alike or on those prone to it, and as repeats."""
    pool, catalog, timeline = grouper.pool, grouper.catalog, grouper.timeline
    activity, times, series = timeline.activity, pool.times[rows], pool.series[rows].astype(np.int64)
    codes, hosts = catalog.select(Selector(kind)), catalog.values[HOST]
    born, died = (ends[hosts[codes]] for ends in grouper.lifetimes)
    existing = float(np.maximum(np.minimum(died - born, activity.duration), 1).sum())
    prone, load = (np.bincount(series)[series] - 1) / len(rows), activity.load(times)
    busy = np.bincount(hosts, catalog.episodes)
    busy = busy[hosts[series]] / busy[hosts[codes]].sum()
    densities = [np.full(len(rows), 1 / existing), busy * load, prone / activity.duration, prone * load]
    series, places = sorted_together(series, np.arange(len(rows)))
    laid = timeline.place(times[places], series)
    effect = Effect(kind, laid, laid, clock_tick(laid))
    repeats = steps_between(laid, effect, 1, REPEAT_WINDOWS * timeline.parameters.window).component(0)
    return [*map(background, densities), repeats._replace(rows=places[repeats.rows])]
