"""Incidents open, grow, merge, split, resolve and close.

One that has resolved may still reopen, if an alert of it flaps. Once it can no longer, it is closed.
"""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from knockon.core.alerts import STEADY_S, Evidence, Incident, steady_at
from knockon.core.events import Event
from knockon.scoring.incidents.changes import RecentChanges, add_changes, changed_by, may_cause
from knockon.scoring.incidents.flapping import Flappers
from knockon.scoring.incidents.groups import RANK, Group, Member
from knockon.scoring.incidents.locations import Locations
from knockon.scoring.incidents.merging import absorb, divide, gather, standing
from knockon.scoring.predictions.links import RuleLink
from knockon.scoring.timers import Timers

MAX_INCIDENT_EVENTS = 100_000
"""A full incident takes no more; what would have joined it opens the next."""

HOLD_DOWN_S = 60.0
"""An incident resolves this long after its last alert ends, unless it is flapping."""

_CLOSED = Incident(Event(0, "", ""), [], "info", 0, resolved_at=0)


class Incidents:
    def __init__(self, locations: Locations) -> None:
        self.locations, self.changes = locations, RecentChanges()
        self.flappers = Flappers()
        self.groups: dict[Group, None] = {}  # all that are not closed
        self.members: dict[tuple[float, int], Member] = {}  # of those, by time and the series' fingerprint
        self.latest: dict[int, Member] = {}  # of each series
        self.touched: dict[Group, None] = {}  # since they were last published
        self.window_s = 0.0
        self._timers: Timers[Group] = Timers()

    def __iter__(self) -> Iterator[Group]:
        """The open ones, shown or not."""
        return (group for group in self.groups if group.incident.resolved_at is None)

    def find(self, event: Event) -> Member | None:
        """The start that this is, or is an end or a copy of, if it is recent or active."""
        return self.members.get((event.time, event.fingerprint))

    def group_of(self, incident: Incident) -> Group | None:
        member = self.find(incident.events[0])
        return member.group if member and member.group.incident.id == incident.id else None

    def open(self, event: Event, fingerprint: int, until: float, now: float) -> Member:
        """Give a start an incident of its own. Call `watch` once it has had its chance to merge."""
        incident = Incident(event, [event], event.severity, until)
        incident.began = onset = event.time if event.onset is None else event.onset
        if event.lasting and event.end is None:
            incident.active = 1
        location = self.locations.of(event, now)
        group = Group(incident, [], now, (event.host,), location.estates, location.subject, onset)
        if event.severity == "critical":
            group.page(now)
        if self.changes.all:
            add_changes(incident, self.changes.before(event, location.names, self.locations.topology))
        member = self.locations.member(event, onset, fingerprint, location, group, now)
        self.members[event.time, fingerprint] = member
        group.members.append(member)
        if event.end is not None:
            self._hold(member, event.end)
        return member

    def adopt(self, incident: Incident, now: float) -> Group:
        """Keep track of an incident from before a restart."""
        members = [self.open(each, each.fingerprint, 0.0, now or each.time) for each in incident.events]
        for member in members:
            if (latest := self.latest.get(member.fingerprint)) is None or member.onset >= latest.onset:
                self.latest[member.fingerprint] = member
        for each in incident.evidence or ():
            if each.rule and (effect := self.find(each.event)):
                effect.explained = True
        return self.watch(gather(incident, members, self.locations.systems, now))

    def watch(self, group: Group) -> Group:
        """See that it is published, and resolves in time."""
        self.groups[group] = self.touched[group] = None
        if not group.incident.active:
            self._timers.add(group.incident.open_until, group)
        return group

    def can_merge(self, one: Group, other: Group) -> bool:
        return one is not other and len(one.members) + len(other.members) <= MAX_INCIDENT_EVENTS

    def merge(self, one: Group, other: Group, now: float) -> Group:
        """Returns the one that goes on."""
        if one in self.groups and standing(one, now) > standing(other, now):
            return self.merge_into(one, other, now)
        return self.merge_into(other, one, now)

    def merge_into(self, group: Group, gone: Group, now: float) -> Group:
        absorb(group, gone, self.locations.systems, now)
        if gone.announced:
            gone.incident.merged_into = group.incident.id
            self.touched[gone] = None
        self.groups.pop(gone, None)
        self.touched[group] = None
        return group

    def split(self, group: Group, leaving: Collection[Member], now: float) -> tuple[Group, Group]:
        """Returns what stays, under the same id, and the new incident."""
        del self.groups[group]
        stays, leaves = divide(group, leaving, self.locations.systems, now)
        return self.watch(stays), self.watch(leaves)

    def take_repeat(self, old: Member, new: Member) -> bool:
        """An alert is back. Returns whether its incident is open, having reopened it if the alert flaps."""
        group, incident, end = old.group, old.group.incident, old.event.end
        flaps = end is not None and old.event.time < end <= new.onset
        if incident.resolved_at is not None:
            if not flaps or group.dismissed or len(group.members) >= MAX_INCIDENT_EVENTS:
                return False
            incident.resolved_at = incident.acknowledged_by = incident.acknowledged_at = None
            incident.reopened += 1
            group.reopened_at = new.group.opened_at
        if flaps:
            incident.flapping = True
            if new.event.severity == "critical":
                self.flappers.note(new)
            if new.event.end is not None:
                incident.open_until = max(incident.open_until, steady_at(new.event, new.event.end))
        return True

    def note_link(self, link: RuleLink) -> None:
        """Record that a rule explains an event, if its causes ended up in the same incident."""
        effect = self.find(link.effect)
        if effect is None or (incident := effect.group.incident).resolved_at is not None:
            return
        changes = []
        for cause in link.causes:
            if cause.severity == "change":
                changes.append(cause)
            elif (member := self.find(cause)) is None or member.group is not effect.group:
                return
        effect.explained = True
        incident.evidence = incident.evidence or []
        incident.evidence.append(Evidence(link.effect, link.causes, link.rule, link.confidence))
        if changes:
            add_changes(incident, changes)
        self.touched[effect.group] = None

    def note_change(self, change: Event) -> None:
        """A change may be reported after the alerts that it caused."""
        for name in changed_by(change):
            thing = self.locations.things["place"].get(name)
            for member in (each.member for each in thing.recent) if thing else ():
                group = member.group
                if group.incident.resolved_at is None and may_cause(change, member.event):
                    add_changes(group.incident, [change])
                    group.ranked, self.touched[group] = 0, None

    def revise(self, member: Member, event: Event) -> None:
        """Put a later version of its event in its place. A resolved incident stays as it was told."""
        old, member.event, incident = member.event, event, member.group.incident
        if incident.resolved_at is None:
            incident.events[member.index] = event
            if incident.cause is old or incident.cause == old:
                incident.cause = event

    def end(self, member: Member, end: float, now: float, expired: bool = False) -> None:
        group, incident, start = member.group, member.group.incident, member.event
        self.revise(member, replace(start, end=end, expired=expired))
        if incident.resolved_at is not None:
            return
        incident.active -= start.lasting
        self._hold(member, min(end, now))
        self.watch(group)

    def take_copy(self, copy: Event, now: float) -> None:
        """A copy of a start changes nothing, unless it is graver."""
        member = self.find(copy)
        if member is None or RANK[copy.severity] <= RANK[member.event.severity]:
            return
        if (group := member.group).incident.resolved_at is None:
            self.revise(member, replace(member.event, severity=copy.severity))
            group.worsen(copy.severity, now)
            group.ranked, self.touched[group] = 0, None

    def revive(self, member: Member, start: Event) -> None:
        """Take back the end of an event in an open incident."""
        member.group.incident.active += member.event.end is not None
        self.revise(member, start)
        member.group.ranked, self.touched[member.group] = 0, None

    def resolve(self, group: Group, time: float, dismissed: bool = False) -> None:
        """If it is `dismissed`, it does not reopen."""
        group.incident.resolved_at, group.dismissed = time, dismissed
        holds_s = [each.event.time - each.onset for each in group.members if dismissed or each.event.end]
        # An alert that is back within STEADY_S fires only after its hold. Late copies must be known, too.
        group.closes_at = time + max(STEADY_S + max(holds_s), self.window_s) if holds_s else time
        self.touched[group] = None
        if holds_s:
            self._timers.add(group.closes_at, group)

    def advance(self, now: float) -> list[Group]:
        """Resolve what is over. Returns the groups that are due to be closed."""
        if self.changes.all:
            self.changes.forget(now)
        closing: dict[Group, None] = {}
        for group in self._timers.take_due(now):
            incident = group.incident
            if not group.members or (incident.active and incident.resolved_at is None):
                continue
            if incident.resolved_at is None:
                if incident.open_until >= now:
                    self._timers.add(incident.open_until, group)
                    continue
                self.resolve(group, incident.open_until)
            if group.closes_at < now:
                closing[group] = None
        return list(closing)

    def resume(self, group: Group) -> None:
        """See that one which resolved before a restart closes in time."""
        self._timers.add(group.closes_at, group)

    def close(self, group: Group) -> None:
        """Forget it, and let go of its events, which a thing's `recent` might otherwise keep for long."""
        del self.groups[group]
        for member in group.members:
            fingerprint, recent = member.fingerprint, member.things[0].recent
            if self.members.get(key := (member.event.time, fingerprint)) is member:
                del self.members[key]
            if self.latest.get(fingerprint) is member:
                del self.latest[fingerprint]
            if recent and recent[-1].member is member:  # Its host may never alert again.
                recent.pop()
        group.members, group.lesson, group.incident = [], None, _CLOSED

    def _hold(self, member: Member, end: float) -> None:
        """Keep its incident open for a while after its end, and longer if it may well be back."""
        incident = member.group.incident
        flaps = incident.flapping or self.flappers.knows(member)
        if (until := steady_at(member.event, end) if flaps else end + HOLD_DOWN_S) > incident.open_until:
            incident.open_until = until
