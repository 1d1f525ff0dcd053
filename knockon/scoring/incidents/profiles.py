"""Finding the things that each series is in."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from knockon.core.events import Event, Item
from knockon.core.labels import ESTATE_LABELS
from knockon.core.rules import RuleSet
from knockon.core.things import SCOPE_LABELS, Places, Topology, places_of
from knockon.scoring.incidents.groups import Estates, Profile, Thing
from knockon.scoring.incidents.rates import Level, Rate
from knockon.scoring.incidents.systems import Systems

MOST_THINGS = 120_000
"""Past this many, the half that alerted longest ago is forgotten."""

_MOST_PROFILES = 120_000
_MOST_DEPENDENCIES = 16  # of one alert


class Profiles:
    def __init__(self) -> None:
        self.things: dict[tuple[Level, str], Thing] = {}
        self.systems = Systems()
        self.watched_since: float | None = None
        self._profiles: dict[int, Profile] = {}
        self.replace(RuleSet(rules=[]), Topology())

    def replace(self, mined: RuleSet, topology: Topology) -> None:
        self.topology, self._mined = topology, mined
        self._gaps_s = {(each.host, each.event): each.episode_gap_s for each in mined.flapping}
        self._storms: defaultdict[tuple[str | None, str], list[tuple[Item, str]]] = defaultdict(list)
        for storm in mined.storms:
            name = str(min(storm.items, key=str, default=""))
            for item in storm.items:
                self._storms[item.host, item.event].append((item, name))
        self._profiles.clear()

    def of(self, event: Event, fingerprint: int) -> Profile:
        if (profile := self._profiles.get(fingerprint)) is None:
            self._make_room()
            profile = self._profiles[fingerprint] = self._describe(event, fingerprint)
        return profile

    def _describe(self, event: Event, fingerprint: int) -> Profile:
        places, labels, kind = places_of(event.host, event.labels), event.labels, event.event
        around = [place.name for place in (places.service, *places.machines) if place]
        names = tuple(dict.fromkeys((event.host, *around)))
        needs = [each for name in names for each in self.topology.depends_on.get(name, ())]
        if needs or around:
            cluster = [labels[label] for label in ("cluster", "namespace") if labels.get(label)]
            self.systems.tie([*(around or names), *needs, *cluster])
        keys = dict.fromkeys(self._keys(event, places, names, needs))
        gap_s = self._gaps_s.get((event.host, kind)) or self._gaps_s.get((None, kind))
        return Profile(
            fingerprint,
            places,
            places.service.name if places.service else event.host,
            names,
            _estates(tuple(map(labels.get, ESTATE_LABELS))),
            tuple([self.things.get(key) or self._add(key, event.time) for key in keys]),
            self.things["kind", kind],
            min(gap_s or self._mined.episode_gap_s, self._mined.window_s),
        )

    def _keys(
        self, event: Event, places: Places, names: tuple[str, ...], needs: list[str]
    ) -> Iterator[tuple[Level, str]]:
        # A node's own alerts and its pods' meet on one thing, as do a service's.
        yield from (("place", name) for name in names)
        topology = self.topology
        yield from (("dependency", name) for name in needs[:_MOST_DEPENDENCIES])
        yield from (
            ("dependency", name)
            for name in names
            if name in (topology.dependants if topology.directed else topology.depends_on)
        )
        for host in (event.host, None):
            for item, storm in self._storms.get((host, event.event), ()):
                if item.labels.items() <= event.labels.items():
                    yield "storm", storm
        yield "kind", event.event
        for label in SCOPE_LABELS:
            if value := event.labels.get(label):
                yield "scope", f"{label} {value}"
        yield from (("scope", f"{place.label} {place.name}") for place in places.others)
        yield "fleet", ""

    def _add(self, key: tuple[Level, str], time: float) -> Thing:
        if self.watched_since is None:
            self.watched_since = time
        thing = self.things[key] = Thing(Rate.first_seen(*key, time, time - self.watched_since), [])
        return thing

    def _make_room(self) -> None:
        if len(self.things) >= MOST_THINGS:
            by_age = sorted(self.things.items(), key=lambda item: item[1].rate.last)
            for _, thing in by_age[: MOST_THINGS // 2]:
                thing.recent.clear()
            self.things = dict(by_age[MOST_THINGS // 2 :])
        elif len(self._profiles) < _MOST_PROFILES:
            return
        self._profiles.clear()


@lru_cache(maxsize=1024)
def _estates(values: tuple[str | None, ...]) -> Estates:
    return {label: frozenset([value]) for label, value in zip(ESTATE_LABELS, values, strict=True) if value}
