"""Incidents as the scorer sees them: events go in, and ranked incidents come out."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from knockon.core.alerts import Incident, Note, stable_id
from knockon.core.errors import Conflict, InputError
from knockon.core.events import Event, EventKey
from knockon.core.names import MAX_NAME_LENGTH
from knockon.core.rules import RuleSet
from knockon.core.things import Topology
from knockon.scoring.incidents.diagnosis import Diagnosis
from knockon.scoring.incidents.grouper import AlertGrouper
from knockon.scoring.incidents.groups import Group, is_shown
from knockon.scoring.incidents.habits import Habits
from knockon.scoring.incidents.lifecycle import HOLD_DOWN_S, Incidents
from knockon.scoring.incidents.locations import Locations
from knockon.scoring.incidents.state import TrackerState, load, save
from knockon.scoring.incidents.suspects.case import SuspectEvidence
from knockon.scoring.predictions.links import RuleLink
from knockon.scoring.update import Update

MAX_NOTES, MAX_NOTE_LENGTH = 100, 10_000  # on one incident

_RANKED_A_SECOND = 2000  # events; ranking may take that much of the scorer's time
_COST_OF_AN_INCIDENT = 20  # in events, beside its own
_LARGE = 1000  # events: such an incident also rests between two rankings, a second for each so many
_MUCH_LARGER = 8  # a smaller one that has grown this many times is ranked at once


class IncidentTracker:
    def __init__(self) -> None:
        self.locations, self.habits = Locations(), Habits()
        self.lifecycle = Incidents(self.locations)
        self.grouper = AlertGrouper(self.lifecycle)
        self.diagnosis = Diagnosis(self.locations, self.habits)
        self._stale: dict[Group, float] = {}  # and when each is to be ranked
        self.names_causes = True  # A replay that only counts pages is quicker without.
        self._replaying = False
        self._now = 0.0
        self._credit = 0.0  # how many events may be ranked now

    def replace(self, mined: RuleSet, topology: Topology) -> None:
        self.locations.replace(mined, topology)
        self.lifecycle.window_s = float(mined.window_s)

    def start_replay(self) -> None:
        """Rank and report an incident only as it closes, and keep nothing that only pages show."""
        self._replaying, self.grouper.explains, self.diagnosis.finds_similar = True, False, False

    def is_new(self, event: Event, fingerprint: int) -> bool:
        if event.severity == "change":
            return self.lifecycle.changes.add(event)
        return (event.time, fingerprint) not in self.lifecycle.members

    def add(
        self, event: Event, fingerprint: int, links: Sequence[RuleLink], waits: bool, now: float
    ) -> Group | None:
        """Take a new start. If it `waits`, its incident stays open for a window."""
        lifecycle = self.lifecycle
        if event.severity == "change":
            lifecycle.note_change(event)
            for link in links:
                lifecycle.note_link(link)
            return None
        until = (event.time if event.time < now else now) + (lifecycle.window_s if waits else HOLD_DOWN_S)
        member = lifecycle.open(event, fingerprint, until, now)
        own = member.group
        self.grouper.assign(member, links, now)
        if member.group is own:
            lifecycle.watch(own)
        return member.group

    def add_active(self, event: Event, after: str | None, now: float) -> None:
        """Take a start that is too old or too new for rules. `after` is the id of its last incident."""
        if earlier := self.lifecycle.find(event):
            if earlier.group.incident.resolved_at is None:
                self.lifecycle.revive(earlier, event)
                return
            earlier.group.dismissed = True  # or the event could be in two open incidents
        group = self.add(event, event.fingerprint, (), False, now)
        if after and group and not group.announced and not group.returned:
            group.returned = True
            group.incident.fixed_id = stable_id(after, event.time, *event.series.parts())

    def recent_events(self) -> Iterator[Event]:
        yield from self.lifecycle.changes.all
        yield from (member.event for member in self.lifecycle.members.values())

    def shown(self) -> Iterator[Incident]:
        return filter(is_shown, (group.incident for group in self.lifecycle))

    def id_of_any(self, events: Iterable[Event]) -> str | None:
        """Of the open incident that holds the first of these events that any holds."""
        for member in filter(None, map(self.lifecycle.find, events)):
            if (incident := member.group.incident).resolved_at is None and is_shown(incident):
                return incident.id
        return None

    def advance(self, now: float, update: Update) -> None:
        closing = self.lifecycle.advance(now)
        if self._replaying:
            self.lifecycle.touched.clear()
        else:
            self.publish(now, update)
        if closing:
            self._close(closing, update)

    def finish(self, update: Update) -> None:
        """The replay is over."""
        for group in self.lifecycle:
            self.lifecycle.resolve(group, group.incident.open_until)
        self._close(list(self.lifecycle.groups), update)

    def publish(self, now: float, update: Update) -> None:
        """Put each incident that has changed in the update, ranked again unless that would cost too much."""
        self._credit = min(self._credit + abs(now - self._now) * _RANKED_A_SECOND, _RANKED_A_SECOND)
        self._now, touched = now, self.lifecycle.touched
        if not (touched or self._stale):
            return
        for group in touched:
            size, incident = len(group.members), group.incident
            if size and size != group.ranked and is_shown(incident):
                self._stale.setdefault(group, now + size / _LARGE if size >= _LARGE else now)
                has_grown = _MUCH_LARGER * group.ranked <= min(size, _LARGE)
                if has_grown or incident.resolved_at is not None:
                    self._rank(group)
        for group in list(islice(self._stale, _RANKED_A_SECOND // _COST_OF_AN_INCIDENT)):
            if not group.members:
                del self._stale[group]
            elif self._credit <= 0:
                break
            elif self._stale[group] <= now:
                self._rank(group)
                touched[group] = None
        for group in touched:
            incident = group.incident
            if is_shown(incident) and (group.members or incident.merged_into):
                incident.window_s = self.lifecycle.window_s
                if incident.resolved_at is not None:
                    update.resolved.append(incident)
                else:
                    (update.changed if group.announced else update.raised).append(incident)
                group.announced = True
        touched.clear()

    def rank(self, incident: Incident) -> None:
        group = self.lifecycle.group_of(incident)
        if group and group in self._stale and len(group.members) < _LARGE:
            self._rank(group)
            self.lifecycle.touched[group] = None

    def weigh(self, incident: Incident, evidence: Sequence[SuspectEvidence]) -> None:
        group, before = self.lifecycle.group_of(incident), incident.suspects
        if group and group.incident.resolved_at is None:
            group.extra = evidence
            self._rank(group)
            if incident.suspects != before:
                self.lifecycle.touched[group] = None

    def acknowledged(self, incident: Incident) -> None:
        if group := self.lifecycle.group_of(incident):
            group.cancel_page(self._now)

    def dismiss(self, incident: Incident, by: str | None, now: float) -> bool:
        """Resolve it by hand. Returns whether it had itself come back from such a resolve."""
        group = self._open_group(incident)
        incident.resolved_by = by
        self.lifecycle.resolve(group, now, dismissed=True)
        return group.returned

    def split(self, incident: Incident, keys: Collection[EventKey], now: float) -> None:
        group, wanted = self._open_group(incident), set(keys)
        leaving = {member for member in group.members if member.event.key in wanted}
        if len(leaving) < len(wanted):
            raise InputError("some of the events to split off are not in this incident")
        if not 0 < len(leaving) < len(group.members):
            raise InputError("choose some of the incident's events to split off, but not all of them")
        stays, leaves = self.lifecycle.split(group, leaving, now)
        self._stale.pop(group, None)
        self.grouper.corrections.learn(stays.members, leaves.members, together=False)

    def merge(self, incident: Incident, other: Incident, now: float) -> None:
        group, gone = self._open_group(incident), self._open_group(other)
        if not self.lifecycle.can_merge(group, gone):
            raise InputError("an incident cannot be merged with itself, nor past the limit on its events")
        self.grouper.corrections.learn(group.members, gone.members, together=True)
        self.lifecycle.merge_into(group, gone, now).ranked = 0

    def confirm(self, incident: Incident, name: str, by: str) -> Incident:
        if not 0 < len(name := name.strip()) <= MAX_NAME_LENGTH:
            raise InputError(f"the name of a cause has 1 to {MAX_NAME_LENGTH} characters")
        incident = self._current(incident)
        incident.confirmed, incident.confirmed_by = name, by
        self.diagnosis.confirm(incident)
        return incident

    def add_note(self, incident: Incident, text: str, by: str, now: float) -> Incident:
        if not 0 < len(text := text.strip()) <= MAX_NOTE_LENGTH:
            raise InputError(f"a note has 1 to {MAX_NOTE_LENGTH:,} characters")
        if len((incident := self._current(incident)).notes) >= MAX_NOTES:
            raise InputError(f"an incident takes at most {MAX_NOTES} notes")
        incident.notes += (Note(now, by, text),)
        return incident

    def state(self) -> TrackerState:
        return save(self.lifecycle, self.habits, self.grouper, self.diagnosis.past)

    def restore(self, saved: TrackerState) -> None:
        load(saved, self.lifecycle, self.habits, self.grouper, self.diagnosis.past)
        for group in self.lifecycle:
            if group.ranked != len(group.members) and is_shown(group.incident):
                self._rank(group)

    def _rank(self, group: Group) -> None:
        if self.diagnosis.update(group):
            cost = _COST_OF_AN_INCIDENT + len(group.members)
            self._credit = max(self._credit - cost, -_RANKED_A_SECOND)
        self._stale.pop(group, None)

    def _close(self, groups: Iterable[Group], update: Update) -> None:
        for group in groups:
            if self._replaying and is_shown(group.incident):
                update.resolved.append(group.incident)
                if self.names_causes:
                    self.diagnosis.update(group)
            if self.names_causes:
                self.diagnosis.learn(group)
            self.lifecycle.close(group)

    def _open_group(self, incident: Incident) -> Group:
        group = self.lifecycle.group_of(incident)
        if group is None or group.incident.resolved_at is not None:
            raise Conflict("the incident is no longer open")
        return group

    def _current(self, incident: Incident) -> Incident:
        """The scorer's own record of it, if it still has one."""
        return group.incident if (group := self.lifecycle.group_of(incident)) else incident
