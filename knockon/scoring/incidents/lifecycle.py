"""Incidents: they open, grow, merge and resolve."""

from collections.abc import Iterator

from msgspec.structs import replace

from knockon.core.alerts import Evidence, Incident
from knockon.core.events import SEVERITIES, Event
from knockon.scoring.incidents.seen import Seen
from knockon.scoring.predictions.recent_starts import Tracks
from knockon.scoring.timers import Agenda
from knockon.scoring.update import Update

MAX_INCIDENT_EVENTS = 10_000
"""A full incident takes no more; what would have joined it opens the next."""

HOLD_DOWN_S = 60
"""An event that starts again this soon after its end has not recovered, and stays in its incident."""

Occurrence = tuple[float, str, str]

_RANK = {severity: rank for rank, severity in enumerate(SEVERITIES)}


def occurrence(event: Event) -> Occurrence:
    """What a start shares with its end, and with any copy of it."""
    return event.time, event.host, event.event


def is_shown(incident: Incident) -> bool:
    """An `info` event on its own is no incident; it is only kept in case it turns out to be a cause."""
    return incident.severity != "info" or incident.evidence is not None


class Incidents:
    def __init__(self, tracks: Tracks) -> None:
        self.active: dict[Occurrence, Seen] = {}
        self._tracks = tracks
        self._agenda: Agenda[Incident] = Agenda()

    def __iter__(self) -> Iterator[Incident]:
        """The open ones, shown or not."""
        waiting = (*self._agenda, *(seen.incident for seen in self.active.values()))
        return iter({id(each): each for each in waiting if each.resolved_at is None}.values())

    def find(self, event: Event) -> Seen | None:
        """The start of this occurrence, if it is recent or active."""
        return self.active.get(occurrence(event)) or self._tracks.of(event.host, event.event).at(event.time)

    def open(self, event: Event, until: float, update: Update) -> Seen:
        incident = Incident(event, [event], event.severity, until)
        seen = Seen(event.time, event, incident)
        if event.lasting and event.end is None:
            incident.active = 1
            self.active[occurrence(event)] = seen
        else:
            self._agenda.add(until, incident)
        if event.severity != "info":
            update.raised.append(incident)
        return seen

    def join(
        self, event: Event, until: float, related: list[Seen], evidence: list[Evidence], update: Update
    ) -> Seen:
        """Put the event in one incident with the related starts, and with all that is in theirs."""
        incident = related[0].incident if len(related) == 1 else self._unite(related, update)
        if (
            incident is None
            or incident.resolved_at is not None
            or len(incident.events) >= MAX_INCIDENT_EVENTS
        ):
            return self.open(event, until, update)
        seen = Seen(event.time, event, incident)
        incident.events.append(event)
        if until > incident.open_until:
            incident.open_until = until
        if event.lasting and event.end is None:
            incident.active += 1
            self.active[occurrence(event)] = seen
        cause = incident.cause
        if event.time < cause.time or (event.time == cause.time and _explains(event, cause, evidence)):
            incident.cause = event
        if evidence:
            incident.evidence = incident.evidence or []
            incident.evidence += evidence
        if event.severity != incident.severity and _RANK[event.severity] > _RANK[incident.severity]:
            # Whoever acknowledged it had not seen this.
            incident.severity, incident.acknowledged_by = event.severity, None
        if is_shown(incident):
            update.changed.append(incident)
        return seen

    def end(self, seen: Seen, end: float, now: float, update: Update) -> None:
        incident, start = seen.incident, seen.event
        was_active = self.active.pop(occurrence(start), None) is not None
        if incident.resolved_at is not None or start.end is not None:
            return
        seen.event = incident.events[incident.events.index(start)] = replace(start, end=end)
        if incident.cause == start:
            incident.cause = seen.event
        incident.active -= was_active
        incident.open_until = max(incident.open_until, min(end, now) + HOLD_DOWN_S)
        self.watch(incident)
        if is_shown(incident):
            update.changed.append(incident)

    def watch(self, incident: Incident) -> None:
        if not incident.active:
            self._agenda.add(incident.open_until, incident)

    def resolve(self, incident: Incident, now: float, update: Update) -> None:
        if incident.active:
            for event in incident.events:
                self.active.pop(occurrence(event), None)
        incident.resolved_at = now
        if is_shown(incident):
            update.resolved.append(incident)

    def advance(self, now: float, update: Update) -> None:
        for incident in self._agenda.take_due(now):
            if incident.resolved_at is None and not incident.active:
                if incident.open_until < now:
                    self.resolve(incident, incident.open_until, update)
                else:
                    self._agenda.add(incident.open_until, incident)

    def _unite(self, related: list[Seen], update: Update) -> Incident | None:
        united = None
        for seen in related:
            incident = seen.incident
            room = MAX_INCIDENT_EVENTS - (len(united.events) if united else 0)
            if incident is not united and incident.resolved_at is None and len(incident.events) < room:
                united = incident if united is None else self._merge(united, incident, update)
        return united

    def _merge(self, one: Incident, other: Incident, update: Update) -> Incident:
        """The more severe goes on, since that is the one that people have been told of."""
        cause = one.cause if one.cause.time <= other.cause.time else other.cause
        kept, gone = sorted((one, other), key=lambda each: (-_RANK[each.severity], -len(each.events)))
        gone.merged_into, gone.resolved_at = kept.id, max(event.time for event in gone.events)
        if is_shown(gone):
            update.resolved.append(gone)
        kept.cause = cause
        kept.events += gone.events
        kept.open_until = max(kept.open_until, gone.open_until)
        kept.active += gone.active
        if gone.evidence:
            kept.evidence = kept.evidence or []
            kept.evidence += gone.evidence
        for seen in filter(None, map(self.find, gone.events)):
            seen.incident = kept
        return kept


def _explains(event: Event, effect: Event, evidence: list[Evidence]) -> bool:
    """Whether rules lead from `event` to `effect`, and none leads to `event` itself."""
    explained = [each.event for each in evidence if each.rule]
    return effect in explained and event not in explained
