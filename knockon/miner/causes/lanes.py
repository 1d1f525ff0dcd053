"""Every host's history laid end to end on one timeline, so that a kind is fitted just like a single item."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockon.miner.causes.search import HOUR, Floats, Keys, Numbers, Times
from knockon.miner.causes.series import expand
from knockon.miner.causes.timeline import Timeline


@dataclass(frozen=True)
class Lanes(Timeline):
    hosts: Keys  # a lane for each, in order
    shares: Floats  # each host's, of all the episodes
    links: Numbers  # a row for each lane and neighbour, in order

    @cached_property
    def length(self) -> int:
        """Of one lane, with room enough after it that no lag reaches the next."""
        return self.activity.last - self.activity.first + 4 * max(self.search.window, HOUR)

    @property
    def duration(self) -> int:
        return self.activity.duration * len(self.hosts)

    def clock(self, times: Times) -> Times:
        return times % self.length + self.activity.first

    def on_lanes(self, clock: Times, lanes: Numbers) -> Times:
        return clock - self.activity.first + lanes * self.length

    def backgrounds(self, starts: Times) -> list[Floats]:
        """Evenly or with the load; on all hosts alike, on the busy ones, or on those prone to this kind."""
        lane = starts // self.length
        prone = (np.bincount(lane)[lane] - 1) / len(starts)
        load, evenly = self.activity.load(self.clock(starts)), 1 / self.activity.duration
        return [
            np.full(len(starts), 1 / self.duration),
            self.shares[lane] * load,
            prone * evenly,
            prone * load,
        ]

    def to_neighbours(self, times: Times) -> tuple[Times, Numbers]:
        """A copy of each time on each neighbouring lane, and the place of its original."""
        lane = times // self.length
        first, past = (np.searchsorted(self.links[:, 0], lane + step) for step in (0, 1))
        original, nth = expand(past - first)
        copies = times[original] + (self.links[first[original] + nth, 1] - lane[original]) * self.length
        order = np.argsort(copies, kind="stable")
        return copies[order], original[order]
