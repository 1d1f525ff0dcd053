"""How busy the fleet was at each time: its load cycle, and the surges that run across its hosts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Array, Floats, Integers, expand
from knockon.miner.rules.background.bursts import (
    NO_INTERVALS,
    Intervals,
    find_bursts,
    padded,
    united,
    whole_ticks,
)
from knockon.miner.rules.background.episodes import clock_tick
from knockon.miner.rules.lists import Lists
from knockon.miner.rules.parameters import DAY, EPISODE_GAP, HOUR, MINUTE, Times
from knockon.miner.rules.summarise.days import Day
from knockon.miner.rules.summarise.onsets import waits

SURGE_HOSTS = 8
SURGE_EVIDENCE = 18.0  # nats
SURGE_SPANS = np.array([MINUTE, 4 * MINUTE, 16 * MINUTE])
MAX_SURGE_SHARE = 0.25  # of the time; any more is how the fleet lives
WHOLE_FLEET = -1  # in place of a kind


class DayActivity(NamedTuple):
    start: int
    first: int
    last: int
    tick: int
    hourly: Integers
    surges: dict[int, Intervals]


@dataclass(frozen=True)
class Activity:
    """The extent of a history, its clock, its load and its surges."""

    first: int
    last: int
    duration: int  # see `time_observed`
    tick: int  # of the clock that stamps most days
    days: Times  # the starts of those with events
    daily_share: Floats
    hourly_share: Floats  # by the hour of the day
    surges: dict[int, Intervals]  # by kind, each with the whole fleet's

    def load(self, times: Times) -> Floats:
        """The density of the fleet's episodes at these times."""
        day = np.maximum(np.searchsorted(self.days, times, "right") - 1, 0)
        return self.daily_share[day] * self.hourly_share[times % DAY // HOUR] / HOUR

    def surges_of(self, kind: int) -> Intervals:
        return self.surges.get(kind, self.surges.get(WHOLE_FLEET, NO_INTERVALS))


def day_activity(day: Day, hosts: Array, kinds: Array) -> DayActivity | None:
    """The day's load by the hour, and its surges, given each series' host and kind. None if it is empty."""
    onsets = day()
    starts = onsets.times
    if not len(starts):
        return None
    episodes = onsets.where((waits(starts, onsets.series) > EPISODE_GAP) & (onsets.offsets >= 0))
    times, host = episodes.offsets.astype(np.int64), hosts[episodes.series].astype(np.int64)
    by_kind = Lists.by_code(kinds[episodes.series])
    groups = {kind: by_kind.of(kind) for kind in np.flatnonzero(by_kind.counts >= SURGE_HOSTS).tolist()}
    groups[WHOLE_FLEET] = np.arange(len(times))
    tick = clock_tick(times)
    spans = whole_ticks(SURGE_SPANS, tick)
    surges = {
        kind: onsets.start
        + find_bursts(times[rows], host[rows], spans, len(rows) / DAY, SURGE_HOSTS, SURGE_EVIDENCE)
        for kind, rows in groups.items()
        if len(rows) >= SURGE_HOSTS
    }
    hourly = np.bincount(times // HOUR, minlength=24)
    return DayActivity(onsets.start, int(starts[0]), int(starts[-1]), tick, hourly, surges)


def time_observed(days: Times, window: int) -> int:
    """The time that the days with these starts stand for.

    In a gap between them nothing may have been listening, so it counts only as far as a few windows reach.
    """
    return int(np.minimum(np.diff(days), max(DAY, 4 * window)).sum()) + DAY


def combine(days: Sequence[DayActivity], window: int) -> Activity:
    """The activity of the whole history, from that of its days."""
    hourly = np.array([day.hourly for day in days]) + 1e-9
    hourly /= hourly.sum()
    first, last = min(day.first for day in days), max(day.last for day in days)
    daily_surges = defaultdict(list)
    for day in days:
        for kind, bursts in day.surges.items():
            daily_surges[kind].append(bursts)
    surges = {kind: _unforeseen(np.concatenate(bursts), len(days)) for kind, bursts in daily_surges.items()}
    surges = {
        kind: own for kind, own in surges.items() if 0 < np.diff(own).sum() < MAX_SURGE_SHARE * (last - first)
    }
    everywhere = surges.get(WHOLE_FLEET, NO_INTERVALS)
    starts = np.array([day.start for day in days])
    unused = first - days[0].start + days[-1].start + DAY - last
    return Activity(
        first=first,
        last=last,
        duration=max(time_observed(starts, window) - unused, MINUTE),
        tick=sorted(day.tick for day in days)[len(days) // 2],
        days=starts,
        daily_share=hourly.sum(axis=1),
        hourly_share=hourly.sum(axis=0),
        surges={kind: united(np.concatenate([own, everywhere])) for kind, own in surges.items()},
    )


def _unforeseen(bursts: Intervals, days: int) -> Intervals:
    """Without those at minutes that surge on most days: cron jobs, or a coarse clock."""
    first, last = (bursts // MINUTE).T
    burst, nth = expand(last - first + 1)
    minute = (first[burst] + nth) % (DAY // MINUTE)
    routine = np.bincount(minute)[minute] >= max(4, days / 2)
    return padded(bursts[np.bincount(burst, routine, len(bursts)) == 0])
