"""What live scoring tells people: warnings, incidents and absences.

An alert changes in place as it goes on. Its id comes from what began it, so scoring the same events
again after a restart gives the same alerts, and nobody is told twice.
"""

from hashlib import blake2b
from typing import ClassVar, Literal

from msgspec import Struct

from knockon.core.events import Event, Item, Labels, Series, Severity
from knockon.core.rules import Rule
from knockon.core.words import first_few

AlertKind = Literal["warning", "incident", "absence"]
Outcome = Literal["pending", "came_true", "missed", "unknown"]

ORIGIN_LABEL, ORIGIN = "origin", "knockon"
"""The label on all that knockon sends to Alertmanager, by which it ignores its own alerts on their return."""

LEAST_SURE = 0.3
"""A first suspect less likely than this is not called the cause."""

STEADY_S = 600.0
"""An alert that is back sooner than this after its end is flapping."""


def steady_at(event: Event, end: float) -> float:
    """When an alert that ended then would have fired again, had it been flapping."""
    return end + STEADY_S + event.time - event.began


def stable_id(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


def rule_id(rule: Rule) -> str:
    """Made from the rule's items alone, so its record and its muting outlive a new mining run."""
    same = sorted(rule.same or ())
    items = sorted(map(_parts, rule.antecedent)), *_parts(rule.consequent)
    return stable_id(*items, *(same if same != ["host"] else ()))


def _parts(item: Item) -> tuple[object, ...]:
    return Series.of(item.host or "", item.event, item.labels).parts()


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
    incident: str | None = None  # the id of the incident that held its antecedent when it was raised

    @property
    def id(self) -> str:
        last = self.because[-1]
        labels = *sorted(self.expected.labels.items()), *sorted(last.labels.items())
        return stable_id(self.kind, float(self.time), self.rule, self.expected.host, last.host, *labels)


class Evidence(Struct, frozen=True, gc=False):
    """Why `event` is in an incident. If a rule put it there, it came `after` that rule's antecedent."""

    event: Event
    after: tuple[Event, ...] = ()
    rule: str | None = None
    confidence: float | None = None
    why: tuple[str, ...] = ()  # sentences, the weightiest first


class Suspect(Struct, frozen=True, gc=False):
    """A thing that may have caused an incident: a pod, a service, a node, a host or a change."""

    name: str  # as in its label, without a port; for a change, the name of what was changed
    labels: Labels  # those that pick it out
    probability: float
    why: tuple[str, ...]  # sentences, the weightiest first
    level: str = "host"  # the label that names it, or "host" or "change"
    hosts: tuple[str, ...] = ()  # of the incident's events that belong to it


class KnownCause(Struct, frozen=True, gc=False):
    """A past fault's period, and the name of the thing that caused it."""

    start: float
    end: float
    name: str


class Note(Struct, frozen=True, gc=False):
    time: float
    by: str
    text: str
    projects: tuple[str, ...] | None = None  # after a split, only these may read it: they saw the whole


class SimilarIncident(Struct, frozen=True, gc=False):
    """A past incident with much the same alerts."""

    id: str
    time: float
    title: str
    cause: str  # the name of what people confirmed, or else of its first suspect
    confirmed: bool
    similarity: float  # from 0 to 1


class Incident(Struct, tag_field="kind", tag="incident", omit_defaults=True, gc=False):
    """The alerts of one fault, and what may have caused it."""

    kind: ClassVar[AlertKind] = "incident"

    cause: Event  # the first suspect's most telling event, which may be one of `changes`
    events: list[Event]  # as they joined
    severity: Severity  # the highest of its events
    open_until: float  # it resolves then, unless an event joins or is still active
    active: int = 0  # how many of its events have yet to end
    evidence: list[Evidence] | None = None
    acknowledged_by: str | None = None
    acknowledged_at: float | None = None
    resolved_at: float | None = None
    merged_into: str | None = None  # the id of the incident that took its events
    suspects: tuple[Suspect, ...] = ()  # the likeliest first
    flapping: bool = False
    reopened: int = 0  # how often an alert of it came back just after it had resolved
    resolved_by: str | None = None  # the person, if it was resolved by hand
    affected: tuple[str, ...] = ()  # the services or hosts that suffer, beside the first suspect, worst first
    changes: tuple[Event, ...] = ()  # made to its things just before it, the latest first
    similar: tuple[SimilarIncident, ...] = ()
    confirmed: str | None = None  # the name of the thing that a person gave as its cause
    confirmed_by: str | None = None
    notes: tuple[Note, ...] = ()
    pages: int = 0  # the threads that a default receiver opened for it and for all that merged into it
    began: float | None = None  # the earliest onset among its events
    fixed_id: str = ""
    split_at: float | None = None  # when a person last split it, or a part of it
    window_s: float = 600.0  # for how long an event with no end counts

    @property
    def time(self) -> float:
        return self.cause.time if self.began is None else self.began

    @property
    def id(self) -> str:
        """Made from the event that opened it, and the same whatever joins or leaves."""
        if not self.fixed_id:
            first = self.events[0]
            self.fixed_id = stable_id(self.kind, float(first.time), *first.series.parts())
        return self.fixed_id

    @property
    def unsure(self) -> bool:
        """Whether the evidence is too thin to name a cause."""
        return bool(self.suspects) and self.suspects[0].probability < LEAST_SURE

    @property
    def title(self) -> str:
        """What broke and what suffers.

        >>> down = Event(0, "pg-1", "PostgresDown")
        >>> Incident(down, [down], "warning", 0, affected=("cart", "pay", "web", "mail")).title
        'pg-1 PostgresDown, affecting cart, pay and 2 more'
        """
        title = f"{self.suspects[0].name if self.suspects else self.cause.host} {self.cause.event}"
        if self.unsure:
            title = f"Cause unclear, perhaps {title}"
        if not (names := self.affected):
            return title
        return f"{title}, affecting {first_few(names, len(names), 3 if len(names) <= 3 else 2)}"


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
    acknowledged_at: float | None = None
    resolved_at: float | None = None

    @property
    def id(self) -> str:
        return stable_id(self.kind, float(self.time), self.expected.host, *_parts(self.expected)[1:])


Alert = Prediction | Incident | Absence
