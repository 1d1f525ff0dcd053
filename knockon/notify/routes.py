"""Routes say which receivers hear of which alerts."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from msgspec import field

from knockon.core.alerts import AlertKind
from knockon.core.errors import InputError
from knockon.core.events import SEVERITIES, Event, Labels, Severity
from knockon.core.globs import glob_matcher
from knockon.core.matchers import labels_of, parse_matchers
from knockon.core.settings import Settings
from knockon.core.times import Duration
from knockon.notify.memo import memoize_by_labels

ANY = ("*",)

T = TypeVar("T")


class AlertRoute(Settings, frozen=True, kw_only=True):
    """Takes the events that fit its `matchers`, `hosts` and `events`.

    As in Alertmanager, it hands an event to the first of its own `routes` that takes it, and to the next
    too if that one has `continue`. It keeps what none of them takes. They inherit the settings that they
    leave out, except the time intervals.
    """

    receivers: tuple[str, ...] = ()
    matchers: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ANY
    events: tuple[str, ...] = ANY
    alerts: tuple[AlertKind, ...] | None = None  # by default incidents and absences
    min_severity: Severity | None = None  # by default critical
    owner_only: bool | None = (
        None  # hear of an incident only if the suspect is ours, or its owner is not told
    )
    group_wait: Duration | None = None
    repeat_every: Duration | None = None
    escalate_to: tuple[str, ...] | None = None  # who else hears of a critical alert that nobody acknowledges
    escalate_after: Duration | None = None  # by default 15 minutes
    mute_time_intervals: tuple[str, ...] = ()
    active_time_intervals: tuple[str, ...] = ()
    assume_warning: bool | None = None  # false: labels that lack `severity` do not match severity="warning"
    continue_: bool = field(default=False, name="continue")
    routes: tuple["AlertRoute", ...] = ()

    def __post_init__(self) -> None:
        parse_matchers(self.matchers)
        if self.escalate_after is not None and not self.escalate_after:
            raise InputError("`escalate_after` must be above 0")

    def walk(self) -> Iterator["AlertRoute"]:
        yield self
        for child in self.routes:
            yield from child.walk()


class Branch:
    """A route that is ready for matching, with what it inherits filled in."""

    def __init__(self, route: AlertRoute, parent: "Branch | None" = None) -> None:
        self.route = route
        self.lineage: tuple[AlertRoute, ...] = (route, *(parent.lineage if parent else ()))
        self.receivers = next(each.receivers for each in self.lineage if each.receivers)
        self.alerts: tuple[AlertKind, ...] = self._inherited("alerts", ("incident", "absence"))
        self.min_severity: Severity = self._inherited("min_severity", "critical")
        self.owner_only = self._inherited("owner_only", False)
        self.group_wait: float = self._inherited("group_wait", 0)
        self.repeat_every = float(self._inherited("repeat_every", 0))
        self.escalate_to: tuple[str, ...] = self._inherited("escalate_to", ())
        self.escalate_after: float = self._inherited("escalate_after", 900)
        self.children = [Branch(child, self) for child in route.routes]
        self.matchers = parse_matchers(route.matchers)
        self._assume_warning = self._inherited("assume_warning", True)
        self._hosts, self._events = glob_matcher(route.hosts), glob_matcher(route.events)

    def wants(self, kind: AlertKind, severity: Severity) -> bool:
        """Neither `info` nor `change` ever notifies."""
        least = max(SEVERITIES.index(self.min_severity), SEVERITIES.index("warning"))
        return kind in self.alerts and SEVERITIES.index(severity) >= least

    def is_muted(self, intervals_now: frozenset[str]) -> bool:
        active = self.route.active_time_intervals
        outside = bool(active) and intervals_now.isdisjoint(active)
        return outside or not intervals_now.isdisjoint(self.route.mute_time_intervals)

    def walk(self) -> Iterator["Branch"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def follow(self, event: Event, labels: Labels) -> list["Branch"]:
        """The branches at which the event ends up: none, this one, or some below it."""
        if not self._assume_warning and event.severity == "warning" and event.labels:
            labels = labels | {"severity": event.labels.get("severity", "")}
        if not (self.matchers.matches(labels) and self._hosts(event.host) and self._events(event.event)):
            return []
        found = []
        for child in self.children:
            found += (taken := child.follow(event, labels))
            if taken and not child.route.continue_:
                break
        return found or [self]

    def _inherited(self, name: str, default: T) -> T:
        given = (getattr(route, name) for route in self.lineage)
        return next((value for value in given if value is not None), default)


class Router:
    """Offers each event to every outermost route."""

    def __init__(self, routes: Sequence[AlertRoute]) -> None:
        self._roots = [Branch(route) for route in routes]
        self.branches = [branch for root in self._roots for branch in root.walk()]
        names = [matcher.name for branch in self.branches for matcher in branch.matchers]
        names += ["host" for branch in self.branches if branch.route.hosts != ANY]
        self.follow = memoize_by_labels(self._follow, names)

    def receivers_of(self, event: Event) -> set[str]:
        """Who hears of an incident that holds the event, when nothing is muted."""
        branches = (branch for branch in self.follow(event) if branch.wants("incident", event.severity))
        return {name for branch in branches for name in branch.receivers}

    def _follow(self, event: Event) -> tuple[Branch, ...]:
        labels = labels_of(event)
        return tuple(branch for root in self._roots for branch in root.follow(event, labels))
