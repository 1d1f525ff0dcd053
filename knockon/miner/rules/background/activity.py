"""How busy the fleet was at each time: its load cycle, and the surges that run across its hosts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Floats, Integers, bounds_of, expand
from knockon.miner.rules.background.bursts import (
    NO_INTERVALS,
    Intervals,
    find_bursts,
    padded,
    united,
    whole_ticks,
)
from knockon.miner.rules.background.episodes import clock_tick
from knockon.miner.rules.parameters import DAY, EPISODE_GAP, HOUR, MINUTE, Keys, Times
from knockon.miner.rules.summarise.days import DayHandle
from knockon.miner.rules.time_lists import find, sorted_together

SURGE_HOSTS = 8
SURGE_EVIDENCE = 18.0  # nats
SURGE_SPANS = np.array([MINUTE, 4 * MINUTE, 16 * MINUTE])
MAX_SURGE_SHARE = 0.25  # of the time; any more is how the fleet lives
WHOLE_FLEET = 0  # in place of a kind's key


class DayActivity(NamedTuple):
    start: int
    first: int
    last: int
    tick: int
    hourly: Integers
    surges: dict[int, Intervals]


@dataclass(frozen=True)
class Activity:
    first: int
    last: int
    tick: int  # of the clock that stamps most days
    days: Times  # the starts of those with events
    daily_share: Floats
    hourly_share: Floats  # by the hour of the day
    surges: dict[int, Intervals]  # by kind, each with the whole fleet's

    @cached_property
    def duration(self) -> int:
        """Days without events don't count: nothing may have been listening."""
        unused = self.first - self.days[0] + self.days[-1] + DAY - self.last
        return max(int(len(self.days) * DAY - unused), MINUTE)

    def load(self, times: Times) -> Floats:
        """The density of the fleet's episodes at these times."""
        day = np.maximum(np.searchsorted(self.days, times, "right") - 1, 0)
        return self.daily_share[day] * self.hourly_share[times % DAY // HOUR] / HOUR

    def surges_of(self, kind: int) -> Intervals:
        return self.surges.get(kind, self.surges.get(WHOLE_FLEET, NO_INTERVALS))


def watch_day(handle: DayHandle, filtered_out: Keys) -> DayActivity | None:
    """The day's load by the hour, and its surges. None if all its series are filtered out."""
    day = handle.load()
    starts = day.starts
    starts = starts.where(~find(filtered_out, day.keys)[1][starts.owners])
    if not len(starts.times):
        return None
    episodes = starts.where(starts.opens_episode(EPISODE_GAP) & (starts.times >= 0))
    times, item = sorted_together(episodes.times, episodes.owners)
    host = np.unique(day.hosts, return_inverse=True)[1][item]
    kinds, kind_of_item = np.unique(day.kinds, return_inverse=True)
    kind, by_kind = sorted_together(kind_of_item[item], np.arange(len(item)))
    bounds = bounds_of(np.bincount(kind, minlength=len(kinds)))
    groups = {WHOLE_FLEET: np.arange(len(item))} | {
        int(kinds[place]): by_kind[bounds[place] : bounds[place + 1]]
        for place in np.flatnonzero(np.bincount(kind_of_item) >= SURGE_HOSTS)
    }
    tick = clock_tick(times)
    spans = whole_ticks(SURGE_SPANS, tick)
    surges = {
        key: day.start
        + find_bursts(times[rows], host[rows], spans, len(rows) / DAY, SURGE_HOSTS, SURGE_EVIDENCE)
        for key, rows in groups.items()
        if len(rows) >= SURGE_HOSTS
    }
    first, last = day.start + int(starts.times.min()), day.start + int(starts.times.max())
    return DayActivity(day.start, first, last, tick, np.bincount(times // HOUR, minlength=24), surges)


def combine(days: Sequence[DayActivity]) -> Activity:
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
    return Activity(
        first=first,
        last=last,
        tick=sorted(day.tick for day in days)[len(days) // 2],
        days=np.array([day.start for day in days]),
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
