"""Finding the things that each series is in."""

import math
from collections import defaultdict
from collections.abc import Hashable
from functools import lru_cache

from knockon.core.events import Event, Item, Labels
from knockon.core.labels import ESTATE_LABELS
from knockon.core.rules import History, RuleSet
from knockon.core.things import SCOPE_LABELS, Place, Places, Topology, places_of
from knockon.scoring.incidents.groups import Estates, Profile, Thing
from knockon.scoring.incidents.rates import PRIORS, Company, Level, Rate
from knockon.scoring.incidents.systems import Systems

MOST_THINGS = 100_000
"""Past this many, the half that alerted longest ago is forgotten."""

_MOST_PROFILES = 60_000
_MOST_SCOPES = 2
_MOST_DEPENDENCIES = 16  # of one alert

_Around = tuple[tuple[str, ...], tuple[Thing, ...], tuple[Company, ...]]
"""The names of a host's service and machines, and the things that an alert has whatever its host."""


class Profiles:
    def __init__(self) -> None:
        self.things: dict[tuple[Level, str], Thing] = {}
        self.company: dict[tuple[Level, str], Company] = {}  # by a level and a kind
        self.systems = Systems()
        self.watched_since: float | None = None
        self._profiles: dict[int, Profile] = {}
        self._around: dict[Hashable, _Around] = {}
        self.replace(RuleSet(rules=[]), Topology())

    def replace(self, mined: RuleSet, topology: Topology) -> None:
        self.topology, self._mined = topology, mined
        self._gaps_s = {(each.host, each.event): each.episode_gap_s for each in mined.flapping}
        self._usual_gaps_s = _usual_gaps_s(mined.history)
        self._storms: defaultdict[tuple[str | None, str], list[tuple[Item, str]]] = defaultdict(list)
        for storm in mined.storms:
            name = str(min(storm.items, key=str, default=""))
            for item in storm.items:
                self._storms[item.host, item.event].append((item, name))
        self._profiles.clear()
        self._around.clear()

    def of(self, event: Event, fingerprint: int) -> Profile:
        if (profile := self._profiles.get(fingerprint)) is None:
            self._make_room()
            profile = self._profiles[fingerprint] = self._describe(event, fingerprint)
        return profile

    def _describe(self, event: Event, fingerprint: int) -> Profile:
        host, kind, labels = event.host, event.event, event.labels
        places = places_of(host, labels)
        estates = _estates(tuple(map(labels.get, ESTATE_LABELS)))
        scope = labels.get("namespace"), labels.get("team")
        # Hosts come and go, but what lies around them is much the same for many.
        key = kind, *places[1:], estates, scope
        names, around, company = self._around.get(key) or self._describe_around(key, places, event)
        things = self._place_things(host, event) if host not in names else []
        for item, storm in (*self._storms.get((host, kind), ()), *self._storms.get((None, kind), ())):
            if item.labels.items() <= labels.items():
                things.append(self._thing("storm", storm, event))
        things = [thing for thing in dict.fromkeys(things) if thing not in around]
        gap_s = self._gaps_s.get((host, kind)) or self._gaps_s.get((None, kind))
        if host in self.topology.depends_on and not names:
            self.systems.tie([host, *self.topology.depends_on[host]])
        return Profile(
            fingerprint,
            places,
            places.service.name if places.service else host,
            names if host in names else (host, *names),
            estates,
            (*things, *around),
            (*[self._company(thing.rate.level, kind) for thing in things], *company),
            self.things["kind", kind],
            min(gap_s or self._mined.episode_gap_s, self._mined.window_s),
        )

    def _describe_around(self, key: Hashable, places: Places, event: Event) -> _Around:
        labels = event.labels
        names = tuple(dict.fromkeys(place.name for place in (places.service, *places.machines) if place))
        if names:
            needs = [each for name in names for each in self.topology.depends_on.get(name, ())]
            self.systems.tie([*names, *needs, *filter(None, map(labels.get, ("cluster", "namespace")))])
        things = [thing for name in names for thing in self._place_things(name, event)]
        things.append(self._thing("kind", event.event, event))
        scopes = [Place(labels[label], label) for label in _narrowest_scopes(labels)]
        things += (
            self._thing("scope", f"{each.label} {each.name}", event) for each in (*scopes, *places.others)
        )
        things = list(dict.fromkeys((*things, self._thing("fleet", "", event))))
        company = tuple(self._company(thing.rate.level, event.event) for thing in things)
        around = self._around[key] = names, tuple(things), company
        return around

    def _place_things(self, name: str, event: Event) -> list[Thing]:
        """A node's own alerts and its pods' meet on one thing, as do a thing's and its dependants'."""
        topology = self.topology
        needs = topology.depends_on.get(name, [])[:_MOST_DEPENDENCIES]
        if name in (topology.dependants if topology.directed else topology.depends_on):
            needs.append(name)
        return [
            self._thing("place", name, event),
            *[self._thing("dependency", each, event) for each in needs],
        ]

    def _thing(self, level: Level, name: str, event: Event) -> Thing:
        return self.things.get((level, name)) or self._add((level, name), event.time)

    def _add(self, key: tuple[Level, str], time: float) -> Thing:
        if self.watched_since is None:
            self.watched_since = time
        rate = Rate.first_seen(
            *key, time, time - self.watched_since, self._usual_gaps_s.get(key[0], math.inf)
        )
        thing = self.things[key] = Thing(rate, PRIORS[rate.level], [])
        return thing

    def _company(self, level: Level, kind: str) -> Company:
        if (company := self.company.get((level, kind))) is None:
            company = self.company[level, kind] = Company(PRIORS[level].share)
        return company

    def _make_room(self) -> None:
        if len(self.things) >= MOST_THINGS:
            by_age = sorted(self.things.items(), key=lambda item: item[1].rate.last)
            for _, thing in by_age[: MOST_THINGS // 2]:
                thing.recent.clear()
            self.things = dict(by_age[MOST_THINGS // 2 :])
            self.company = {
                key: each for key, each in self.company.items() if ("kind", key[1]) in self.things
            }
        elif len(self._profiles) < _MOST_PROFILES:
            return
        self._profiles.clear()
        self._around.clear()


def _narrowest_scopes(labels: Labels) -> list[str]:
    return [label for label in SCOPE_LABELS if labels.get(label)][:_MOST_SCOPES]


def _usual_gaps_s(history: History | None) -> dict[Level, float]:
    """Without the mined history, the first minutes of a busy fleet could not be told from a storm."""
    if history is None or not history.events or not history.hosts:
        return {}
    gap_s = max((history.last - history.first).total_seconds(), 1.0) / history.events
    on_a_host_s = gap_s * history.hosts
    kind_s = gap_s * max(history.items / history.hosts, 1.0)
    return {"fleet": gap_s, "scope": gap_s, "kind": kind_s, "place": on_a_host_s, "dependency": on_a_host_s}


@lru_cache(maxsize=1024)
def _estates(values: tuple[str | None, ...]) -> Estates:
    return frozenset((label, value) for label, value in zip(ESTATE_LABELS, values, strict=True) if value)
