"""An incident's alerts, arranged by the things that they are in, for each kind of evidence to judge."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Literal, Protocol

from msgspec import Struct

from knockon.core.alerts import Evidence
from knockon.core.events import Event, Labels
from knockon.core.things import Place, Places, Topology, places_of
from knockon.scoring.incidents.habits import Habits

Role = Literal["host", "service", "machine", "other", "quiet"]
"""A `quiet` thing has raised no alert: the topology or a change points at it."""

_NO_TOPOLOGY = Topology()
_LEAST_SURPRISE = 0.05
_MOST_OF_A_KIND = 200
_FURTHER_KIND = 0.85  # each counts this much less than the one before, since many measure the same thing

_began = attrgetter("began")


class PossibleCause(Struct, eq=False, gc=False):
    """A thing that may be the cause."""

    name: str
    label: str
    role: Role
    alerts: dict[str, dict[str, Event]] = {}  # the first of each kind, by host
    hosts: set[str] = set()
    first: Event | None = None  # by onset
    weights: dict[str, float] = {}  # how much each kind of its alerts points at it
    weight: float = 0.0  # and all together

    @property
    def labels(self) -> Labels:
        """The label that picks it out, as its alerts have it."""
        labels = self.first.labels if self.first else {}
        for name in (f"exported_{self.label}", self.label):
            if name in labels:
                return {name: labels[name]}
        return {}


class Case:
    def __init__(
        self,
        events: Iterable[Event],
        topology: Topology | None = None,
        habits: Habits | None = None,
        changes: Sequence[Event] = (),
        links: Iterable[Evidence] = (),
        places: Iterable[Places] | None = None,
    ) -> None:
        """`links` say which events a rule explains. `places` are those of the events, if they are at hand."""
        events = list(events)
        self.topology, self.habits = topology or _NO_TOPOLOGY, habits or Habits()
        self.changes = [*changes, *[each for each in events if each.severity == "change"]]
        self.links = [each for each in links if each.rule]
        self.effects = {(link.event.host, link.event.event) for link in self.links}  # by host and kind
        causes = [each for link in self.links for each in link.after]
        roots = {each: None for each in causes if (each.host, each.event) not in self.effects}
        self.roots = sorted(roots, key=_began)  # they explain others, and nothing explains them
        self.candidates: dict[str, PossibleCause] = {}
        self.subjects: dict[str, str] = {}  # each host's service, or the host itself
        self.spread: dict[str, int] = {}  # the hosts that show each kind
        located = zip(events, places or (places_of(each.host, each.labels) for each in events), strict=True)
        self._arrange(sorted(located, key=lambda pair: (pair[0].began, pair[0].host, pair[0].event)))
        for candidate in self.candidates.values():
            self._weigh(candidate)
        found = map(self.candidates.get, self.subjects)
        self.by_onset = [each for each in found if each and each.first]  # the alerting hosts

    def candidate(self, name: str, label: str = "host", role: Role = "quiet") -> PossibleCause:
        """Made when it is first asked for."""
        if (found := self.candidates.get(name)) is None:
            found = self.candidates[name] = PossibleCause(name, label, role)
        return found

    def surprise(self, name: str, kind: str) -> float:
        """How rare such an alert is for the thing, in nats: next to nothing if every storm has it."""
        seen = self.habits.times_seen(name, kind)
        return max(math.log((self.habits.storms + 2) / (seen + 1)), _LEAST_SURPRISE)

    def _arrange(self, located: Iterable[tuple[Event, Places]]) -> None:
        seen: set[tuple[str, str]] = set()
        by_other: defaultdict[Place, list[Event]] = defaultdict(list)
        for event, places in located:
            if event.severity == "change":
                continue
            host = places.host
            self.subjects.setdefault(host, places.subject)
            for place in places.others:
                by_other[place].append(event)
            if (host, event.event) in seen:
                continue
            seen.add((host, event.event))
            spread = self.spread[event.event] = self.spread.get(event.event, 0) + 1
            # One of very many with the same alert is no suspect, unless something else singles it out.
            if spread <= _MOST_OF_A_KIND or host in self.candidates:
                _add(self.candidate(host, places.label, "host"), event)
            if places.service and places.subject != host:
                _add(self.candidate(places.subject, places.service.label, "service"), event)
            for name, label in places.machines:
                _add(self.candidate(name, label, "machine"), event)
        if by_other:
            self._arrange_others(by_other)

    def _arrange_others(self, by_place: dict[Place, list[Event]]) -> None:
        """An unknown label names a thing if its values hold several hosts each, and no host has two."""
        hosts = {place: {event.host for event in events} for place, events in by_place.items()}
        values = Counter((place.label, host) for place in hosts for host in hosts[place])
        varying = {label for (label, _), count in values.items() if count > 1}
        for place, events in by_place.items():
            if len(hosts[place]) > 1 and place.label not in varying and place.name not in self.candidates:
                for event in events:
                    _add(self.candidate(*place, "other"), event)

    def _weigh(self, candidate: PossibleCause) -> None:
        """Rarity over spread. A thing with hosts in it counts as far as all of them show the alert."""
        name, habits = candidate.name, self.habits
        size = max(len(candidate.hosts) - (name in candidate.hosts), habits.sizes.get(name, 0))
        subject = self.subjects.get(name, name)
        for kind, hosts in candidate.alerts.items():
            rarity = self.surprise(name, kind)
            if subject != name:  # A new pod has no past, but its service has.
                rarity = (rarity + self.surprise(subject, kind)) / 2
            coverage = 1.0 if name in hosts else len(hosts) / (size + 0.5)
            share = len(hosts) / self.spread[kind]
            candidate.weights[kind] = rarity * habits.company(subject, kind) * coverage * share**1.5
        heaviest_first = sorted(candidate.weights.values(), reverse=True)
        candidate.weight = sum([weight * _FURTHER_KIND**place for place, weight in enumerate(heaviest_first)])


def _add(candidate: PossibleCause, event: Event) -> None:
    candidate.alerts.setdefault(event.event, {}).setdefault(event.host, event)
    candidate.hosts.add(event.host)
    candidate.first = candidate.first or event


class SuspectEvidence(Protocol):
    def log_odds(self, case: Case) -> dict[str, float]:
        """For each thing of which this kind has something to say, by name. It may name a new, quiet one."""

    def sentence(self, case: Case, candidate: PossibleCause) -> str:
        """Why, for a thing whose log odds are above 0."""
