"""Filling in what an incident says of itself, and learning from it once it is closed."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from knockon.core.alerts import Incident, SimilarIncident, Suspect
from knockon.core.events import Event
from knockon.core.labels import bare_name
from knockon.core.things import Places
from knockon.scoring.incidents.groups import Group, Lesson, Member, is_shown
from knockon.scoring.incidents.habits import Habits
from knockon.scoring.incidents.locations import Locations
from knockon.scoring.incidents.suspects.case import Case, SuspectEvidence
from knockon.scoring.incidents.suspects.confirmed import ConfirmedBefore
from knockon.scoring.incidents.suspects.past import Past, PastIncident, Signature, shares_of, signature
from knockon.scoring.incidents.suspects.ranking import MOST_SUSPECTS, UNSEEN, as_suspect, most_telling, rank
from knockon.scoring.incidents.suspects.telling_kinds import TellingKinds

_MOST_SIMILAR = 3
_USUAL_VICTIM = 0.4  # of storms
_ALONE = ("Nothing else is alerting with it.",)

_event, _location = attrgetter("event"), attrgetter("location")


class Diagnosis:
    def __init__(self, locations: Locations, habits: Habits) -> None:
        self.past = Past()
        self.finds_similar = True
        self._locations, self._habits = locations, habits

    def update(self, group: Group) -> bool:
        """Rank its suspects as it stands now. False if it was too simple to need weighing."""
        incident, members = group.incident, group.members
        group.ranked = len(members)
        more_to_weigh = incident.changes or incident.confirmed or group.extra or self.past.silent
        if more_to_weigh or not group.lone or self._habits.share_of_storms(group.hosts[0]) > _USUAL_VICTIM:
            case = self._describe(incident, self._case_of(group), group.extra)
            lesson = self._lesson(group, case)
            group.lesson = None if group.lone else lesson
            if self.finds_similar:
                incident.similar = self._similar(incident, lesson.signature)
            return True
        event, location = incident.events[0], members[0].location
        if not location.alone:
            name, label = location.host, location.label
            labels = {label: event.labels[label]} if label in event.labels else {}
            location.alone = (Suspect(name, labels, 1 - UNSEEN, _ALONE, label, (name,)),)
        incident.cause, incident.suspects, incident.affected = event, location.alone, ()
        if self.finds_similar:
            incident.similar = self._similar(incident, {(event.host, event.event): 1.0})
        return False

    def _case_of(self, group: Group) -> Case:
        """Of each series, only the first alert counts. A few may have repeated thousands of times."""
        firsts: dict[int, Member] = {}
        for member in group.members:
            if firsts.setdefault(member.fingerprint, member).onset > member.onset:
                firsts[member.fingerprint] = member
        events, places = list(map(_event, firsts.values())), list(map(_location, firsts.values()))
        return self._case(group.incident, events, places)

    def _case(self, incident: Incident, events: list[Event], places: Sequence[Places] | None = None) -> Case:
        topology, links = self._locations.topology, incident.evidence or ()
        return Case(events, topology, self._habits, incident.changes, links, places)

    def _describe(self, incident: Incident, case: Case, extra: Sequence[SuspectEvidence] = ()) -> Case:
        """Set its suspects, its cause and what is affected."""
        if incident.confirmed:
            why = [f"{incident.confirmed_by} confirmed it as the cause."]
            rest = [replace(each, probability=0.0) for each in rank(case) if each.name != incident.confirmed]
            suspects = [as_suspect(case, case.candidate(incident.confirmed), 1.0, why), *rest][:MOST_SUSPECTS]
        else:
            learned = (ConfirmedBefore(self.past), TellingKinds(self.past)) if self.past.confirmed else ()
            suspects = rank(case, [*learned, *extra], self.past.silent_causes(case))
        first = case.candidates[suspects[0].name]
        incident.suspects = tuple(suspects)
        incident.cause = most_telling(case, first) or min(case.events, key=lambda each: each.began)
        suffering: dict[str, int] = {}
        for event in case.events:
            if event.host != first.name and event.severity != "info":
                subject = case.subjects[event.host]
                suffering[subject] = suffering.get(subject, 0) + (10 if event.severity == "critical" else 1)
        suffering.pop(first.name, None)
        incident.affected = tuple(sorted(sorted(suffering), key=suffering.__getitem__, reverse=True))
        return case

    def confirm(self, incident: Incident) -> None:
        """Take an incident whose cause a person has just given, perhaps with a port or in another case."""
        case, name = self._case(incident, incident.events), incident.confirmed or ""
        if name not in case.candidates:
            known = {each.casefold(): each for each in case.candidates}
            incident.confirmed = known.get(bare_name(name).casefold(), name)
        self._describe(incident, case)
        alerts = signature(case)
        if self.finds_similar:
            incident.similar = self._similar(incident, alerts)
        cause = incident.suspects[0].name
        shares = shares_of(case, cause)
        self.past.add([PastIncident(incident.id, incident.time, incident.title, cause, True, alerts, shares)])

    def learn(self, group: Group) -> None:
        """Take a group that is about to be closed."""
        incident, first = group.incident, group.members[0]
        if group.lone:
            host, kind = first.event.host, first.event.event
            if self.finds_similar and incident.severity == "critical":
                self._remember(incident, host, {(host, kind): 1.0})
            self._habits.learn_alone(first.location.names, kind)
        elif is_shown(incident):
            if (lesson := group.lesson) is None or lesson.events != len(group.members):
                lesson = self._lesson(group, self._case_of(group))
            if self.finds_similar:
                self._remember(incident, incident.suspects[0].name, lesson.signature)
            alerts = {(each.location, each.event.event) for each in group.members}
            self._habits.learn(alerts, lesson.weights)

    def _lesson(self, group: Group, case: Case) -> Lesson:
        weights = {name: each.weight for name, each in case.candidates.items() if each.alerts}
        return Lesson(len(group.members), signature(case) if self.finds_similar else {}, weights)

    def _remember(self, incident: Incident, cause: str, alerts: Signature) -> None:
        if not incident.confirmed:  # or it is remembered already
            self.past.add([PastIncident(incident.id, incident.time, incident.title, cause, False, alerts)])

    def _similar(self, incident: Incident, alerts: Signature) -> tuple[SimilarIncident, ...]:
        if not (alike := self.past.similar(alerts)):
            return ()
        found = [pair for pair in alike[: _MOST_SIMILAR + 1] if pair[1].id != incident.id]
        return tuple(
            SimilarIncident(each.id, each.time, each.title, each.cause, each.confirmed, round(similarity, 2))
            for similarity, each in found[:_MOST_SIMILAR]
        )
