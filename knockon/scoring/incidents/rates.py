"""How often each thing usually alerts, learned from the alerts themselves."""

import math
from typing import Literal, NamedTuple

from msgspec import Struct

from knockon.core.times import DAY_S

Level = Literal["place", "dependency", "storm", "kind", "scope", "fleet"]

BURST_S = 60.0
"""The alerts of one fault mostly begin within about this of one another."""

EPISODE_S = 600.0
"""Alerts of a thing that are further apart than this are counted as separate episodes."""

_MEMORY_S = 7.0 * DAY_S
_FIRST_WEIGHT_S = 600.0  # how much watching the first guess is worth
_LOG_GAP_BIAS = 0.423  # by which the gap around a random moment exceeds 1 / rate, in mean logarithm
_LEAST_SURGE = 5  # alerts above the usual


class Prior(NamedTuple):
    share: float  # of a fault's further alerts fall on a thing of this level that it has touched
    quiet_s: float  # the first guess at the time between the thing's alerts, and the most that is believed


PRIORS: dict[Level, Prior] = {
    "place": Prior(0.3, DAY_S / 4),  # a host, a service or a machine
    "dependency": Prior(0.2, DAY_S / 4),  # a thing and all that depends on it
    "storm": Prior(0.5, DAY_S / 4),  # the items of a mined storm
    "kind": Prior(0.3, 7200),
    "scope": Prior(0.15, 480),  # a cluster, a namespace, a team
    "fleet": Prior(0.15, 480),
}


class Rate(Struct, array_like=True, gc=False):
    """The alerts of one thing. Each gap between them is weighed by its length, so storms hardly count."""

    level: Level
    name: str
    last: float  # when one last fired
    watched_s: float
    log_quiet: float  # the mean logarithm of the gaps
    burst: float = 0.0  # how many fired in about the last BURST_S
    episodes: int = 1

    @classmethod
    def first_seen(cls, level: Level, name: str, time: float, watched_s: float) -> "Rate":
        watched_s = min(max(watched_s, _FIRST_WEIGHT_S), _MEMORY_S)
        return cls(level, name, time, watched_s, math.log(max(watched_s, PRIORS[level].quiet_s)))

    def count(self, time: float) -> float:
        """Take an alert. Returns for how many seconds of the thing's usual alerts one fault would count.

        That is long for a thing that is usually quiet, and for one that alerts far more than usual now.
        """
        gap = time - self.last
        if gap > 0.0:
            self.last = time
            self.episodes += gap > EPISODE_S
            watched_s = self.watched_s + gap
            self.log_quiet += (math.log(gap) - _LOG_GAP_BIAS - self.log_quiet) * gap / watched_s
            self.watched_s = watched_s if watched_s < _MEMORY_S else _MEMORY_S
            self.burst = self.burst * (1.0 - gap / BURST_S) + 1.0 if gap < BURST_S else 1.0
        elif gap > -BURST_S:
            self.burst += 1.0
        share, most_s = PRIORS[self.level]
        quiet_s = math.exp(self.log_quiet)
        if self.burst > _LEAST_SURGE:
            usual = BURST_S / quiet_s
            quiet_s *= max(self.burst - _LEAST_SURGE - 2 * usual - 4 * math.sqrt(usual), 1.0)
        return share * (quiet_s if quiet_s < most_s else most_s)
