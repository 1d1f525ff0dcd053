"""Thresholds turn attributes into events. They read no clock, so a replay decides as a live run does."""

import math
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct, field

from knockon.core.errors import InputError
from knockon.core.events import Event, Labels, Severity
from knockon.core.globs import matches_any
from knockon.core.names import MAX_ATTRIBUTE_LENGTH, check_event_name
from knockon.core.settings import Settings
from knockon.core.times import Duration

_ATTRIBUTES_REMEMBERED = 4096


class Threshold(Settings, frozen=True, kw_only=True, omit_defaults=True):
    """An event that starts once an attribute has been past a level for `hold`, and ends when it recovers."""

    attribute: str = "*"  # a name or a glob; each match is watched on its own
    event: str | None = None  # "{attribute}" stands for the match; by default "{attribute}_high" or "_low"
    above: float | None = None
    below: float | None = None
    recover_below: float | None = None
    recover_above: float | None = None
    hold: Duration = field(default_factory=Duration)
    severity: Severity | None = None  # unless stated, `info` in a monitoring request and `warning` elsewhere

    def __post_init__(self) -> None:
        if (self.above is None) == (self.below is None):
            raise InputError("a threshold needs either `above` or `below`")
        levels = (self.above, self.below, self.recover_below, self.recover_above)
        if not all(level is None or math.isfinite(level) for level in levels):
            raise InputError("a threshold's levels must be finite numbers")
        if self.recover_below is not None and (self.above is None or self.recover_below > self.above):
            raise InputError("`recover_below` goes with `above`, and cannot be higher")
        if self.recover_above is not None and (self.below is None or self.recover_above < self.below):
            raise InputError("`recover_above` goes with `below`, and cannot be lower")
        check_event_name(self.event_for("a" * MAX_ATTRIBUTE_LENGTH))

    def event_for(self, attribute: str) -> str:
        if self.event is None:
            return f"{attribute}_{'low' if self.above is None else 'high'}"
        return self.event.replace("{attribute}", attribute)

    def is_breached(self, value: float) -> bool:
        if self.above is not None:
            return value > self.above
        return self.below is not None and value < self.below

    def is_recovered(self, value: float) -> bool:
        if self.recover_below is not None:
            return value < self.recover_below
        if self.recover_above is not None:
            return value > self.recover_above
        return not self.is_breached(value)


class Firing(Struct, frozen=True):
    """An event that has started and not ended: what a detector needs to carry on after a restart."""

    threshold: Threshold
    attribute: str
    start: float
    onset: float | None = None
    labels: Labels = {}  # those that it started with, which its end must have too

    def event(self, host: str, end: float | None = None) -> Event:
        """Its start or, given a time, its end."""
        return Event(
            self.start,
            host,
            self.threshold.event_for(self.attribute),
            self.threshold.severity or "warning",
            end=None if end is None else max(self.start, end),  # The clock may have been set back.
            lasting=end is None,
            onset=self.onset,
            labels=self.labels,
        )


class _Watch(Struct, gc=False):
    """One threshold on one attribute."""

    threshold: Threshold
    attribute: str
    breached_since: float | None = None
    firing: Firing | None = None


class Detector:
    """Applies thresholds to one host's samples. Its events carry `labels`, and begin where their hold began.

    >>> detector = Detector("db1", [Threshold(attribute="cpu", above=90, recover_below=80)])
    >>> [(event.event, event.time, event.end) for time, cpu in enumerate([85, 91, 89, 92, 79])
    ...  for event in detector.observe(time, {"cpu": cpu})]
    [('cpu_high', 1, None), ('cpu_high', 1, 4)]
    """

    def __init__(
        self,
        host: str,
        thresholds: Iterable[Threshold],
        firing: Iterable[Firing] = (),
        labels: Labels | None = None,
    ) -> None:
        self._host = host
        self._labels = labels or {}
        self.thresholds = tuple(dict.fromkeys(thresholds))
        self._watches = {
            (old.threshold, old.attribute): _Watch(old.threshold, old.attribute, firing=old) for old in firing
        }
        self._by_attribute: dict[str, list[_Watch]] = {}

    @property
    def firing(self) -> list[Firing]:
        return [watch.firing for watch in self._watches.values() if watch.firing]

    def observe(self, time: float, values: Mapping[str, float], steady: float | None = None) -> list[Event]:
        """The starts and ends that a sample causes. A missing or NaN value changes nothing.

        Hold times are measured on `steady`, where the caller has a clock that cannot jump.
        """
        clock = time if steady is None else steady
        if len(self._by_attribute) > _ATTRIBUTES_REMEMBERED + len(values):
            self._forget_idle_attributes()
        events = []
        for attribute, value in values.items():
            watches = self._by_attribute.get(attribute)
            for watch in self._match(attribute) if watches is None else watches:
                if not math.isnan(value) and (event := self._step(watch, value, time, clock)):
                    events.append(event)
        return events

    def replace(self, thresholds: Iterable[Threshold], time: float) -> list[Event]:
        """Go on with other thresholds. Those that stay keep their state; the events of the rest end."""
        self.thresholds = tuple(dict.fromkeys(thresholds))
        staying = set(self.thresholds)
        return self._drop([key for key in self._watches if key[0] not in staying], time)

    def end(self, attributes: Collection[str], time: float) -> list[Event]:
        """End the events on attributes that will never be read again."""
        return self._drop([key for key in self._watches if key[1] in attributes], time)

    def _drop(self, keys: list[tuple[Threshold, str]], time: float) -> list[Event]:
        self._by_attribute.clear()
        gone = map(self._watches.pop, keys)
        return [watch.firing.event(self._host, time) for watch in gone if watch.firing]

    def _forget_idle_attributes(self) -> None:
        """Labels can give a host new attributes without end."""
        self._by_attribute.clear()
        self._watches = {
            key: watch
            for key, watch in self._watches.items()
            if watch.firing or watch.breached_since is not None
        }

    def _match(self, attribute: str) -> list[_Watch]:
        self._by_attribute[attribute] = [
            self._watches.setdefault((threshold, attribute), _Watch(threshold, attribute))
            for threshold in self.thresholds
            if matches_any(attribute, [threshold.attribute])
        ]
        return self._by_attribute[attribute]

    def _step(self, watch: _Watch, value: float, time: float, clock: float) -> Event | None:
        if firing := watch.firing:
            if watch.threshold.is_recovered(value):
                watch.firing = watch.breached_since = None
                return firing.event(self._host, time)
        elif watch.threshold.is_breached(value):
            if watch.breached_since is None:
                watch.breached_since = clock
            if (held := clock - watch.breached_since) >= watch.threshold.hold:
                onset = time - held if held else None
                watch.firing = Firing(watch.threshold, watch.attribute, time, onset, self._labels)
                return watch.firing.event(self._host)
        else:
            watch.breached_since = None
        return None
