"""How often each thing usually alerts, and how often each kind comes with others. Both are learned."""

import math
from typing import Literal

from msgspec import Struct

from knockon.core.times import DAY_S

Level = Literal["place", "dependency", "cause", "storm", "kind", "group", "scope", "fleet"]

BURST_S = 60.0
"""The alerts of one fault mostly begin within about this of one another."""

_MEMORY_S = 7.0 * DAY_S
_FIRST_WEIGHT_S = 600.0  # how much watching the first guess at a rate is worth
_PAUSE_S = 120.0
_LONGEST_STORM_S = 1200.0
_UNBIASED = 0.655  # 1 / rate, over the geometric mean of the gap around a random moment

_FIRST_WEIGHT = 4.0  # how many alerts the first guess at a kind's company is worth
_MEMORY = 2048.0  # alerts
_UPDATE_EVERY_S = 600.0
_BUSY_HOUR = 1.5  # how many times the usual rate chance may run at
_LEAST_COMPANY, _MOST_COMPANY = 0.02, 4.0


class Prior(Struct, frozen=True, gc=False):
    share: float  # of alerts have another of the same fault on a thing of this level
    quiet_s: float  # the first guess at the time between the thing's alerts, and the most that is believed
    is_wide: bool = False  # whether it holds so much that sharing it says little
    is_mined: bool = False
    least_surge: float = 4.0  # alerts above the usual


PRIORS: dict[Level, Prior] = {
    "place": Prior(0.3, DAY_S / 4),  # a host, a service or a machine
    "dependency": Prior(0.2, DAY_S / 4),  # a thing and all that depends on it
    "cause": Prior(0.3, DAY_S / 4, is_mined=True),  # all that mined rules say follows from one alert
    "storm": Prior(0.2, DAY_S / 4, is_mined=True, least_surge=1.75),  # the items of a mined storm
    "kind": Prior(0.3, 7200.0),
    "group": Prior(0.15, 1500.0, is_wide=True),  # a namespace, or the value of a label that is not well known
    "scope": Prior(0.15, 480.0, is_wide=True),  # a team or a cluster
    "fleet": Prior(0.15, 480.0, is_wide=True),
}


class Rate(Struct, array_like=True, gc=False):
    """The alerts of one thing. Each gap between them is weighed by its length, so storms hardly count."""

    level: Level
    name: str
    last: float  # when one last fired
    watched_s: float
    quiet_s: float  # the usual gap
    burst: float = 0.0  # how many fired in about the last BURST_S
    episodes: int = 1  # its bursts and lone alerts
    last_onset: float = -math.inf  # of the last one that no rule explained
    last_kind: str = ""

    def count(self, time: float, least_surge: float) -> float:
        """Take an alert. Returns by how many alerts the thing is now past what chance explains, or 0."""
        gap = time - self.last
        if gap > 0.0:
            self.last, watched_s = time, self.watched_s + gap
            weight = gap / watched_s
            if gap > _PAUSE_S:
                self.episodes += 1
            elif self.episodes == 1:  # It has never paused: at first that is a storm, and then it is usual.
                weight *= 0.3 if watched_s < _FIRST_WEIGHT_S + _LONGEST_STORM_S else 6.0
            self.quiet_s *= (gap * _UNBIASED / self.quiet_s) ** weight  # a running geometric mean
            self.watched_s = watched_s if watched_s < _MEMORY_S else _MEMORY_S
            if gap >= BURST_S:
                self.burst = 1.0
                return 0.0
            self.burst = self.burst * (1.0 - gap / BURST_S) + 1.0
        elif gap > -BURST_S:
            self.burst += 1.0
        usual = BURST_S / self.quiet_s
        surge = self.burst - least_surge - 2.0 * usual
        if surge > 0.0:
            surge -= 4.0 * math.sqrt(usual)
        return surge if surge > 0.0 else 0.0


def first_guess(level: Level, watched_s: float, guess_s: float) -> tuple[float, float]:
    """`watched_s` and `quiet_s` of a new thing. `guess_s` is the usual gap of such things, if it is known."""
    quiet_s = max(min(watched_s, _MEMORY_S), min(guess_s, PRIORS[level].quiet_s))
    return min(max(watched_s, _FIRST_WEIGHT_S), _MEMORY_S), quiet_s


class Company(Struct, array_like=True, gc=False):
    """How often alerts of one kind begin near another on things of one level, beyond chance."""

    share: float  # the first guess
    alerts: float = 0.0
    met: float = 0.0
    by_chance: float = 0.0
    factor: float = 1.0  # the share that the counts show, over the first guess
    update_at: float = -math.inf

    def count(self, time: float, met: bool, chance: float) -> None:
        """Take an alert. It may have met the one before it, and the one after it may add to `met`."""
        if time >= self.update_at:
            self._update(time)
        self.alerts += 1.0
        self.by_chance += 2.0 * chance
        if met:
            self.met += 1.0

    def _update(self, time: float) -> None:
        """Only now and then, so that a burst is judged by what came before it, whatever its order."""
        self.update_at = time + _UPDATE_EVERY_S
        excess = self.met - _BUSY_HOUR * self.by_chance - math.sqrt(self.by_chance)
        factor = (_FIRST_WEIGHT + (excess / self.share if excess > 0.0 else 0.0)) / (
            _FIRST_WEIGHT + self.alerts
        )
        self.factor = _LEAST_COMPANY if factor < _LEAST_COMPANY else min(factor, _MOST_COMPANY)
        if self.alerts >= _MEMORY:
            self.alerts, self.met, self.by_chance = self.alerts / 2, self.met / 2, self.by_chance / 2
