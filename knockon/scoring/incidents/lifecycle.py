"""Incidents open, grow, merge, split, resolve and close.

One that has resolved may still reopen, if an alert of it flaps. Once it can no longer, it is closed.
"""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from knockon.core.alerts import Evidence, Incident, stable_id
from knockon.core.events import SEVERITIES, Event, Severity
from knockon.scoring.incidents.changes import RecentChanges, add_changes, changed_by, may_cause
from knockon.scoring.incidents.flapping import STEADY_S, Flappers, steady_at
from knockon.scoring.incidents.groups import MOST_HOSTS_COUNTED, Estates, Group, Member
from knockon.scoring.incidents.locations import Locations
from knockon.scoring.predictions.links import RuleLink
from knockon.scoring.timers import Timers

MAX_INCIDENT_EVENTS = 100_000
"""A full incident takes no more; what would have joined it opens the next."""

HOLD_DOWN_S = 60.0
"""An incident resolves this long after its last alert ends, unless it is flapping."""

GROUP_WAIT_S = 30.0
"""How long a default receiver waits before it pages."""

_RANK = {severity: rank for rank, severity in enumerate(SEVERITIES)}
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
            incident.pages, group.page_at = 1, now + GROUP_WAIT_S
        if self.changes.all:
            depends_on = self.locations.topology.depends_on
            needs = (
                [each for name in location.names for each in depends_on.get(name, ())] if depends_on else ()
            )
            if changes := self.changes.before(event, (*location.names, *needs)):
                add_changes(incident, changes)
        member = self.members[event.time, fingerprint] = self.locations.member(
            event, onset, fingerprint, location, group, now
        )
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
        return self._gather(incident, members, now)

    def watch(self, group: Group) -> None:
        """See that it is published, and resolves in time."""
        self.groups[group] = self.touched[group] = None
        if not group.incident.active:
            self._timers.add(group.incident.open_until, group)

    def can_merge(self, one: Group, other: Group) -> bool:
        return one is not other and len(one.members) + len(other.members) <= MAX_INCIDENT_EVENTS

    def merge(self, one: Group, other: Group, now: float) -> Group:
        """The one that people are likelier to have heard of goes on."""
        if one in self.groups and _standing(one, now) > _standing(other, now):
            return self.merge_into(one, other, now)
        return self.merge_into(other, one, now)

    def merge_into(self, group: Group, gone: Group, now: float) -> Group:
        kept, merged = group.incident, gone.incident
        for index, member in enumerate(gone.members, len(group.members)):
            member.group, member.index = group, index
        group.members += gone.members
        kept.events += merged.events
        kept.active += merged.active
        if merged.flapping:
            kept.flapping = True
        if merged.open_until > kept.open_until:
            kept.open_until = merged.open_until
        if (merged.began or 0.0) < (kept.began or 0.0):
            kept.began = merged.began
        if merged.evidence:
            kept.evidence = kept.evidence or []
            kept.evidence += merged.evidence
        if merged.changes and add_changes(kept, merged.changes):
            group.ranked = 0
        if merged.notes:
            kept.notes = tuple(sorted((*kept.notes, *merged.notes), key=lambda note: note.time))
        if merged.confirmed and not kept.confirmed:
            kept.confirmed, kept.confirmed_by, group.ranked = merged.confirmed, merged.confirmed_by, 0
        if gone.extra and not group.extra:
            group.extra = gone.extra
        if gone.page_at is not None:
            self.cancel_page(gone, now)
        kept.pages += merged.pages
        if merged.severity != kept.severity:
            self._worsen(group, merged.severity, now)
        if gone.last_onset > group.last_onset:
            group.last_onset = gone.last_onset
        if group.lone:
            group.lone = (
                gone.lone and group.members[0].kind is gone.members[0].kind and group.hosts == gone.hosts
            )
        self._widen(group, gone.hosts, gone.estates, gone.system)
        merged.resolved_at, gone.members = now, []
        if gone.announced:
            merged.merged_into = kept.id
            self.touched[gone] = None
        self.groups.pop(gone, None)
        self.touched[group] = None
        return group

    def split(self, group: Group, leaving: Collection[Member], now: float) -> tuple[Group, Group]:
        """Returns what stays, under the same id, and the new incident."""
        incident, members = group.incident, group.members
        parts = (
            [each for each in members if each not in leaving],
            [each for each in members if each in leaving],
        )
        fresh_id = stable_id(incident.id, now, *parts[1][0].event.key[1].parts())
        fresh = replace(incident, fixed_id=fresh_id, pages=0, reopened=0, acknowledged_by=None, notes=())
        fresh.confirmed = fresh.confirmed_by = fresh.acknowledged_at = None
        stays, leaves = (
            self._gather(_narrowed(each, [one.event for one in part]), part, now)
            for each, part in zip((incident, fresh), parts, strict=True)
        )
        stays.announced, stays.page_at, stays.opened_at = group.announced, group.page_at, group.opened_at
        if fresh.severity == "critical":
            fresh.pages, leaves.page_at = 1, now + GROUP_WAIT_S
        del self.groups[group]
        group.members = []
        return stays, leaves

    def cancel_page(self, group: Group, now: float) -> None:
        """If its page is still waiting, there will be none."""
        if group.page_at is not None and group.page_at > now:
            group.incident.pages -= 1
            group.page_at = None

    def take_repeat(self, old: Member, new: Member) -> bool:
        """An alert is back. Returns whether its incident is open, having reopened it if the alert flaps."""
        group, incident, end = old.group, old.group.incident, old.event.end
        flaps = end is not None and old.event.time < end <= new.onset
        if incident.resolved_at is not None:
            if not flaps or group.dismissed or len(group.members) >= MAX_INCIDENT_EVENTS:
                return False
            incident.resolved_at = incident.acknowledged_by = incident.acknowledged_at = None
            incident.reopened += 1
            incident.pages += incident.severity == "critical"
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
        if member is None or _RANK[copy.severity] <= _RANK[member.event.severity]:
            return
        if (group := member.group).incident.resolved_at is None:
            self.revise(member, replace(member.event, severity=copy.severity))
            self._worsen(group, copy.severity, now)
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
        if now < self._timers.due:
            return []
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
            if (known := self.members.pop(key := (member.event.time, fingerprint), member)) is not member:
                self.members[key] = known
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

    def _worsen(self, group: Group, severity: Severity, now: float) -> None:
        incident = group.incident
        if _RANK[severity] > _RANK[incident.severity]:
            incident.acknowledged_by = incident.acknowledged_at = None  # Whoever did so had not seen this.
            incident.severity, group.ranked = severity, 0
            if severity == "critical":
                incident.pages, group.page_at = incident.pages + 1, now + GROUP_WAIT_S

    def _gather(self, incident: Incident, members: list[Member], now: float) -> Group:
        """A new group of these members, which are in the order of the incident's events."""
        first = members[0]
        group = Group(incident, members, now, (), first.location.estates, first.location.subject, first.onset)
        for index, member in enumerate(members):
            member.group, member.index, location = group, index, member.location
            group.last_onset = max(group.last_onset, member.onset)
            group.lone = group.lone and member.kind is first.kind and location.host == first.location.host
            self._widen(group, (member.event.host,), location.estates, location.subject)
        self.watch(group)
        return group

    def _widen(self, group: Group, hosts: tuple[str, ...], estates: Estates, system: str) -> None:
        for host in hosts:
            if len(group.hosts) < MOST_HOSTS_COUNTED and host not in group.hosts:
                group.hosts += (host,)
        if estates is not group.estates and not estates <= group.estates:
            group.estates |= estates
        systems = self.locations.systems
        if (
            system != group.system
            and system in systems.parents
            and systems.of(group.system) is None
            and systems.of(system)
        ):
            group.system = system


def _standing(group: Group, now: float) -> tuple[bool, bool, bool, int]:
    known, critical = group.announced or group.opened_at < now, group.incident.severity == "critical"
    paged = critical and (group.page_at is None or group.page_at <= now)
    return paged, known and critical, known, len(group.members)


def _narrowed(incident: Incident, events: list[Event]) -> Incident:
    """Cut the incident down to these of its events."""
    keys = {event.key for event in events}
    incident.events, incident.cause = events, events[0]
    incident.began = min(event.began for event in events)
    incident.severity = max((event.severity for event in events), key=_RANK.__getitem__)
    incident.active = sum(event.lasting and event.end is None for event in events)
    incident.flapping &= len({event.series for event in events}) < len(events)
    incident.evidence = [
        each
        for each in incident.evidence or ()
        if all(event.key in keys or event.severity == "change" for event in (each.event, *each.after))
    ]
    names = {name for event in events for name in changed_by(event)}
    incident.changes = tuple(change for change in incident.changes if changed_by(change) & names)
    return incident
