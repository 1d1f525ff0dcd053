"""The time on which effects are fitted. Between hosts' events it is the fleet's own; see `lanes` for kinds."""

import math
from dataclasses import dataclass

import numpy as np

from knockon.miner.causes.activity import Activity
from knockon.miner.causes.search import Floats, Search, Times

MARGIN = 3.0  # nats past the logarithm of the number of pairs tried


@dataclass(frozen=True)
class Timeline:
    search: Search
    activity: Activity
    pairs: int  # that were tried

    @property
    def duration(self) -> int:
        return self.activity.duration

    @property
    def price(self) -> float:
        """The evidence that a cause must bring, in nats."""
        return math.log(max(self.pairs, 100)) + MARGIN

    def clock(self, times: Times) -> Times:
        """The real times."""
        return times

    def backgrounds(self, starts: Times) -> list[Floats]:
        """Densities by which an item may start of itself: evenly, with the load, or only while it existed."""
        existed = min(self.duration, int(starts[-1] - starts[0]) + 4 * self.search.window)
        return [np.full(len(starts), 1 / existed), self.activity.load(starts)]
