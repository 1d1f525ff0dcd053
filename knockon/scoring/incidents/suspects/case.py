"""An incident's alerts, arranged by the things that they are in, for each kind of evidence to judge."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count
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

_began, _host, _kind = attrgetter("began"), attrgetter("host"), attrgetter("event")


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
        for name in (f"exported_{self.label}", self.label) if labels else ():
            if name in labels:
                return {name: labels[name]}
        return {}


class Case:
    def __init__(
        self,
        events: Sequence[Event],
        topology: Topology | None = None,
        habits: Habits | None = None,
        changes: Sequence[Event] = (),
        links: Iterable[Evidence] = (),
        places: Sequence[Places] | None = None,
    ) -> None:
        """`links` say which events a rule explains. `places` are those of the events, if they are at hand."""
        self.topology, self.habits = topology or _NO_TOPOLOGY, habits or Habits()
        self.events, self.changes = events, list(changes)
        self.links = [each for each in links if each.rule]
        self.effects = {(link.event.host, link.event.event) for link in self.links}  # by host and kind
        roots = [
            each for link in self.links for each in link.after if (each.host, each.event) not in self.effects
        ]
        # They explain others, and nothing explains them.
        self.roots = sorted(dict.fromkeys(roots), key=_began) if len(roots) > 1 else roots
        self.candidates: dict[str, PossibleCause] = {}
        self.subjects: dict[str, str] = {}  # each host's service, or the host itself
        self.spread: dict[str, int] = {}  # the hosts that show each kind
        places = places or [places_of(each.host, each.labels) for each in events]
        self._arrange(events, places)
        for candidate in self.candidates.values():
            self._weigh(candidate)
        found = map(self.candidates.get, self.subjects)
        self.by_onset = [each for each in found if each]  # the alerting hosts

    def candidate(self, name: str) -> PossibleCause:
        """Made when it is first asked for."""
        if (found := self.candidates.get(name)) is None:
            found = self.candidates[name] = PossibleCause(name, "host", "quiet")
        return found

    def surprise(self, name: str, kind: str) -> float:
        """How rare such an alert is for the thing, in nats: next to nothing if every storm has it."""
        seen = self.habits.times_seen(name, kind)
        nats = math.log((self.habits.storms + 2) / (seen + 1))
        return nats if nats > _LEAST_SURPRISE else _LEAST_SURPRISE

    def _arrange(self, events: Sequence[Event], located: Sequence[Places]) -> None:
        seen: set[tuple[str, str]] = set()
        by_other: dict[Place, list[Event]] = {}
        for _, host, kind, at in sorted(
            zip(map(_began, events), map(_host, events), map(_kind, events), count())
        ):
            event, places = events[at], located[at]
            if event.severity == "change":
                self.changes.append(event)
                continue
            for place in places.others:
                by_other.setdefault(place, []).append(event)
            if (host, kind) in seen:
                continue
            seen.add((host, kind))
            self.subjects.setdefault(host, places.subject)
            spread = self.spread[kind] = self.spread.get(kind, 0) + 1
            # One of very many with the same alert is no suspect, unless something else singles it out.
            if spread <= _MOST_OF_A_KIND or host in self.candidates:
                self._add(event, host, places.label, "host")
            if places.service and places.subject != host:
                self._add(event, places.subject, places.service.label, "service")
            for name, label in places.machines:
                self._add(event, name, label, "machine")
        if by_other:
            self._arrange_others(by_other)

    def _arrange_others(self, by_place: dict[Place, list[Event]]) -> None:
        """An unknown label names a thing if its values hold several hosts each, and no host has two."""
        hosts = {place: {event.host for event in events} for place, events in by_place.items()}
        values = Counter((place.label, host) for place in hosts for host in hosts[place])
        varying = {label for (label, _), times in values.items() if times > 1}
        for place, events in by_place.items():
            if len(hosts[place]) > 1 and place.label not in varying and place.name not in self.candidates:
                for event in events:
                    self._add(event, *place, "other")

    def _add(self, event: Event, name: str, label: str, role: Role) -> None:
        if (found := self.candidates.get(name)) is None:
            self.candidates[name] = PossibleCause(
                name, label, role, {event.event: {event.host: event}}, {event.host}, event
            )
        else:
            found.alerts.setdefault(event.event, {}).setdefault(event.host, event)
            found.hosts.add(event.host)

    def _weigh(self, candidate: PossibleCause) -> None:
        """Rarity over spread. A thing with hosts in it counts as far as all of them show the alert."""
        name, habits, weights = candidate.name, self.habits, candidate.weights
        subject = self.subjects.get(name, name)
        for kind, hosts in candidate.alerts.items():
            weight = self.surprise(name, kind)
            if subject != name:  # A new pod has no past, but its service has.
                weight = (weight + self.surprise(subject, kind)) / 2.0
            weight *= habits.company(subject, kind)
            if name not in hosts:
                size = max(len(candidate.hosts) - (name in candidate.hosts), habits.sizes.get(name, 0))
                weight *= len(hosts) / (size + 0.5)
            weights[kind] = weight * (len(hosts) / self.spread[kind]) ** 1.5
        for weight in sorted(weights.values()):
            candidate.weight = weight + _FURTHER_KIND * candidate.weight


class SuspectEvidence(Protocol):
    def log_odds(self, case: Case) -> dict[str, float]:
        """For each thing of which this kind has something to say, by name. It may name a new, quiet one."""

    def sentence(self, case: Case, candidate: PossibleCause) -> str:
        """Why, for a thing whose log odds are above 0."""
