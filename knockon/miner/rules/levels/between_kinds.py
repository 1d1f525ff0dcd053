"""Rules between kinds of event, on the same host and on its neighbours."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from knockon.core.events import Item
from knockon.core.rules import Reach
from knockon.engine import Partitions
from knockon.engine.arrays import Integers
from knockon.miner.rules.background.episodes import clock_tick
from knockon.miner.rules.fit.curves import Antecedent, Effect
from knockon.miner.rules.fit.direct_causes import Cause, direct_causes
from knockon.miner.rules.fit.lags import count_lags, first_lags, surprises
from knockon.miner.rules.fit.periodic_pairs import few_items, periodic_cause
from knockon.miner.rules.fit.shards import gather_shards
from knockon.miner.rules.levels.kinds import Kinds, gather_kinds, lay_shard
from knockon.miner.rules.levels.lanes import Lanes
from knockon.miner.rules.parameters import EPISODE_GAP
from knockon.miner.rules.results.findings import (
    Finding,
    Findings,
    Outcomes,
    chance_of_following,
    describe,
    held_between,
)
from knockon.miner.rules.summarise.catalog import Catalog
from knockon.miner.rules.summarise.days import DayHandle

MAX_SUSPECTS = 64  # of one kind
CROWDING_KINDS = 32  # the commonest, by which an effect's crowding is measured


def fit_kinds(
    days: Partitions[DayHandle], shares: list[Integers], catalog: Catalog, lanes: Lanes, slots: int
) -> Iterator[Findings]:
    """What is found about each share of the items, and then about each of `slots` shares of the kinds."""
    laid = gather_shards(days, shares, [catalog.keys[share] for share in shares]).map(
        lay_shard, catalog, lanes
    )
    yield from laid.stream(attrgetter("findings"))
    kinds = gather_kinds(laid, np.unique(catalog.kinds), lanes)
    del laid
    yield from kinds.shuffle(_to_each_slot, list, slots, slots).stream(_fit_share, catalog, lanes)


def _to_each_slot(kinds: Kinds, slots: int) -> list[tuple[Kinds, Integers]]:
    largest_first = np.argsort(-kinds.unexplained.counts, kind="stable")
    return [(kinds, largest_first[slot::slots]) for slot in range(slots)]


def _fit_share(share: list[tuple[Kinds, Integers]], catalog: Catalog, lanes: Lanes) -> Findings:
    [(kinds, codes)] = share
    commonest = np.argsort(-kinds.episodes.counts, kind="stable")[:CROWDING_KINDS]
    findings, few = Findings(), len(few_items(catalog, lanes.parameters)) > 0
    starts_of = (kinds.episodes if few else kinds.unexplained).counts
    for code in codes[starts_of[codes] >= lanes.parameters.min_count].tolist():
        if kinds.gaps[code] > EPISODE_GAP:
            findings.add_flapping(_item(code, kinds, catalog), kinds.gaps[code])
        starts = kinds.unexplained.at(code)
        crowding = _crowding(code, commonest[commonest != code], kinds, lanes)
        effect = Effect(code, kinds.episodes.at(code), starts, clock_tick(starts), crowding)
        direct = direct_causes(effect, _suspects(effect, kinds, lanes), lanes)
        if few and not direct:
            others = [
                Antecedent((other,), kinds.episodes.at(other))
                for other in commonest[commonest != code].tolist()
            ]
            direct = periodic_cause(code, effect.episodes, others, lanes)
        by_antecedent = defaultdict(list)
        for cause in direct:
            by_antecedent[cause.curve.suspect.codes].append(cause)
        for antecedent, causes in by_antecedent.items():
            if antecedent != (code,) and (finding := _finding(causes, effect, kinds, catalog, lanes)):
                findings.rules.append(finding)
    return findings


def _item(code: int, kinds: Kinds, catalog: Catalog) -> Item:
    return Item(event=catalog.names[int(kinds.episodes.keys[code])])


def _crowding(code: int, others: Integers, kinds: Kinds, lanes: Lanes) -> float:
    """How far above chance even unrelated kinds follow this one, as in a host's bad hour, with a margin."""
    starts, window = kinds.unexplained.at(code), lanes.parameters.window
    lifts = sorted(
        (count_lags(starts, times, 1, window) + 1) / (len(starts) * len(times) * window / lanes.duration + 1)
        for times in map(kinds.episodes.at, others.tolist())
    )
    # With few kinds, even the quietest may be this one's effect.
    return max(1.0, 2 * lifts[(len(lifts) - 1) // 4] - 1) if len(lifts) >= 4 else 1.0


def _suspects(effect: Effect, kinds: Kinds, lanes: Lanes) -> list[Antecedent]:
    """The kind itself on a neighbour is one too: it makes no rule, but it may be the true explanation."""
    both = (kinds.episodes, kinds.on_neighbours)
    window, duration = lanes.parameters.window, lanes.duration
    scores = np.array(
        [surprises(each.times, each.bounds, effect.unexplained, window, duration) for each in both]
    )
    scores[0, effect.code] = 0
    best = np.argsort(-scores, axis=None, kind="stable")[:MAX_SUSPECTS]
    return [
        Antecedent((code,), both[where].at(code), bool(where))
        for where, code in (divmod(place, scores.shape[1]) for place in best.tolist())
        if scores[where, code] > lanes.price / 4
    ]


def _finding(
    causes: list[Cause], effect: Effect, kinds: Kinds, catalog: Catalog, lanes: Lanes
) -> Finding | None:
    codes, window = causes[0].curve.suspect.codes, lanes.parameters.window
    times = kinds.episodes.at(codes[0]) if len(codes) == 1 else causes[0].curve.suspect.times
    begins, ends = held_between(causes, lanes)
    holding = (begins <= lanes.clock(times)) & (lanes.clock(times) <= ends)
    soonest, reach, places = np.full(len(times), window + 1), [0.0, 0.0], 0
    for cause in causes:
        from_neighbours = cause.curve.suspect.from_neighbours
        followed = tried = 0
        for copies, original in (
            lanes.to_neighbours(times) if from_neighbours else [(times, np.arange(len(times)))]
        ):
            order = np.argsort(copies, kind="stable")
            lags, origin = first_lags(copies[order], effect.episodes, 0, window), original[order]
            np.minimum.at(soonest, origin[lags >= 0], lags[lags >= 0])
            followed += int(np.count_nonzero((lags >= 0) & holding[origin]))
            tried += int(np.count_nonzero(holding[origin]))
            places += len(copies)
        reach[from_neighbours] = round(followed / tried, 4)
    outcomes = Outcomes(
        times,
        np.where(soonest <= window, soonest, -1),
        chance_of_following(len(effect.episodes), lanes, places / len(times)),
        lambda place: catalog.names[int(lanes.hosts[times[place] // lanes.length])],
    )
    items = [_item(code, kinds, catalog) for code in (*codes, effect.code)]
    severity = catalog.severity(catalog.kinds == kinds.episodes.keys[effect.code])
    finding = describe(items, severity, causes, outcomes, lanes)
    return finding and finding._replace(rule=replace(finding.rule, reach=Reach(*reach)))
