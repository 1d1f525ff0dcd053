"""Finding the things that each series is in."""

import math
from functools import lru_cache
from operator import itemgetter

from knockon.core.events import Event
from knockon.core.labels import ESTATE_LABELS
from knockon.core.rules import History, RuleSet
from knockon.core.things import SCOPE_LABELS, Topology, places_of
from knockon.scoring.incidents.groups import Estates, Profile, Thing
from knockon.scoring.incidents.mined import MinedSets
from knockon.scoring.incidents.rates import PRIORS, Company, Level, Rate
from knockon.scoring.incidents.systems import Systems

MOST_THINGS = 100_000
"""Past this many, the half that alerted longest ago is forgotten."""

_MOST_PROFILES = 120_000  # that are kept to be used again
_MOST_DEPENDENCIES = 16  # of one thing
_NO_ESTATES: Estates = frozenset()

_level = itemgetter(0)


class Profiles:
    def __init__(self) -> None:
        self.things: dict[Level, dict[str, Thing]] = {level: {} for level in PRIORS}  # then by name
        self.company: dict[tuple[Level, str], Company] = {}  # by a level and a kind
        self.systems = Systems()
        self.watched_since: float | None = None
        self._profiles: dict[int, Profile] = {}
        self._companies: dict[tuple[str, tuple[Level, ...]], tuple[Company, ...]] = {}  # that profiles share
        self._room = 0  # for things, until they are counted again
        self.replace(RuleSet(rules=[]), Topology())

    def replace(self, mined: RuleSet, topology: Topology) -> None:
        self.topology, self._mined, self._mined_sets = topology, mined, MinedSets(mined)
        self._gaps_s = {(each.host, each.event): each.episode_gap_s for each in mined.flapping}
        self._usual_gaps_s = _usual_gaps_s(mined.history)
        self._profiles.clear()

    def of(self, event: Event, fingerprint: int, now: float) -> Profile:
        if (profile := self._profiles.get(fingerprint)) is None:
            if self._room <= 0:
                self._make_room()
            if len(self._profiles) >= _MOST_PROFILES:
                self._profiles.clear()
                self._companies.clear()
            recurs = event.host in self.things["place"]  # Most pods alert once and are gone.
            profile = self._describe(event, fingerprint, min(event.time, now))
            if recurs:
                self._profiles[fingerprint] = profile
        return profile

    def _describe(self, event: Event, fingerprint: int, time: float) -> Profile:
        host, kind, labels = event.host, event.event, event.labels
        places = places_of(host, labels)
        # A node's own alerts and its pods' meet on one thing, as do a thing's and its dependants'.
        names = places.names
        keys: list[tuple[Level, str]] = [("place", name) for name in names]
        if needs := self._dependencies(names) if self.topology.pairs else []:
            keys += [("dependency", name) for name in needs]
        if kind in self._mined_sets.kinds:
            keys += self._mined_sets.of(event)
        keys.append(("kind", kind))
        if labels:
            if namespace := labels.get("namespace"):
                keys.append(("group", f"namespace {namespace}"))
            for name, label in places.others:
                keys.append(("group", f"{label} {name}"))
            if scope := next(filter(labels.get, SCOPE_LABELS), None):
                keys.append(("scope", f"{scope} {labels[scope]}"))
        keys.append(("fleet", ""))
        if len(names) > 1 or needs or places.service:
            lasting = (
                names if host in self.topology.depends_on or len(names) == 1 else names[1:]
            )  # Pods come and go.
            self.systems.tie([*lasting, *needs, *filter(None, map(labels.get, ("cluster", "namespace")))])
        known = self.things
        things = tuple([known[level].get(name) or self._add(level, name, time) for level, name in keys])
        gap_s = self._gaps_s and (self._gaps_s.get((host, kind)) or self._gaps_s.get((None, kind)))
        return Profile(
            fingerprint,
            places,
            places.subject,
            _estates(tuple(map(labels.get, ESTATE_LABELS))) if labels else _NO_ESTATES,
            things,
            self._company_at(kind, tuple(map(_level, keys))),
            known["kind"][kind],
            min(gap_s or self._mined.episode_gap_s, self._mined.window_s),
        )

    def _dependencies(self, names: tuple[str, ...]) -> list[str]:
        """What these things depend on, and those of them that others depend on."""
        topology = self.topology
        needed = topology.dependants if topology.directed else topology.depends_on
        needs = [each for name in names for each in topology.depends_on.get(name, ())[:_MOST_DEPENDENCIES]]
        return list(dict.fromkeys((*needs, *filter(needed.__contains__, names))))

    def _add(self, level: Level, name: str, time: float) -> Thing:
        if self.watched_since is None:
            self.watched_since = time
        guess_s = self._usual_gaps_s.get(level, math.inf)
        rate = Rate.first_seen(level, name, time, time - self.watched_since, guess_s)
        thing = self.things[level][name] = Thing(rate, PRIORS[level], [])
        self._room -= 1
        return thing

    def _company_at(self, kind: str, levels: tuple[Level, ...]) -> tuple[Company, ...]:
        if (found := self._companies.get(key := (kind, levels))) is None:
            each = (self.company.setdefault((level, kind), Company(PRIORS[level].share)) for level in levels)
            found = self._companies[key] = tuple(each)
        return found

    def _make_room(self) -> None:
        things = [thing for by_name in self.things.values() for thing in by_name.values()]
        if len(things) >= MOST_THINGS:
            things.sort(key=lambda thing: thing.rate.last)
            for thing in things[: MOST_THINGS // 2]:
                thing.recent.clear()
                del self.things[thing.rate.level][thing.rate.name]
            self.company = {key: each for key, each in self.company.items() if key[1] in self.things["kind"]}
            self._profiles.clear()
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
    return frozenset((label, value) for label, value in pairs if value) or _NO_ESTATES
