"""Rules between kinds of event, on the same host and on its neighbours."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from knockon.core.errors import InputError
from knockon.core.events import Item
from knockon.core.rules import Flapping, Reach
from knockon.engine import Partitions
from knockon.miner.causes.activity import Activity
from knockon.miner.causes.bursts import within
from knockon.miner.causes.census import Census
from knockon.miner.causes.curves import Effect, Suspect
from knockon.miner.causes.days import DayHandle, key_of
from knockon.miner.causes.effects import Cause, direct_causes
from knockon.miner.causes.episodes import episode_gap, episodes_of
from knockon.miner.causes.findings import (
    Finding,
    Findings,
    Outcomes,
    chance_of_following,
    describe,
    held_between,
)
from knockon.miner.causes.lags import first_lags, surprises
from knockon.miner.causes.lanes import Lanes
from knockon.miner.causes.schedules import clock_tick
from knockon.miner.causes.search import EPISODE_GAP, SECOND, Keys, Numbers, Search
from knockon.miner.causes.series import Series, bounds_of, find, join
from knockon.miner.causes.shards import Shard, clockwork, gather_shards, storm_member

MAX_SUSPECTS = 64  # of one kind
MAX_NEIGHBOUR_STARTS = 200_000_000  # each episode counts once for each neighbour of its host


def lay_lanes(
    census: Census, topology: Sequence[tuple[str, str]], search: Search, activity: Activity
) -> Lanes:
    hosts, lane = np.unique(census.hosts, return_inverse=True)
    episodes = np.bincount(lane, census.episodes)
    places, known = find(hosts, np.array([key_of(name) for pair in topology for name in pair], np.uint64))
    links = places.reshape(-1, 2)[known.reshape(-1, 2).all(axis=1)]
    if topology and not len(links):
        raise InputError(
            f"no pair in the topology, such as {topology[0][0]!r} and {topology[0][1]!r}, names two hosts "
            f"that have events, such as {census.item(0).host!r}"
        )
    links = links[links[:, 0] != links[:, 1]]
    links = np.unique(np.concatenate([links, links[:, ::-1]]), axis=0)
    if episodes[links[:, 0]].sum() > MAX_NEIGHBOUR_STARTS:
        raise InputError(
            f"the events times their hosts' neighbours pass {MAX_NEIGHBOUR_STARTS:,}: "
            "mine a shorter time with --since, or give fewer neighbours"
        )
    pairs = len(np.unique(census.kinds)) ** 2 * (2 if len(links) else 1)
    return Lanes(search, activity, pairs, hosts, episodes / episodes.sum(), links)


def fit_kinds(
    days: Partitions[DayHandle],
    shares: list[Numbers],
    effects: Keys,
    census: Census,
    lanes: Lanes,
    slots: int,
) -> Iterator[Findings]:
    """What is found about each share of the items, and then about each of `slots` shares of the kinds."""
    laid = gather_shards(days, shares, [census.keys[share] for share in shares]).map(
        _lay_shard, census, lanes
    )
    yield from laid.stream(_findings_of)
    kinds = laid.shuffle(_to_one, list, 1).map(_join_kinds, lanes)
    yield from kinds.shuffle(_to_each_slot, list, slots, effects, slots).stream(_fit_share, census, lanes)


class _Laid(NamedTuple):
    findings: Findings
    starts: Series  # by kind, on the lanes; doubled, plus 1 if a schedule or a surge explains it


class _Kinds(NamedTuple):
    episodes: Series
    on_neighbours: Series
    unexplained: Series
    gaps: list[int]


def _lay_shard(shard: Shard, census: Census, lanes: Lanes) -> _Laid:
    starts, explained, schedules = clockwork(shard, census, lanes)
    findings = Findings(schedules=schedules)
    for place, code in enumerate(shard.own.tolist()):
        if len(surges := lanes.activity.surges_of(int(census.kinds[code]))):
            flags = explained[starts.bounds[place] : starts.bounds[place + 1]]
            if joined := storm_member(code, starts.at(place)[~flags], surges, lanes):
                findings.storm_members.append(joined)
            flags |= within(starts.at(place), surges)
    lane = np.searchsorted(lanes.hosts, census.hosts[shard.own])[starts.owners]
    marked = starts._replace(times=2 * lanes.on_lanes(starts.times, lane) + explained)
    by_kind = marked.take(order := np.argsort(census.kinds[shard.own]))
    kinds, first = np.unique(census.kinds[shard.own][order], return_index=True)
    return _Laid(findings, Series(kinds, np.append(by_kind.bounds[first], len(by_kind.times)), by_kind.times))


def _findings_of(laid: _Laid) -> Findings:
    return laid.findings


def _to_one(laid: _Laid) -> list[Series]:
    return [laid.starts]


def _join_kinds(pieces: list[Series], lanes: Lanes) -> _Kinds:
    marked = join(pieces)
    episodes, unexplained, gaps = [], [], []
    for place in range(len(marked.keys)):
        starts, explained = np.divmod(np.sort(marked.at(place)), 2)
        gaps.append(episode_gap(starts[explained == 0], lanes.search.window))
        episodes.append(episodes_of(starts, gaps[-1]))
        unexplained.append(episodes[-1][explained[np.searchsorted(starts, episodes[-1])] == 0])
    on_neighbours = [lanes.to_neighbours(times)[0] for times in episodes]
    series = (
        Series(marked.keys, bounds_of(np.array(list(map(len, lists)))), np.concatenate(lists))
        for lists in (episodes, on_neighbours, unexplained)
    )
    return _Kinds(*series, gaps)


def _to_each_slot(kinds: _Kinds, effects: Keys, slots: int) -> list[tuple[_Kinds, Numbers]]:
    codes = np.flatnonzero(np.isin(kinds.episodes.keys, effects))
    codes = codes[np.argsort(-kinds.unexplained.counts[codes], kind="stable")]
    return [(kinds, codes[slot::slots]) for slot in range(slots)]


def _fit_share(share: list[tuple[_Kinds, Numbers]], census: Census, lanes: Lanes) -> Findings:
    [(kinds, codes)] = share
    findings = Findings()
    for code in codes.tolist():
        starts = kinds.unexplained.at(code)
        effect = Effect(code, kinds.episodes.at(code), starts, clock_tick(starts))
        by_antecedent = defaultdict(list)
        for cause in direct_causes(effect, _suspects(effect, kinds, lanes), lanes):
            by_antecedent[cause.curve.suspect.codes].append(cause)
        for antecedent, causes in by_antecedent.items():
            if antecedent != (code,) and (finding := _finding(causes, effect, kinds, census, lanes)):
                findings.rules.append(finding)
                findings.flapping |= {
                    Flapping(
                        event=census.names[int(kinds.episodes.keys[kind])],
                        episode_gap_s=kinds.gaps[kind] / SECOND,
                    )
                    for kind in (*antecedent, code)
                    if kinds.gaps[kind] > EPISODE_GAP
                }
    return findings


def _suspects(effect: Effect, kinds: _Kinds, lanes: Lanes) -> list[Suspect]:
    """The kind itself on a neighbour is one too: it makes no rule, but it may be the true explanation."""
    both = (kinds.episodes, kinds.on_neighbours)
    scores = np.array(
        [
            surprises(each.times, each.bounds, effect.unexplained, lanes.search.window, float(lanes.duration))
            for each in both
        ]
    )
    scores[0, effect.code] = 0
    best = np.argsort(-scores, axis=None, kind="stable")[:MAX_SUSPECTS]
    return [
        Suspect((code,), both[where].at(code), bool(where))
        for where, code in (divmod(place, scores.shape[1]) for place in best.tolist())
        if scores[where, code] > lanes.price / 4
    ]


def _finding(
    causes: list[Cause], effect: Effect, kinds: _Kinds, census: Census, lanes: Lanes
) -> Finding | None:
    codes, window = causes[0].curve.suspect.codes, lanes.search.window
    times = kinds.episodes.at(codes[0]) if len(codes) == 1 else causes[0].curve.suspect.times
    begins, ends = held_between(causes, lanes)
    holding = (begins <= lanes.clock(times)) & (lanes.clock(times) <= ends)
    soonest, reach, places = np.full(len(times), window + 1), [0.0, 0.0], 0
    for cause in causes:
        from_neighbours = cause.curve.suspect.from_neighbours
        copies, original = lanes.to_neighbours(times) if from_neighbours else (times, np.arange(len(times)))
        lags = first_lags(copies, effect.episodes, 0, window)
        np.minimum.at(soonest, original[lags >= 0], lags[lags >= 0])
        reach[from_neighbours] = round(float(np.mean(lags[holding[original]] >= 0)), 4)
        places += len(copies)
    outcomes = Outcomes(
        times,
        np.where(soonest <= window, soonest, -1),
        chance_of_following(len(effect.episodes), lanes, places / len(times)),
        lambda place: census.names[int(lanes.hosts[times[place] // lanes.length])],
    )
    *antecedent, consequent = (
        Item(event=census.names[int(kinds.episodes.keys[code])]) for code in (*codes, effect.code)
    )
    severity = census.severity(census.kinds == kinds.episodes.keys[effect.code])
    finding = describe(tuple(antecedent), consequent, severity, causes, outcomes, lanes)
    return finding and finding._replace(rule=replace(finding.rule, reach=Reach(*reach)))
