"""Finding the things that each alert is in."""

import math
from functools import lru_cache
from operator import attrgetter
from typing import Any

from msgspec.structs import astuple

from knockon.core.events import Event, Labels
from knockon.core.labels import ESTATE_LABELS
from knockon.core.rules import History, RuleSet
from knockon.core.things import SCOPE_LABELS, Topology, places_of, placing_values
from knockon.scoring.incidents.groups import NO_ESTATES, Estates, Group, Location, Member, Thing
from knockon.scoring.incidents.mined import MinedSets
from knockon.scoring.incidents.rates import PRIORS, Company, Level, first_guess
from knockon.scoring.incidents.systems import Systems

MOST_THINGS = 100_000
"""Past this many, the half that alerted longest ago is forgotten."""

_MOST_LOCATIONS = 50_000  # that are kept to be used again
_MOST_DEPENDENCIES = 16  # of one thing

_level = attrgetter("level")


class Locations:
    def __init__(self) -> None:
        self.things: dict[Level, dict[str, Thing]] = {level: {} for level in PRIORS}  # then by name
        self.company: dict[tuple[Level, str], Company] = {}  # by a level and a kind
        self.systems = Systems()
        self.watched_since: float | None = None
        self._known: dict[str | int, Location] = {}  # by host, or by a hash that takes in its labels
        self._companies: dict[tuple[Level, ...], dict[str, tuple[Company, ...]]] = {}
        self._room = 0  # for things, until they are counted again
        self.replace(RuleSet(rules=[]), Topology())

    def replace(self, mined: RuleSet, topology: Topology) -> None:
        self.topology, self._mined, self._mined_sets = topology, mined, MinedSets(mined)
        self._gaps_s = {(each.host, each.event): each.episode_gap_s for each in mined.flapping}
        self._usual_gaps_s = _usual_gaps_s(mined.history)
        self._known.clear()

    def of(self, event: Event, now: float) -> Location:
        if self._room <= 0:
            self._make_room()
        key: str | int = event.host
        if labels := event.labels:
            names = tuple(labels)
            key = hash((key, names, placing_values(names)(labels)))
        if (location := self._known.get(key)) is None:
            if len(self._known) >= _MOST_LOCATIONS:
                self._known.clear()
            location = self._known[key] = self._locate(event.host, labels, min(event.time, now))
        return location

    def member(
        self, event: Event, onset: float, fingerprint: int, location: Location, group: Group, now: float
    ) -> Member:
        """The event with all of its things, as the next member of the group."""
        name = event.event
        kind = self.things["kind"].get(name) or self._thing("kind", name, min(event.time, now))
        if name in self._mined_sets.kinds and (sets := self._mined_sets.of(event)):
            mined = [self._thing(level, each, min(event.time, now)) for level, each in sets]
            things = (*location.narrow, *mined, kind, *location.wide)
            company = self._company_on(things, name)
        else:
            things = (*location.narrow, kind, *location.wide)
            if not (company := location.companies.get(name, ())):
                company = location.companies[name] = self._company_on(things, name)
        return Member(event, onset, fingerprint, location, kind, things, company, group, len(group.members))

    def episode_gap_s(self, event: Event) -> float:
        """An event with no end that comes again within this is a repeat."""
        gaps_s = self._gaps_s
        own_s = gaps_s and (gaps_s.get((event.host, event.event)) or gaps_s.get((None, event.event)))
        return min(own_s or self._mined.episode_gap_s, self._mined.window_s)

    def _locate(self, host: str, labels: Labels, time: float) -> Location:
        places = places_of(host, labels)
        # A node's own alerts and its pods' meet on one thing, as do a thing's and its dependants'.
        names, thing = places.names, self._thing
        narrow = [thing("place", name, time) for name in names]
        if needs := self._dependencies(names) if self.topology.pairs else []:
            narrow += [thing("dependency", name, time) for name in needs]
        wide = [thing("group", f"{label} {name}", time) for name, label in places.others]
        if namespace := labels.get("namespace"):
            wide.insert(0, thing("group", f"namespace {namespace}", time))
        if labels and (scope := next(filter(labels.get, SCOPE_LABELS), None)):
            wide.append(thing("scope", f"{scope} {labels[scope]}", time))
        wide.append(thing("fleet", "", time))
        if len(names) > 1 or needs or places.service:
            is_pod = len(names) > 1 and host not in self.topology.depends_on  # Pods come and go.
            scopes = filter(None, (labels.get("cluster"), namespace))
            self.systems.tie([*(names[1:] if is_pod else names), *needs, *scopes])
        estates = _estates(tuple(map(labels.get, ESTATE_LABELS))) if labels else NO_ESTATES
        companies = self._companies.setdefault(tuple(map(_level, narrow + wide)), {})
        fields: tuple[Any, ...] = (*astuple(places), estates, tuple(narrow), tuple(wide), companies)
        return Location(*fields)

    def _dependencies(self, names: tuple[str, ...]) -> list[str]:
        """What these things depend on, and those of them that others depend on."""
        topology = self.topology
        needed = topology.dependants if topology.directed else topology.depends_on
        needs = [each for name in names for each in topology.depends_on.get(name, ())[:_MOST_DEPENDENCIES]]
        return list(dict.fromkeys((*needs, *filter(needed.__contains__, names))))

    def _thing(self, level: Level, name: str, time: float) -> Thing:
        """Made when it is first asked for."""
        if (thing := self.things[level].get(name)) is None:
            if self.watched_since is None:
                self.watched_since = time
            guess = first_guess(level, time - self.watched_since, self._usual_gaps_s.get(level, math.inf))
            thing = self.things[level][name] = Thing(
                level, name, time, *guess, prior=PRIORS[level], recent=[]
            )
            self._room -= 1
        return thing

    def _company_on(self, things: tuple[Thing, ...], kind: str) -> tuple[Company, ...]:
        known = self.company
        return tuple([known.setdefault((each.level, kind), Company(each.prior.share)) for each in things])

    def _make_room(self) -> None:
        things = [thing for by_name in self.things.values() for thing in by_name.values()]
        if len(things) >= MOST_THINGS:
            things.sort(key=lambda thing: thing.last)
            for thing in things[: MOST_THINGS // 2]:
                thing.recent.clear()
                del self.things[thing.level][thing.name]
            self.company = {key: each for key, each in self.company.items() if key[1] in self.things["kind"]}
            self._known.clear()
            self._companies.clear()
        self._room = MOST_THINGS - sum(map(len, self.things.values()))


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
    pairs = zip(ESTATE_LABELS, values, strict=True)
    return frozenset((label, value) for label, value in pairs if value) or NO_ESTATES
