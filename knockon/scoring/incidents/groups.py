"""The scorer's working record of an incident and of each event in it.

These refer to one another and are hidden from the garbage collector, so closing a group breaks the cycles.
"""

from collections.abc import Sequence

from msgspec import Struct

from knockon.core.alerts import Incident, Suspect
from knockon.core.events import SEVERITIES, Event, Severity
from knockon.core.things import Places
from knockon.scoring.incidents.rates import Company, Prior, Rate
from knockon.scoring.incidents.suspects.case import SuspectEvidence
from knockon.scoring.incidents.suspects.past import Signature

Estates = frozenset[tuple[str, str]]
"""Labels such as `cluster`, with their values. A group may have several values of one."""

NO_ESTATES: Estates = frozenset()

Likeness = tuple[str, str]
"""An alert's service or host, and its kind: what stays the same when it comes again on another pod."""

GROUP_WAIT_S = 30.0
"""How long a default receiver waits before it pages."""

RANK = {severity: rank for rank, severity in enumerate(SEVERITIES)}


class Presence(Struct, eq=False, gc=False):
    """An incident's alerts on one thing: the span of their onsets, and the latest to arrive."""

    first: float
    last: float
    member: "Member"
    estates: Estates  # of all those alerts


class Thing(Rate, eq=False, kw_only=True):
    """Anything that two alerts can have in common, with the incidents that touched it lately."""

    prior: Prior
    recent: list[Presence]


class Location(Places, eq=False):
    """Where alerts with the same host and much the same labels are, whatever their kind."""

    estates: Estates
    narrow: tuple[Thing, ...]  # its places, in the order of `names`, and their dependencies
    wide: tuple[Thing, ...]  # the last is the whole fleet
    companies: dict[str, tuple[Company, ...]]  # by kind; shared by all with things of the same levels
    alone: tuple[Suspect, ...] = ()  # the suspects of an incident with no other alert, once there was one


class Member(Struct, eq=False, gc=False):
    """An alert in an incident."""

    event: Event
    onset: float
    fingerprint: int
    location: Location
    kind: Thing
    things: tuple[Thing, ...]  # its location's, its kind and what was mined of it
    company: tuple[Company, ...]  # of its kind, at the level of each thing
    group: "Group"
    index: int = 0  # in its incident's events
    explained: bool = False  # by a rule

    @property
    def likeness(self) -> Likeness:
        return self.location.subject, self.event.event


class Lesson(Struct, array_like=True, gc=False):
    """What is to be learned from an incident when it closes."""

    events: int  # how many it had
    signature: Signature
    weights: dict[str, float]  # how much each thing's alerts pointed at it


class Group(Struct, eq=False, gc=False):
    incident: Incident
    members: list[Member]
    opened_at: float
    hosts: tuple[str, ...]  # its first few
    estates: Estates
    system: str  # the name of one of its things, which is in a known system if any is
    last_onset: float
    lone: bool = True  # whether it is one kind of alert on one host, however often that fired
    page_at: float | None = None  # when a default receiver opens its thread
    explained: bool = False  # whether a rule or the topology leads from one of its alerts to another
    announced: bool = False  # whether an update has carried it
    ranked: int = 0  # how many events it had when its suspects were last ranked; 0 if they are out of date
    returned: bool = False  # whether it holds what still fired after a resolve by hand
    dismissed: bool = False  # whether it was resolved by hand
    extra: Sequence[SuspectEvidence] = ()  # from outside the alerts, such as metrics
    closes_at: float = 0.0  # once it is resolved: until when it may reopen
    lesson: Lesson | None = None  # from its last ranking
    reopened_at: float = 0.0

    def page(self, now: float) -> None:
        self.incident.pages += 1
        self.page_at = now + GROUP_WAIT_S

    def cancel_page(self, now: float) -> None:
        """If its page is still waiting, there will be none."""
        if self.page_at is not None and self.page_at > now:
            self.incident.pages -= 1
            self.page_at = None

    def worsen(self, severity: Severity, now: float) -> None:
        """Raise its severity to this, if that is higher."""
        incident = self.incident
        if RANK[severity] > RANK[incident.severity]:
            incident.acknowledged_by = incident.acknowledged_at = None  # Whoever did so had not seen this.
            incident.severity, self.ranked = severity, 0
            if severity == "critical":
                self.page(now)


def is_shown(incident: Incident) -> bool:
    """`info` events are no incident unless a rule joins them; they are kept in case they are a cause."""
    return incident.severity != "info" or any(each.rule for each in incident.evidence or ())
