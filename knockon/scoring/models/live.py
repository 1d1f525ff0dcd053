"""PMML models at work: features of the stream go in, and a threshold on an output gives events."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from knockon.core.errors import InputError
from knockon.core.events import Event, Sample
from knockon.core.globs import matches_any
from knockon.core.thresholds import Detector, Firing
from knockon.pmml import load_model
from knockon.scoring.incidents.lifecycle import Occurrence, occurrence
from knockon.scoring.models.bindings import (
    WATCHED,
    Binding,
    ModelBinding,
    features_of,
    output_of,
    threshold_of,
    trigger_of,
)
from knockon.scoring.models.features import FeatureStream
from knockon.scoring.snapshot import SNAPSHOT_VERSION, decode_snapshot

__all__ = ["Binding", "BoundModel", "LiveModels", "ModelBinding"]

_LATENESS_S = 600  # a record older than this, against its host's latest, means that the clock was set back
_RESCORE_AFTER_S = 10
_STARTS_REMEMBERED = 100_000


class BoundModel:
    """Making one loads and checks the model, which takes a while; nothing else changes if that fails."""

    def __init__(self, binding: ModelBinding) -> None:
        self.binding = binding
        self.model = load_model(binding.file)
        try:
            trigger = trigger_of(self.model)
            self.features = FeatureStream(features_of(binding, self.model), _LATENESS_S)
            self._output = output_of(binding, self.model, trigger)
            self._threshold = threshold_of(binding, trigger)
        except InputError as error:
            raise InputError(f"model {binding.name!r}: {error}") from error
        self.scored = self.failed = 0
        self.last_error: str | None = None
        self.active: dict[str, Event] = {}  # by host
        self._causes = trigger.causes if trigger else None
        features = self.features.features.values()
        self._follows_events = any(feature.of_events for feature in features) and not self.model.remembers
        self._stream = self.model.stream()
        self._detectors: dict[str, Detector] = {}
        self._latest: dict[str, float] = {}

    def covers(self, host: str) -> bool:
        return host in self._latest or matches_any(host, self.binding.hosts)

    def carry_on(self, active: Iterable[Event], now: float) -> list[Event]:
        """Keep an earlier model's events active where this one can end them, and end the rest."""
        ends = []
        for event in active:
            if self.covers(event.host) and event.event == self._threshold.event:
                firing = Firing(self._threshold, WATCHED, event.time)
                self._detectors[event.host] = Detector(event.host, [self._threshold], [firing])
                self.active[event.host] = event
            else:
                ends.append(_ended(event, now))
        return ends

    def observe(self, record: Event | Sample) -> list[Event]:
        host, latest = record.host, self._latest.get(record.host, -math.inf)
        late = latest - _LATENESS_S < record.time <= latest
        if isinstance(record, Sample):
            # A model with a memory must take each sample once, in order.
            due = (self.features.add_sample(record) or self._follows_events) and not late
        else:
            due = record.event != self._threshold.event and self.features.add_event(record)
            due &= self._follows_events
        if not due:
            return []
        self._latest[host] = time = latest if late else record.time
        return self._score(host, time)

    def tick(self, now: float) -> list[Event]:
        """Counts of events fall when none comes, and that is how this model's own events end."""
        hosts = list(self.active) if self._follows_events else []
        quiet = [host for host in hosts if now - self._latest.setdefault(host, now) >= _RESCORE_AFTER_S]
        self._latest.update(dict.fromkeys(quiet, now))
        return [event for host in quiet for event in self._score(host, now)]

    def forget(self, host: str) -> None:
        self.features.forget(host)
        self._stream.forget(host)
        for table in (self.active, self._detectors, self._latest):
            table.pop(host, None)

    def _score(self, host: str, time: float) -> list[Event]:
        try:
            result = self._stream.predict({**self.features.values(host, time), "host": host})
        except InputError as error:
            self.failed, self.last_error = self.failed + 1, f"{host}: {error}"
            return []
        self.scored += 1
        if (value := result[self._output]) is None:
            return []  # Missing data is not recovery.
        if host not in self._detectors:
            self._detectors[host] = Detector(host, [self._threshold])
        changes = []
        for event in self._detectors[host].observe(time, {WATCHED: float(value)}):
            if event.end is None:
                blamed = result.get(self._causes) if self._causes else None
                self.active[host] = replace(event, lasting=True, detail=str(blamed or ""))
                changes.append(self.active[host])
            else:
                changes.append(_ended(self.active.pop(host), event.end))
        return changes


class _Snapshot(msgspec.Struct):
    version: int
    active: dict[str, list[Event]]  # by model


class LiveModels:
    def __init__(self) -> None:
        self.bound: dict[str, BoundModel] = {}
        self._restored: dict[str, list[Event]] = {}
        self._seen: OrderedDict[Occurrence, None] = OrderedDict()

    def put(self, model: BoundModel, now: float) -> list[Event]:
        """Add a model, or replace its namesake with no gap. Returns the ends of what it cannot keep."""
        name = model.binding.name
        if earlier := self.bound.get(name):
            model.features.inherit(earlier.features)
        ends = model.carry_on(self._take_active(name), now)
        self.bound[name] = model
        return ends

    def remove(self, name: str, now: float) -> list[Event]:
        return [_ended(event, now) for event in self._take_active(name)]

    def score(self, events: Iterable[Event], samples: Sequence[Sample]) -> list[Event]:
        """The starts and ends that these records cause."""
        if not self.bound:
            return []
        records: list[Event | Sample] = [*filter(self._is_new, events), *samples]
        records.sort(key=lambda record: record.time)
        return [
            event
            for model in self.bound.values()
            for record in records
            if model.covers(record.host)
            for event in model.observe(record)
        ]

    def tick(self, now: float) -> list[Event]:
        return [event for model in self.bound.values() for event in model.tick(now)]

    def attributes(self) -> set[str]:
        """Those that some model reads from samples."""
        features = (feature for model in self.bound.values() for feature in model.features.features.values())
        return {feature.source for feature in features if not feature.of_events}

    def forget(self, host: str) -> None:
        for model in self.bound.values():
            model.forget(host)

    def snapshot(self) -> bytes:
        active = {name: list(model.active.values()) for name, model in self.bound.items()}
        return msgspec.msgpack.encode(_Snapshot(SNAPSHOT_VERSION, self._restored | active))

    def restore(self, saved: bytes) -> None:
        """Call before `put`: each model then goes on with the events that were active."""
        self._restored = decode_snapshot(saved, _Snapshot).active

    def names(self) -> set[str]:
        """The models at work, and those whose restored events still wait for `put` or `remove`."""
        return {*self.bound, *self._restored}

    def _take_active(self, name: str) -> list[Event]:
        earlier = self.bound.pop(name, None)
        return list(earlier.active.values()) if earlier else self._restored.pop(name, [])

    def _is_new(self, event: Event) -> bool:
        """An event counts once, whether it comes as a start, an end, or both."""
        if (key := occurrence(event)) in self._seen:
            return False
        self._seen[key] = None
        if len(self._seen) > _STARTS_REMEMBERED:
            self._seen.popitem(last=False)
        return True


def _ended(event: Event, end: float) -> Event:
    return replace(event, end=max(end, event.time), lasting=False)
