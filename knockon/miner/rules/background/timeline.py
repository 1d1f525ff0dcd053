"""The time over which effects are fitted, with the load and the price of evidence."""

import math
from dataclasses import dataclass

import numpy as np

from knockon.engine.arrays import Floats
from knockon.miner.rules.background.activity import Activity
from knockon.miner.rules.parameters import DAY, HOUR, Parameters, Times


@dataclass(frozen=True)
class Timeline:
    parameters: Parameters
    activity: Activity
    pairs: int  # that were tried

    @property
    def duration(self) -> int:
        return self.activity.duration

    @property
    def price(self) -> float:
        """The evidence that a cause must bring, in nats. The ranking asks for more where rules are few."""
        return math.log(max(self.pairs, 20))

    def clock(self, times: Times) -> Times:
        """The real times."""
        return times

    def pair_rate(self, causes: Times, effects: Times) -> float:
        """How many pairs chance puts in each millisecond of lag."""
        return len(causes) * len(effects) / self.duration

    def backgrounds(self, starts: Times) -> list[Floats]:
        """Densities of an item's own starts: evenly, with the fleet's load, or at its own hours."""
        existed = min(self.duration, int(starts[-1] - starts[0]) + 4 * self.parameters.window)
        return [np.full(len(starts), 1 / existed), self.activity.load(starts), self._at_its_hours(starts)]

    def _at_its_hours(self, starts: Times) -> Floats:
        """From the item's other starts at about the same time of day."""
        hour = starts % DAY // HOUR
        counts = np.bincount(hour, minlength=24)
        around = 2 * counts[hour] + counts[hour - 1] + counts[(hour + 1) % 24] - 2
        densities: Floats = around * (24 / 4 / len(starts) / max(self.duration, DAY))
        return densities
