"""What live scoring tells people: warnings, incidents and absences.

An alert changes in place as it goes on. Its id comes from what began it, so scoring the same events
again after a restart gives the same alerts, and nobody is told twice.
"""

from hashlib import blake2b
from typing import ClassVar, Literal

from msgspec import Struct

from knockon.core.events import Event, Item, Labels, Severity
from knockon.core.rules import Rule

AlertKind = Literal["warning", "incident", "absence"]
Outcome = Literal["pending", "came_true", "missed", "unknown"]

ORIGIN_LABEL, ORIGIN = "origin", "knockon"
"""The label on all that knockon sends to Alertmanager, by which it ignores its own alerts on their return."""


def stable_id(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


def rule_id(rule: Rule) -> str:
    """Made from the rule's items alone, so its record and its muting outlive a new mining run."""
    antecedent = sorted((item.host or "", item.event) for item in rule.antecedent)
    return stable_id(antecedent, rule.consequent.host or "", rule.consequent.event)


class Prediction(Struct, tag_field="kind", tag="warning", gc=False):
    """A rule's antecedent was complete at `time`, so its consequent is expected."""

    kind: ClassVar[AlertKind] = "warning"

    time: float
    expected: Item
    probability: float
    likely_at: float | None
    by: float
    because: tuple[Event, ...]
    rule: str
    severity: Severity  # of what is expected
    outcome: Outcome = "pending"  # "unknown" when the host could not be heard at the time
    resolved_at: float | None = None  # where it came true, when the expected event started

    @property
    def id(self) -> str:
        return stable_id(self.kind, float(self.time), self.rule, self.expected.host, self.because[-1].host)


class Evidence(Struct, frozen=True, gc=False):
    """Why `event` is in an incident: it came `after` a rule's antecedent or, with no rule, in a storm."""

    event: Event
    after: tuple[Event, ...] = ()
    rule: str | None = None
    confidence: float | None = None


class Suspect(Struct, frozen=True, gc=False):
    """A thing that may have caused an incident: a pod, a service, a node, a host or a change."""

    name: str  # as in its label, without a port
    labels: Labels  # those that pick it out
    probability: float
    why: tuple[str, ...]  # sentences, the weightiest first
    level: str = "host"  # the label that names it, or "host" or "change"
    hosts: tuple[str, ...] = ()  # of the incident's events that belong to it


class Incident(Struct, tag_field="kind", tag="incident", omit_defaults=True, gc=False):
    """Events that belong together. One with no evidence is the cause, or a repeat of another."""

    kind: ClassVar[AlertKind] = "incident"

    cause: Event
    events: list[Event]  # as they arrived
    severity: Severity  # the highest of its events
    open_until: float  # it resolves then, unless an event joins or is still active
    active: int = 0  # how many of its events have yet to end
    evidence: list[Evidence] | None = None
    acknowledged_by: str | None = None
    resolved_at: float | None = None
    merged_into: str | None = None  # the id of the incident that took its events
    suspects: list[Suspect] = []  # the likeliest first
    flapping: bool = False
    resolved_by: str | None = None  # the person, if it was resolved by hand

    @property
    def time(self) -> float:
        return self.cause.time

    @property
    def id(self) -> str:
        first = self.events[0]
        return stable_id(self.kind, float(first.time), *first.series.parts())


class Absence(Struct, tag_field="kind", tag="absence", gc=False):
    """What should have come by `time` did not.

    For the reason "host", `expected` is that host's heartbeat; for "site", its host is the admin node's site.
    """

    kind: ClassVar[AlertKind] = "absence"

    time: float
    expected: Item
    reason: Literal["schedule", "rule", "host", "site"]
    summary: str
    because: tuple[Event, ...] = ()
    rule: str | None = None
    severity: Severity = "critical"
    acknowledged_by: str | None = None
    resolved_at: float | None = None

    @property
    def id(self) -> str:
        return stable_id(self.kind, float(self.time), self.expected.host, self.expected.event)


Alert = Prediction | Incident | Absence
