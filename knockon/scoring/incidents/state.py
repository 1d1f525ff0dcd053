"""The incidents and all that was learned from past ones, as the snapshot holds them."""

from operator import attrgetter

from msgspec import Struct, field
from msgspec.structs import astuple

from knockon.core.alerts import Incident
from knockon.core.events import Event
from knockon.scoring.incidents.flapping import Flappers
from knockon.scoring.incidents.grouper import AlertGrouper
from knockon.scoring.incidents.grouping.corrections import Corrections
from knockon.scoring.incidents.grouping.paged_together import PagedTogether
from knockon.scoring.incidents.grouping.seen_together import SeenTogether
from knockon.scoring.incidents.groups import Group, Lesson, Presence, Thing, is_shown
from knockon.scoring.incidents.habits import Habits
from knockon.scoring.incidents.lifecycle import Incidents
from knockon.scoring.incidents.rates import PRIORS, Company, Level, Rate
from knockon.scoring.incidents.suspects.past import Past, PastIncident
from knockon.scoring.incidents.systems import Systems


class SavedGroup(Struct, array_like=True, gc=False):
    incident: Incident
    opened_at: float = 0.0
    page_at: float | None = None
    ranked: int = 0
    returned: bool = False
    dismissed: bool = False
    closes_at: float = 0.0
    explained: bool = False
    lesson: Lesson | None = None
    reopened_at: float = 0.0


_saved_of = attrgetter(*SavedGroup.__struct_fields__)  # They are fields of a Group too.


class SavedThing(Struct, array_like=True, gc=False):
    rate: Rate
    recent: list[tuple[float, float, int, int]]  # a span of onsets, then the indexes of a group and an event


class TrackerState(Struct):
    groups: list[SavedGroup] = []
    things: list[SavedThing] = []
    company: dict[tuple[Level, str], Company] = {}
    changes: list[Event] = []
    watched_since: float | None = None
    systems: Systems = field(default_factory=Systems)
    habits: Habits = field(default_factory=Habits)
    corrections: Corrections = field(default_factory=Corrections)
    seen_together: SeenTogether = field(default_factory=SeenTogether)
    past: list[PastIncident] = []
    paged_together: PagedTogether = field(default_factory=PagedTogether)
    flappers: Flappers = field(default_factory=Flappers)


def save(incidents: Incidents, habits: Habits, grouper: AlertGrouper, past: Past) -> TrackerState:
    # An event that came back after a resolve is in two, and the open one must be restored last.
    in_order = sorted(incidents.groups, key=lambda group: group.incident.resolved_at is None)
    locations, numbers = incidents.locations, {group: number for number, group in enumerate(in_order)}
    groups = [SavedGroup(*_saved_of(each)) for each in numbers]
    things = [
        SavedThing(
            Rate(*astuple(thing)[: len(Rate.__struct_fields__)]),
            [
                (each.first, each.last, numbers[each.member.group], each.member.index)
                for each in thing.recent
                if each.member.group in numbers
            ],
        )
        for by_name in locations.things.values()
        for thing in by_name.values()
    ]
    changes = list(incidents.changes.all)
    return TrackerState(
        groups,
        things,
        locations.company,
        changes,
        locations.watched_since,
        locations.systems,
        habits,
        grouper.corrections,
        grouper.seen_together,
        past.all(),
        grouper.paged_together,
        incidents.flappers,
    )


def load(
    state: TrackerState, incidents: Incidents, habits: Habits, grouper: AlertGrouper, past: Past
) -> None:
    """Fill new, empty parts."""
    locations = incidents.locations
    for own, saved in (
        (locations.systems, state.systems),
        (habits, state.habits),
        (grouper.corrections, state.corrections),
        (grouper.seen_together, state.seen_together),
        (grouper.paged_together, state.paged_together),
        (incidents.flappers, state.flappers),
    ):
        for name in own.__struct_fields__:
            setattr(own, name, getattr(saved, name))
    past.add(state.past)
    for change in state.changes:
        incidents.changes.add(change)
    things = [Thing(*astuple(each.rate), prior=PRIORS[each.rate.level], recent=[]) for each in state.things]
    for thing in things:
        locations.things[thing.level][thing.name] = thing
    locations.watched_since, locations.company = state.watched_since, state.company
    groups = [_resume(each, incidents) for each in state.groups]
    for thing, each in zip(things, state.things, strict=True):
        for first, last, at, index in each.recent:
            member = groups[at].members[index]
            thing.recent.append(Presence(first, last, member, member.location.estates))
    incidents.touched.clear()


def _resume(saved: SavedGroup, incidents: Incidents) -> Group:
    group = incidents.adopt(saved.incident, saved.opened_at)
    for name in SavedGroup.__struct_fields__:
        setattr(group, name, getattr(saved, name))
    group.announced = is_shown(saved.incident)
    if saved.incident.resolved_at is not None:
        incidents.resume(group)
    return group
