"""What past incidents say of each alert: how often it comes, and whether it comes alone."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from msgspec import Struct

from knockon.core.things import Places

K = TypeVar("K")

ANY = ""
"""In place of a kind: such a pair counts the storms in which the thing raised any alert."""

_MOST_PAIRS = 60_000
_LEAST_STORM_HOSTS = 3
_KIND_WEIGHT = 2  # how many incidents of its own an alert needs to weigh as much as its kind


class Habit(Struct, array_like=True, gc=False):
    incidents: int = 0
    in_company: int = 0  # of those, the ones with other alerts


class Habits(Struct):
    kinds: dict[str, Habit] = {}
    pairs: dict[tuple[str, str], Habit] = {}  # by a thing's name and a kind
    sizes: dict[str, int] = {}  # the most hosts of a service or machine that were in one incident
    weights: dict[str, float] = {}  # the sum, over storms, of how much each thing's alerts pointed at it
    storms: int = 0  # incidents on several hosts

    def company(self, name: str, kind: str) -> float:
        """The chance that this alert of this thing is part of something larger."""
        if (of_kind := self.kinds.get(kind)) is None:
            return 0.5
        chance = (of_kind.in_company + 1) / (of_kind.incidents + 2)
        if (own := self.pairs.get((name, kind))) is None:
            return chance
        return (own.in_company + _KIND_WEIGHT * chance) / (own.incidents + _KIND_WEIGHT)

    def share_of_storms(self, name: str) -> float:
        """In which the thing raised any alert."""
        return own.incidents / (self.storms + 2) if (own := self.pairs.get((name, ANY))) else 0.0

    def times_seen(self, name: str, kind: str) -> int:
        return own.incidents if (own := self.pairs.get((name, kind))) else 0

    def learn(self, alerts: Collection[tuple[Places, str]], weights: Mapping[str, float]) -> None:
        """Take a closed incident: the places and kind of each distinct alert, and each thing's weight."""
        pairs, hosts = set(), defaultdict(set)
        for places, kind in alerts:
            for name in places.names:
                pairs.add((name, kind))
                if name != places.host:
                    hosts[name].add(places.host)
        for name, within in hosts.items():
            self.sizes[name] = max(self.sizes.get(name, 0), len(within))
        if len({places.host for places, _ in alerts}) >= _LEAST_STORM_HOSTS:
            self.storms += 1
            pairs.update([(name, ANY) for name, _ in pairs])
            for name, weight in weights.items():
                self.weights[name] = self.weights.get(name, 0.0) + weight
        for kind in {kind for _, kind in alerts}:
            _count(self.kinds, kind, True)
        for pair in pairs:
            _count(self.pairs, pair, True)
        if len(self.pairs) > _MOST_PAIRS:
            self._forget_the_rarest()

    def learn_alone(self, names: Iterable[str], kind: str) -> None:
        """The same, for the many incidents that are one alert."""
        _count(self.kinds, kind, False)
        for name in names:
            _count(self.pairs, (name, kind), False)
        if len(self.pairs) > _MOST_PAIRS:
            self._forget_the_rarest()

    def _forget_the_rarest(self) -> None:
        """Pods come and go, and each leaves a pair that is never seen again."""
        counts = Counter({pair: habit.incidents for pair, habit in reversed(self.pairs.items())})
        self.pairs = {pair: self.pairs[pair] for pair, _ in reversed(counts.most_common(_MOST_PAIRS // 2))}
        self.kinds = {kind: self.kinds[kind] for _, kind in self.pairs if kind in self.kinds}
        self.weights = {name: self.weights[name] for name, _ in self.pairs if name in self.weights}
        self.sizes = {name: self.sizes[name] for name, _ in self.pairs if name in self.sizes}


def _count(habits: dict[K, Habit], key: K, in_company: bool) -> None:
    if habit := habits.get(key):
        habit.incidents += 1
        if in_company:
            habit.in_company += 1
    else:
        habits[key] = Habit(1, int(in_company))
