"""Filling in what an incident says of itself, and learning from it once it is closed."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from knockon.core.alerts import Incident, SimilarIncident, Suspect
from knockon.core.things import Places
from knockon.scoring.incidents.groups import Group, is_shown
from knockon.scoring.incidents.habits import Habits
from knockon.scoring.incidents.profiles import Profiles
from knockon.scoring.incidents.suspects.case import Case, SuspectEvidence
from knockon.scoring.incidents.suspects.confirmed import ConfirmedBefore
from knockon.scoring.incidents.suspects.past import Past, PastIncident, Signature, shares_of, signature
from knockon.scoring.incidents.suspects.ranking import MOST_SUSPECTS, UNSEEN, as_suspect, most_telling, rank
from knockon.scoring.incidents.suspects.telling_kinds import TellingKinds

_MOST_SIMILAR = 3
_USUAL_VICTIM = 0.4  # of storms
_ALONE = ("Nothing else is alerting with it.",)


class Diagnosis:
    def __init__(self, profiles: Profiles, habits: Habits) -> None:
        self.past = Past()
        self.finds_similar = True
        self._profiles, self._habits = profiles, habits

    def update(self, group: Group) -> Case | None:
        """Rank its suspects as it stands now. Returns its case, unless it is too simple to need one."""
        incident, members = group.incident, group.members
        group.ranked = len(members)
        more_to_weigh = incident.changes or incident.confirmed or group.extra or self.past.silent
        if (
            more_to_weigh
            or not _is_lone(group)
            or self._habits.share_of_storms(group.hosts[0]) > _USUAL_VICTIM
        ):
            return self.describe(incident, [member.profile.places for member in members], group.extra)
        event, profile = incident.events[0], members[0].profile
        name, label = profile.places.host
        if not profile.alone:
            labels = {label: event.labels[label]} if label in event.labels else {}
            profile.alone = (Suspect(name, labels, 1 - UNSEEN, _ALONE, label, (name,)),)
        incident.cause, incident.suspects, incident.affected = event, profile.alone, ()
        if self.finds_similar:
            incident.similar = self._similar(incident, {(name, event.event): 1.0})
        return None

    def describe(
        self, incident: Incident, places: list[Places] | None = None, extra: Sequence[SuspectEvidence] = ()
    ) -> Case:
        """Set its suspects, its cause, what is affected and the similar incidents."""
        topology, links = self._profiles.topology, incident.evidence or ()
        case = Case(incident.events, topology, self._habits, incident.changes, links, places)
        if incident.confirmed:
            why = [f"{incident.confirmed_by} confirmed it as the cause."]
            rest = [replace(each, probability=0.0) for each in rank(case) if each.name != incident.confirmed]
            suspects = [as_suspect(case, case.candidate(incident.confirmed), 1.0, why), *rest][:MOST_SUSPECTS]
        else:
            suspects = rank(
                case,
                [ConfirmedBefore(self.past), TellingKinds(self.past), *extra],
                self.past.silent_causes(case),
            )
        first = case.candidates[suspects[0].name]
        incident.suspects = tuple(suspects)
        incident.cause = most_telling(case, first) or min(incident.events, key=lambda each: each.began)
        suffering = Counter[str]()
        for event in incident.events:
            if event.host != first.name and event.severity != "info":
                suffering[case.subjects[event.host]] += 10 if event.severity == "critical" else 1
        del suffering[first.name]
        incident.affected = tuple(sorted(suffering, key=lambda name: (-suffering[name], name)))
        if self.finds_similar:
            incident.similar = self._similar(incident, signature(case))
        return case

    def remember(self, incident: Incident, case: Case) -> None:
        cause, confirmed = incident.suspects[0].name, incident.confirmed is not None
        record = PastIncident(incident.id, incident.time, incident.title, cause, confirmed, signature(case))
        if confirmed:
            record.shares = shares_of(case, cause)
        self.past.add([record])

    def learn(self, group: Group, case: Case | None = None) -> None:
        """Take a group that is about to be closed, and its case if that is at hand."""
        incident, first = group.incident, group.members[0]
        recalled = self.finds_similar and not incident.confirmed
        if _is_lone(group):
            if recalled and incident.severity == "critical":
                host, kind = first.event.host, first.event.event
                self.past.add(
                    [
                        PastIncident(
                            incident.id, incident.time, incident.title, host, False, {(host, kind): 1.0}
                        )
                    ]
                )
            self._habits.learn_alone(first.profile.places.names, first.event.event)
        elif is_shown(incident):
            places = [each.profile.places for each in group.members]
            case = case or Case(incident.events, None, self._habits, places=places)
            if recalled:
                self.remember(incident, case)
            alerts = {(each.profile.places, each.event.event) for each in group.members}
            self._habits.learn(alerts, {name: each.weight for name, each in case.candidates.items()})

    def _similar(self, incident: Incident, alerts: Signature) -> tuple[SimilarIncident, ...]:
        found = [pair for pair in self.past.similar(alerts)[: _MOST_SIMILAR + 1] if pair[1].id != incident.id]
        return tuple(
            SimilarIncident(each.id, each.time, each.title, each.cause, each.confirmed, round(similarity, 2))
            for similarity, each in found[:_MOST_SIMILAR]
        )


def _is_lone(group: Group) -> bool:
    """Whether it is one alert, however often that fired."""
    if len(group.members) == 1:
        return True
    kind = group.incident.events[0].event
    return len(group.hosts) == 1 and all(event.event == kind for event in group.incident.events)
