"""What becomes of incidents' events, pages and notes when they are merged or split."""

from collections.abc import Collection

from msgspec.structs import replace

from knockon.core.alerts import Incident, stable_id, steady_at
from knockon.core.events import Event
from knockon.scoring.incidents.changes import add_changes, changed_by
from knockon.scoring.incidents.groups import RANK, Estates, Group, Member
from knockon.scoring.incidents.systems import Systems

_MOST_HOSTS_COUNTED = 10


def standing(group: Group, now: float) -> tuple[bool, bool, bool, int]:
    """Of two that merge, the one with the higher goes on: people are likelier to have heard of it."""
    known, critical = group.announced or group.opened_at < now, group.incident.severity == "critical"
    paged = critical and (group.page_at is None or group.page_at <= now)
    return paged, known and critical, known, len(group.members)


def absorb(group: Group, gone: Group, systems: Systems, now: float) -> None:
    """Move all that `gone` holds to `group`."""
    kept, merged = group.incident, gone.incident
    for index, member in enumerate(gone.members, len(group.members)):
        member.group, member.index = group, index
    if merged.pages and not _has_recovered(group, now):
        gone.cancel_page(now)
    kept.pages += merged.pages
    if group.lone:
        group.lone = gone.lone and group.members[0].kind is gone.members[0].kind and group.hosts == gone.hosts
    group.members += gone.members
    kept.events += merged.events
    kept.active += merged.active
    if merged.flapping:
        kept.flapping = True
    if merged.open_until > kept.open_until:
        kept.open_until = merged.open_until
    if (merged.began or 0.0) < (kept.began or 0.0):
        kept.began = merged.began
    if gone.last_onset > group.last_onset:
        group.last_onset = gone.last_onset
    if merged.evidence:
        kept.evidence = kept.evidence or []
        kept.evidence += merged.evidence
    if merged.changes and add_changes(kept, merged.changes):
        group.ranked = 0
    if merged.notes:
        kept.notes = tuple(sorted((*kept.notes, *merged.notes), key=lambda note: note.time))
    if merged.confirmed and not kept.confirmed:
        kept.confirmed, kept.confirmed_by, group.ranked = merged.confirmed, merged.confirmed_by, 0
    if merged.split_at:
        kept.split_at = max(kept.split_at or 0.0, merged.split_at)
    if gone.extra and not group.extra:
        group.extra = gone.extra
    if merged.severity != kept.severity:
        group.worsen(merged.severity, now)
    _widen(group, gone.hosts, gone.estates, gone.system, systems)
    merged.resolved_at, gone.members = now, []


def divide(group: Group, leaving: Collection[Member], systems: Systems, now: float) -> tuple[Group, Group]:
    """What stays, under the same id, and a new incident of the members that leave."""
    incident = group.incident
    incident.split_at = now
    staying = [each for each in group.members if each not in leaving]
    going = [each for each in group.members if each in leaving]
    fresh_id = stable_id(incident.id, now, *going[0].event.series.parts())
    fresh = replace(incident, fixed_id=fresh_id, pages=0, reopened=0, acknowledged_by=None, notes=())
    fresh.confirmed = fresh.confirmed_by = fresh.acknowledged_at = None
    stays = gather(_narrowed(incident, [each.event for each in staying]), staying, systems, group.opened_at)
    leaves = gather(_narrowed(fresh, [each.event for each in going]), going, systems, now)
    stays.announced, stays.page_at, group.members = group.announced, group.page_at, []
    if any(each.severity == "critical" and each.end is None for each in fresh.events):
        leaves.page(now)
    return stays, leaves


def gather(incident: Incident, members: list[Member], systems: Systems, now: float) -> Group:
    """A new group of these members, which are in the order of the incident's events."""
    first = members[0]
    group = Group(incident, members, now, (), first.location.estates, first.location.subject, first.onset)
    for index, member in enumerate(members):
        member.group, member.index, location = group, index, member.location
        group.last_onset = max(group.last_onset, member.onset)
        group.lone = group.lone and member.kind is first.kind and location.host == first.location.host
        _widen(group, (location.host,), location.estates, location.subject, systems)
    return group


def _has_recovered(group: Group, now: float) -> bool:
    """Whether its thread has resolved, with its critical alerts, so that another opens a new one."""
    critical = (each for each in reversed(group.incident.events) if each.severity == "critical")
    return group.incident.severity == "critical" and all(
        each.end and (each.end < group.reopened_at or steady_at(each, each.end) <= now) for each in critical
    )


def _widen(group: Group, hosts: tuple[str, ...], estates: Estates, system: str, systems: Systems) -> None:
    for host in hosts:
        if len(group.hosts) < _MOST_HOSTS_COUNTED and host not in group.hosts:
            group.hosts += (host,)
    if estates is not group.estates and not estates <= group.estates:
        group.estates |= estates
    if system != group.system and systems.of(group.system) is None and systems.of(system):
        group.system = system


def _narrowed(incident: Incident, events: list[Event]) -> Incident:
    """Cut the incident down to these of its events."""
    keys = {event.key for event in events}
    incident.events, incident.cause = events, events[0]
    incident.began = min(event.began for event in events)
    incident.severity = max((event.severity for event in events), key=RANK.__getitem__)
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
