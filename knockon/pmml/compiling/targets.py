"""Targets: rescaling a prediction, and what to predict when the model gives nothing."""

import math
from dataclasses import replace

from knockon.pmml.compiling.conversions import convert, pick_typed
from knockon.pmml.compiling.operations import look_up, where
from knockon.pmml.compiling.prediction import ModelResult, classify
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import NO_TARGET, Scope, TargetField
from knockon.pmml.reading.datatypes import single
from knockon.pmml.reading.document import Element
from knockon.pmml.running.arithmetic import Op


def apply_target(
    prediction: ModelResult, rules: Element | None, target: TargetField, scope: Scope
) -> ModelResult:
    """The prediction after a Target's defaults, priors, rescaling and display values."""
    entries = rules.all("TargetValue") if rules else []
    if prediction.value.data_type == "string":
        prediction = _with_priors(prediction, entries, target, scope)
    elif rules and prediction.value.data_type != "list":
        value = prediction.value
        for entry in entries:
            if "defaultValue" in entry.attributes:
                value = value.otherwise(entry.number("defaultValue"))
        prediction = replace(prediction, value=_rescale(value, rules, scope.single))
    names = {
        target.label(entry["value"]): entry["displayValue"]
        for entry in [*target.declared, *entries]
        if entry.get("value") and entry.get("displayValue")
    }
    if not names or prediction.value.data_type != "string":
        return prediction
    label, code = prediction.value, scope.program.symbols.code
    shown = look_up(label, {code(value): code(name) for value, name in names.items()}).otherwise(label)
    features = {**prediction.features, "predictedDisplayValue": lambda _: shown.typed("string")}
    return replace(prediction, features=features)


def as_target(value: Value, target: TargetField, source: Element) -> Value:
    """A prediction in its field's type. An estimate of an integer keeps its fraction."""
    if target.name == NO_TARGET:
        return value
    if value.data_type == "string" and target.data_type:
        return convert(value, target.data_type, source)
    return convert(value, "float", source) if target.data_type == "float" else value


def _rescale(value: Value, rules: Element, in_32_bits: bool) -> Value:
    if rules.attributes.keys() & {"min", "max"}:
        value = value.apply(Op.MAX, rules.number("min", -math.inf)).apply(
            Op.MIN, rules.number("max", math.inf)
        )
    factor, constant = rules.number("rescaleFactor", 1), rules.number("rescaleConstant", 0)
    if in_32_bits:
        value = ((value * single(factor)).apply(Op.SINGLE) + single(constant)).apply(Op.SINGLE)
    else:
        value = value * factor + constant
    if "castInteger" not in rules.attributes:
        return value
    cast = rules.choice("castInteger", ("round", "ceiling", "floor"))
    whole = value.apply(Op.CEIL) if cast == "ceiling" else (value + 0.5 * (cast == "round")).apply(Op.FLOOR)
    return convert(whole, "integer", rules)


def _with_priors(
    prediction: ModelResult, entries: list[Element], target: TargetField, scope: Scope
) -> ModelResult:
    priors = {
        target.label(entry["value"]): entry.number("priorProbability")
        for entry in entries
        if "priorProbability" in entry.attributes
    }
    if not priors:
        return prediction
    silent, known = prediction.value.is_missing(), prediction.probabilities
    fallback = classify(list(priors), [scope.program.constant(prior) for prior in priors.values()])
    return replace(
        prediction,
        value=pick_typed(silent, [prediction.value, fallback.value], entries[0]),
        probabilities={
            label: where(silent, priors.get(label, 0), known.get(label, 0 if known else math.nan))
            for label in [*known, *priors]
        },
    )
