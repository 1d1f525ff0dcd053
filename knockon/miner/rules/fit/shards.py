"""Regroup the days by item, a share of the items at a time, and set aside what comes by the clock."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from knockon.core.rules import Schedule
from knockon.engine import Partitions
from knockon.engine.arrays import Flags, Integers
from knockon.miner.rules.background.bursts import Intervals, joined
from knockon.miner.rules.background.episodes import episodes_of
from knockon.miner.rules.background.schedules import as_schedule, find_schedules
from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.evidence import excess
from knockon.miner.rules.lists import Lists
from knockon.miner.rules.parameters import DAY, EPISODE_GAP, Times
from knockon.miner.rules.results.findings import StormMember
from knockon.miner.rules.summarise.catalog import Catalog
from knockon.miner.rules.summarise.days import Day
from knockon.miner.rules.summarise.onsets import Onsets

SHARD_EVENTS = 1_000_000
MIXED_EVENTS = 30_000_000  # up to this, shards mix the kinds, which evens out their work
SCHEDULE_MARGIN = 12.0  # nats past the logarithm of the number of items
MEMBER_EVIDENCE = 5.0  # nats


class Shard(NamedTuple):
    """The whole history of some series, and of any others that are needed to judge them."""

    own: Integers  # codes
    starts: Lists  # by code


def divide(catalog: Catalog, codes: Integers, slots: int) -> list[Integers]:
    """Shares of the items, with about equal numbers of events."""
    events = int(catalog.starts[codes].sum())
    if events > MIXED_EVENTS:
        # The candidates of storms and jobs are of their own kind, which then travels to few shards.
        codes = codes[np.argsort(catalog.kinds[codes], kind="stable")]
    count = slots * math.ceil(events / SHARD_EVENTS / slots)
    cuts = np.searchsorted(np.cumsum(catalog.starts[codes]), np.linspace(0, events, count + 1)[1:-1])
    return [np.sort(share) for share in np.split(codes, cuts) if len(share)]


def gather_shards(
    days: Partitions[Day], owned: Sequence[Integers], needed: Sequence[Integers], series: int
) -> Partitions[Shard]:
    """A shard for each share of `owned`, with the starts of the series that it needs."""
    return days.shuffle(_cut_day, partial(_join_days, series), len(owned), owned, needed, series)


def scheduled_starts(
    shard: Shard, catalog: Catalog, timeline: Timeline
) -> tuple[Lists, Flags, dict[int, list[Schedule]]]:
    """The starts of the shard's own items, which of them are scheduled, and the schedules by code."""
    starts = shard.starts.take(shard.own)
    evidence = math.log(len(catalog.keys)) + SCHEDULE_MARGIN
    cycles, scheduled = find_schedules(starts, timeline.parameters.min_count, evidence)
    schedules: dict[int, list[Schedule]] = {}
    for cycle in cycles:
        # A condition that is reported again and again while it lasts is no job.
        if cycle.last - cycle.first >= min(DAY, timeline.activity.duration / 4):
            code = int(shard.own[cycle.place])
            schedule = as_schedule(cycle, catalog.item(code), catalog.severity(code))
            schedules.setdefault(code, []).append(schedule)
    return starts, scheduled, schedules


def storm_member(code: int, starts: Times, storms: Intervals, timeline: Timeline) -> StormMember | None:
    """The item's part in these storms, if it joined more of them than chance explains."""
    outbreaks, times = joined(starts, storms)
    if len(outbreaks) < 2:
        return None
    length = int((storms[:, 1] - storms[:, 0]).sum())
    elsewhere = len(episodes_of(starts, EPISODE_GAP)) - len(outbreaks) + 1
    # Storms come when the fleet is busy, so chance is taken at one and a half times the mean rate.
    chance = 1.5 * max(elsewhere, 1) * length / timeline.activity.duration
    if excess(len(outbreaks), chance) < MEMBER_EVIDENCE:
        return None
    return StormMember(code, times, storms[outbreaks])


def _cut_day(
    day: Day, owned: Sequence[Integers], needed: Sequence[Integers], series: int
) -> list[tuple[Integers, Onsets]]:
    onsets = day()
    rows = Lists.by_code(onsets.series, series)
    return [(own, onsets.where(rows.take(codes).values)) for own, codes in zip(owned, needed, strict=True)]


def _join_days(series: int, pieces: list[tuple[Integers, Onsets]]) -> Shard:
    bounds, order = Lists.by_code(np.concatenate([day.series for _, day in pieces]), series)
    starts = Lists(bounds, np.concatenate([day.times for _, day in pieces])[order])
    # An alert can begin before one that fired on an earlier day.
    falls = np.flatnonzero(starts.values[1:] < starts.values[:-1]) + 1
    codes = bounds.searchsorted(falls, "right") - 1
    for code in np.unique(codes[bounds[codes] != falls]):
        starts.of(code).sort()
    return Shard(pieces[0][0], starts)
