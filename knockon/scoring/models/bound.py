"""A PMML model at work: features of the stream go in, and a threshold on an output gives events."""

import math
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from knockon.core.errors import InputError, did_you_mean
from knockon.core.events import Event, Sample
from knockon.core.globs import matches_any
from knockon.core.thresholds import Detector, Firing, Threshold
from knockon.pmml import Model, load_model
from knockon.scoring.models.bindings import Binding, ModelBinding, ended
from knockon.scoring.models.features import Feature, FeatureStream
from knockon.scoring.models.trigger import TRIGGER_EXTENSION, Trigger

WATCHED = "output"
"""The attribute under which a model's result is shown to its threshold."""

_NUMBERS = ("double", "float", "integer", "boolean")
_LATENESS_S = 600  # a record older than this, against its host's latest, means that the clock was set back
_RESCORE_AFTER_S = 10


class BoundModel:
    """Making one loads and checks the model, which takes a while; nothing else changes if that fails."""

    def __init__(self, binding: ModelBinding) -> None:
        self.binding = binding
        self.model = load_model(binding.file)
        try:
            trigger = _trigger_of(self.model)
            self.features = FeatureStream(_features_of(binding, self.model), _LATENESS_S)
            self._output = _output_of(binding, self.model, trigger)
            self._threshold = _threshold_of(binding, trigger)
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
                ends.append(ended(event, now))
        return ends

    def observe(self, record: Event | Sample) -> list[Event]:
        """The starts and ends of this model's event that one record causes."""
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
                changes.append(ended(self.active.pop(host), event.end))
        return changes


def _trigger_of(model: Model) -> Trigger | None:
    text = model.extensions.get(TRIGGER_EXTENSION)
    return None if text is None else Trigger.from_json(text)


def _features_of(binding: Binding, model: Model) -> Mapping[str, Feature]:
    fields = [each.name for each in model.inputs if each.name not in ("host", "time")]
    for name in binding.features:
        if name not in fields:
            raise InputError(f"the model has no input {name!r}; {did_you_mean(name, fields)}")
    return {name: Feature.parse(binding.features.get(name, name)) for name in fields}


def _output_of(binding: Binding, model: Model, trigger: Trigger | None) -> str:
    numeric = [each.name for each in model.outputs if each.data_type in _NUMBERS]
    if not numeric:
        raise InputError("the model has no numeric output to put a threshold on")
    output = binding.output or (trigger.output if trigger else None)
    if output is None and len(numeric) > 1:
        raise InputError(f"say which `output` to watch: {', '.join(numeric)}")
    if output is not None and output not in numeric:
        raise InputError(f"the model has no numeric output {output!r}; {did_you_mean(output, numeric)}")
    return output or numeric[0]


def _threshold_of(binding: ModelBinding, trigger: Trigger | None) -> Threshold:
    above, recover_below = binding.above, binding.recover_below
    if trigger and binding.output in (None, trigger.output) and above is None and binding.below is None:
        above = trigger.above
        recover_below = trigger.recover_below if recover_below is None else recover_below
    return Threshold(
        attribute=WATCHED,
        event=binding.event or (trigger.event if trigger else binding.name),
        above=above,
        below=binding.below,
        recover_below=recover_below,
        recover_above=binding.recover_above,
        hold=binding.hold,
        severity=binding.severity or (trigger.severity if trigger else "warning"),
    )
