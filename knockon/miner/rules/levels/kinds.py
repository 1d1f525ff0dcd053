"""Every kind's episodes on the lanes, made from the items' shards."""

from functools import partial
from typing import NamedTuple

import numpy as np

from knockon.engine import Partitions
from knockon.engine.arrays import bounds_of
from knockon.miner.rules.background.bursts import within
from knockon.miner.rules.background.episodes import episode_gap, episodes_of
from knockon.miner.rules.fit.shards import Shard, scheduled_starts, storm_member
from knockon.miner.rules.levels.lanes import Lanes
from knockon.miner.rules.parameters import Keys, Times
from knockon.miner.rules.results.findings import Findings
from knockon.miner.rules.summarise.catalog import Catalog
from knockon.miner.rules.time_lists import TimeLists


class Laid(NamedTuple):
    findings: Findings  # the shard's schedules and storm members
    starts: dict[int, Times]  # by kind, on the lanes; doubled, plus 1 if a schedule or a surge explains it


class Kinds(NamedTuple):
    """A kind's code is its place among the keys."""

    episodes: TimeLists
    on_neighbours: TimeLists
    unexplained: TimeLists
    gaps: list[int]


def lay_shard(shard: Shard, catalog: Catalog, lanes: Lanes) -> Laid:
    starts, explained, schedules = scheduled_starts(shard, catalog, lanes)
    findings = Findings(schedules=[schedule for own in schedules.values() for schedule in own])
    for place, code in enumerate(shard.own.tolist()):
        if len(surges := lanes.activity.surges_of(int(catalog.kinds[code]))):
            flags = explained[starts.bounds[place] : starts.bounds[place + 1]]
            if member := storm_member(code, starts.at(place)[~flags], surges, lanes):
                findings.storm_members.append(member)
            flags |= within(starts.at(place), surges)
    lane = np.searchsorted(lanes.hosts, catalog.hosts[shard.own])[starts.owners]
    marked = starts._replace(times=2 * lanes.on_lanes(starts.times, lane) + explained)
    order = np.argsort(catalog.kinds[shard.own])
    kinds, firsts = np.unique(catalog.kinds[shard.own][order], return_index=True)
    by_kind = marked.take(order)
    return Laid(
        findings, dict(zip(kinds.tolist(), np.split(by_kind.times, by_kind.bounds[firsts[1:]]), strict=True))
    )


def gather_kinds(laid: Partitions[Laid], keys: Keys, lanes: Lanes) -> Partitions[Kinds]:
    """A single partition, since any kind may explain any other."""
    return laid.shuffle(_starts_of, partial(_join, keys, lanes), 1)


def _starts_of(laid: Laid) -> list[dict[int, Times]]:
    return [laid.starts]


def _join(keys: Keys, lanes: Lanes, pieces: list[dict[int, Times]]) -> Kinds:
    episodes, unexplained, gaps = [], [], []
    for key in keys.tolist():
        marked = np.sort(np.concatenate([piece[key] for piece in pieces if key in piece]))
        starts, explained = marked >> 1, (marked & 1).astype(np.bool_)
        gaps.append(episode_gap(starts[~explained], lanes.parameters.window))
        episodes.append(episodes_of(starts, gaps[-1]))
        unexplained.append(episodes[-1][~explained[np.searchsorted(starts, episodes[-1])]])
    on_neighbours = _on_neighbours(keys, episodes, lanes)
    return Kinds(_series(keys, episodes), on_neighbours, _series(keys, unexplained), gaps)


def _on_neighbours(keys: Keys, episodes: list[Times], lanes: Lanes) -> TimeLists:
    """Filled and sorted in place: this is the largest array of a run."""
    bounds = bounds_of(np.array([lanes.degrees[times // lanes.length].sum() for times in episodes]))
    series, filled = TimeLists(keys, bounds, np.empty(bounds[-1], np.int64)), 0
    for code, times in enumerate(episodes):
        for copies, _ in lanes.to_neighbours(times):
            series.times[filled : filled + len(copies)] = copies
            filled += len(copies)
        series.at(code).sort()
    return series


def _series(keys: Keys, lists: list[Times]) -> TimeLists:
    return TimeLists(keys, bounds_of(np.array(list(map(len, lists)))), np.concatenate(lists))
