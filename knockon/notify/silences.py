"""Silences hold back notifications of the events that they match, once or at repeating times."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from knockon.core.alerts import Absence, Alert, Incident
from knockon.core.events import SEVERITIES, Event, Labels, Severity
from knockon.core.globs import glob_matcher
from knockon.core.matchers import Matchers, Operator, labels_of, parse_matchers
from knockon.core.selectors import Selector
from knockon.notify.memo import memoize_by_labels
from knockon.notify.repeats import parse_repeat
from knockon.notify.routes import ANY, Router

SilenceState = Literal["pending", "active", "expired"]


class Silence(Struct, frozen=True, kw_only=True):
    """Covers an event that fits all of its conditions."""

    id: str = ""
    starts_at: float = 0
    until: float | None  # None: it repeats until somebody ends it
    repeat: str | None = None  # see `parse_repeat`
    matchers: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ANY
    events: tuple[str, ...] = ANY
    alert: str | None = None  # only the alert with this id,
    severity: Severity = "critical"  # and of that only events that are no worse than it was when silenced,
    receivers: tuple[str, ...] | None = None  # and that go to nobody else than it did then
    hosts_only: bool = False  # a project's: an admin node serves others too, whatever it is called
    scope: tuple[Selector, ...] | None = None  # a project's, where its own conditions reach further
    by: str = ""
    comment: str = ""
    updated: float = 0

    def windows(self, after: float) -> Iterator[tuple[float, float]]:
        """The start and end of each period in force that ends after a time."""
        until, after = self.until or math.inf, max(after, self.starts_at)
        whole = [(self.starts_at, until)]
        for start, end in parse_repeat(self.repeat).windows(after) if self.repeat else whole:
            if max(start, after) >= until:
                return
            yield max(start, self.starts_at), min(end, until)

    def state(self, now: float) -> SilenceState:
        window = next(self.windows(now), None)
        return "expired" if window is None else "active" if window[0] <= now else "pending"

    def as_matchers(self) -> list[tuple[str, Operator, str]]:
        """Its conditions as the parts of matchers, to show to those who know nothing else, such as amtool."""
        found = [(each.name, each.operator, each.value) for each in parse_matchers(self.matchers)]
        for name, globs in (("host", self.hosts), ("alertname", self.events)):
            if globs != ANY:
                expression = "|".join(map(re.escape, globs)).replace(r"\*", ".*").replace(r"\?", ".")
                plain = len(globs) == 1 and not {"*", "?"} & set(globs[0])
                found.append((name, "=", globs[0]) if plain else (name, "=~", expression))
        if self.alert:
            found.append(("knockon_id", "=", self.alert))
        return found or [("alertname", "=~", ".+")]


def events_of(alert: Alert) -> list[Event]:
    """What routes and silences look at: an incident's events, or else the one that is expected."""
    if isinstance(alert, Incident):
        return alert.events
    item = alert.expected
    return [Event(alert.time, item.host or "", item.event, alert.severity, labels=item.labels)]


class Silences:
    """A set of silences, arranged so that a storm of alerts is not tried on each of them."""

    def __init__(self, silences: Iterable[Silence], router: Router) -> None:
        self._router = router
        self._matchers = {silence: parse_matchers(silence.matchers) for silence in silences}
        self._of_alert: dict[str, list[Silence]] = defaultdict(list)
        self._by_label: dict[tuple[str, str], list[Silence]] = defaultdict(list)
        self._by_host: list[Silence] = []
        self._others: list[Silence] = []
        uses = Counter(pair for matchers in self._matchers.values() for pair in _required(matchers))
        for silence, matchers in self._matchers.items():
            if silence.alert:
                self._of_alert[silence.alert].append(silence)
            elif pairs := _required(matchers):
                self._by_label[min(pairs, key=uses.__getitem__)].append(silence)
            else:
                (self._others if silence.hosts == ANY else self._by_host).append(silence)
        self._names_host = glob_matcher(tuple(glob for each in self._by_host for glob in each.hosts))
        names = [matcher.name for matchers in self._matchers.values() for matcher in matchers]
        names += ["host" for silence in self._matchers if silence.hosts != ANY or silence.scope]
        selectors = {selector for silence in self._matchers for selector in silence.scope or ()}
        names += [matcher.name for selector in selectors for matcher in parse_matchers(selector.matchers)]
        self._matching = memoize_by_labels(self._find, names)
        self._active, self._active_from, self._active_until = frozenset[str](), math.inf, math.inf

    def active(self, now: float) -> frozenset[str]:
        """The ids of those in force. They are worked out again only when a window begins or ends."""
        if not self._active_from <= now < self._active_until:
            windows = {
                each.id: window for each in self._matchers if (window := next(each.windows(now), None))
            }
            self._active = frozenset(key for key, (start, _) in windows.items() if start <= now)
            edges = (end if start <= now else start for start, end in windows.values())
            self._active_from, self._active_until = now, min(edges, default=math.inf)
        return self._active

    def singles_out(self, alert_id: str, now: float) -> bool:
        own = self._of_alert.get(alert_id)
        return own is not None and any(silence.id in self.active(now) for silence in own)

    def matching(self, event: Event, alert: Alert | None = None) -> tuple[Silence, ...]:
        """Those whose conditions the event fits, whether or not they are in force."""
        found = self._matching(event)
        if alert is None:
            return found
        if own := self._of_alert.get(alert.id):
            found += tuple(silence for silence in own if self._fits_own(silence, event))
        if isinstance(alert, Absence) and alert.reason == "site":
            return tuple(silence for silence in found if not silence.hosts_only)
        return found

    def covering(self, events: Iterable[Event], alert: Alert, now: float) -> Iterator[Silence | None]:
        """For each event, a silence that covers it, if any does.

        What ended under a silence stays covered, or the end of maintenance would page for all that it caused.
        """
        active = self.active(now)
        for event in events:
            for silence in self.matching(event, alert):
                if silence.id in active or (event.end is not None and silence.state(event.end) == "active"):
                    yield silence
                    break
            else:
                yield None

    def uncovered(self, events: list[Event], alert: Alert, now: float) -> list[Event]:
        if not self._matchers:
            return events
        covers = self.covering(events, alert, now)
        return [event for event, silence in zip(events, covers, strict=True) if silence is None]

    def _find(self, event: Event) -> tuple[Silence, ...]:
        labels = labels_of(event)
        likely = [silence for pair in labels.items() for silence in self._by_label.get(pair, ())]
        likely += self._by_host if self._names_host(event.host) else ()
        return tuple(silence for silence in likely + self._others if self._fits(silence, event, labels))

    def _fits(self, silence: Silence, event: Event, labels: Labels) -> bool:
        return (
            self._matchers[silence].matches(labels)
            and glob_matcher(silence.hosts)(event.host)
            and glob_matcher(silence.events)(event.event)
            and (silence.scope is None or any(each.takes(event.host, labels) for each in silence.scope))
        )

    def _fits_own(self, silence: Silence, event: Event) -> bool:
        return (
            SEVERITIES.index(event.severity) <= SEVERITIES.index(silence.severity)
            and (silence.receivers is None or self._router.receivers_of(event).issubset(silence.receivers))
            and self._fits(silence, event, labels_of(event))
        )


def _required(matchers: Matchers) -> list[tuple[str, str]]:
    """The labels that an event must have to pass."""
    return [
        (matcher.name, matcher.value) for matcher in matchers if matcher.operator == "=" and matcher.value
    ]
