"""A forecast's training examples: the moments at which it would be scored live.

They are each of a host's events, and regular ticks. Where a sort of moment is very many, some are drawn
and weighted to stand for the rest.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Flags, Floats, Integers
from knockon.engine.kernels import kernel
from knockon.learn.forecast.terms import Term
from knockon.learn.prepare import name_numbers, uniform_hash
from knockon.scoring.models.features import Feature
from knockon.scoring.models.history import Histories

TICKS_A_WINDOW = 2
_FOLLOWED, _BUSY, _QUIET = range(3)
"""The sorts of moment: the event follows it, or else some event is near, or none is."""
MOST_EXAMPLES = np.array([30_000, 300_000, 100_000])
"""Of each sort, over the fleet."""


class ForecastGoal(NamedTuple):
    """Will `event` start on the host within so many seconds? Asked from `start` to before `stop`."""

    event: str
    within: float
    start: float
    stop: float


class Examples(NamedTuple):
    hosts: Histories
    bounds: Integers
    times: Floats
    weight: Floats
    followed: Flags
    is_tick: Flags

    def feature(self, feature: Feature) -> Floats:
        return self.hosts.feature(feature, self.bounds, self.times)

    def values(self, terms: Sequence[Term]) -> Iterator[Floats]:
        values = functools.lru_cache(8)(self.feature)  # the terms of one source come together
        return (term.of(values) for term in terms)


def count_examples(hosts: Histories, goal: ForecastGoal) -> Integers:
    """How many there are of each sort."""
    return _walk_hosts(hosts, goal, np.zeros(len(MOST_EXAMPLES)), 0)[0]


def draw_examples(hosts: Histories, goal: ForecastGoal, counts: Integers, seed: int) -> Examples:
    """`counts` is the sum of `count_examples` over the partitions. A host's draw is the same in any."""
    shares = np.minimum(MOST_EXAMPLES / np.maximum(counts, 1), 1)
    _, bounds, drawn = _walk_hosts(hosts, goal, shares, seed)
    times, sort, is_tick = drawn.T
    return Examples(hosts, bounds, times.copy(), 1 / shares[sort.astype(int)], sort == _FOLLOWED, is_tick > 0)


def _walk_hosts(
    hosts: Histories, goal: ForecastGoal, shares: Floats, seed: int
) -> tuple[Integers, Integers, Floats]:
    phases = uniform_hash(name_numbers(hosts.hosts), seed)
    events, own = hosts.events, hosts.starts(goal.event)
    return _walk(events.bounds, events.times, own.bounds, own.times, *goal[1:], shares, phases)


@kernel
def _walk(
    bounds: Integers,
    times: Floats,
    own_bounds: Integers,
    own_times: Floats,
    within: float,
    start: float,
    stop: float,
    shares: Floats,
    phases: Floats,
) -> tuple[Integers, Integers, Floats]:
    """Pass each host's moments in order of time, counting them by sort and drawing a share of each sort.

    The drawn are evenly spaced from the host's phase, which stands for the rest better than a lottery does.
    Gives the counts, the hosts' bounds among the drawn, and a row of (time, sort, is a tick) for each.
    A tick is quiet unless it is from a window before an event to two after. A run of quiet ticks is passed
    in one step, so a long, sparse history costs no more than its events.
    """
    step = within / TICKS_A_WINDOW
    last_tick = np.ceil(stop / step)
    counts, due = np.zeros(len(shares), np.int64), np.empty(len(shares))
    drawn, drawn_bounds = [0.0][:0], np.zeros_like(bounds)
    for host, phase in enumerate(phases):
        for sort, share in enumerate(shares):
            due[sort] = phase / share if share else np.inf
        row, end, own = bounds[host], bounds[host + 1], own_bounds[host]
        tick, busy_until = np.ceil(start / step), -np.inf
        while row < end or tick < last_tick:
            coming = times[row] if row < end else np.inf
            busy_from = np.floor(coming / step) - TICKS_A_WINDOW
            is_tick = tick < last_tick and tick * step < coming
            time, sort, run = tick * step if is_tick else coming, _BUSY, 1.0
            if not is_tick:
                row, busy_until = row + 1, busy_from + 3 * TICKS_A_WINDOW
                if not start <= time < stop or (row < end and times[row] == time):
                    continue
            elif busy_until < tick < busy_from:
                sort, run = _QUIET, min(busy_from, last_tick) - tick
            while own < own_bounds[host + 1] and own_times[own] <= time:
                own += 1
            if sort == _BUSY and own < own_bounds[host + 1] and own_times[own] <= time + within:
                sort = _FOLLOWED
            while due[sort] < run:
                drawn.extend(
                    ((tick + due[sort] // 1) * step if is_tick else time, float(sort), 1.0 * is_tick)
                )
                due[sort] += 1 / shares[sort]
            due[sort] -= run
            counts[sort] += int(run)
            tick += run * is_tick
        drawn_bounds[host + 1] = len(drawn) // 3
    return counts, drawn_bounds, np.array(drawn).reshape(-1, 3)
