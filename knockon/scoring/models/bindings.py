"""How a PMML model is put to work: on which hosts, with which features, and when it raises an event."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import field

from knockon.core.errors import InputError, did_you_mean
from knockon.core.events import Severity
from knockon.core.settings import Settings
from knockon.core.thresholds import Threshold
from knockon.core.times import Duration
from knockon.pmml import Model
from knockon.scoring.models.features import Feature
from knockon.scoring.models.trigger import TRIGGER_EXTENSION, Trigger

WATCHED = "output"
"""The attribute under which a model's result is shown to its threshold."""

_NUMBERS = ("double", "float", "integer", "boolean")


class Binding(Settings, frozen=True, kw_only=True):
    """A model that `knockon train` made carries its own output, levels and event; these override them."""

    hosts: tuple[str, ...] = ("*",)
    features: dict[str, str] = field(default_factory=dict)  # by input; any other's name is its feature
    output: str | None = None
    above: float | None = None
    below: float | None = None
    recover_below: float | None = None
    recover_above: float | None = None
    hold: Duration = field(default_factory=Duration)
    event: str | None = None
    severity: Severity | None = None


class ModelBinding(Binding, frozen=True, kw_only=True):
    name: str
    file: Path


def trigger_of(model: Model) -> Trigger | None:
    text = model.extensions.get(TRIGGER_EXTENSION)
    return None if text is None else Trigger.from_json(text)


def features_of(binding: Binding, model: Model) -> Mapping[str, Feature]:
    fields = [each.name for each in model.inputs if each.name not in ("host", "time")]
    for name in binding.features:
        if name not in fields:
            raise InputError(f"the model has no input {name!r}; {did_you_mean(name, fields)}")
    return {name: Feature.parse(binding.features.get(name, name)) for name in fields}


def output_of(binding: Binding, model: Model, trigger: Trigger | None) -> str:
    numeric = [each.name for each in model.outputs if each.data_type in _NUMBERS]
    if not numeric:
        raise InputError("the model has no numeric output to put a threshold on")
    output = binding.output or (trigger.output if trigger else None)
    if output is None and len(numeric) > 1:
        raise InputError(f"say which `output` to watch: {', '.join(numeric)}")
    if output is not None and output not in numeric:
        raise InputError(f"the model has no numeric output {output!r}; {did_you_mean(output, numeric)}")
    return output or numeric[0]


def threshold_of(binding: ModelBinding, trigger: Trigger | None) -> Threshold:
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
