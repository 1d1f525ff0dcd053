"""Output fields: the features of a prediction, and expressions over them."""

from collections.abc import Mapping
from dataclasses import replace

from knockon.pmml.compiling.conversions import as_declared, convert, numeric
from knockon.pmml.compiling.expressions import EXPRESSIONS
from knockon.pmml.compiling.operations import look_up, pick, ranked, where
from knockon.pmml.compiling.prediction import ModelResult, Predictions, rank_of, winner
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import NO_TARGET, Scope, TargetField
from knockon.pmml.compiling.targets import as_target
from knockon.pmml.reading.document import Element

_OLDER_NAMES = {"clusterId": "entityId", "clusterAffinity": "affinity", "entityAffinity": "affinity"}


def compile_outputs(model: Element, predictions: Predictions, scope: Scope) -> dict[str, Value]:
    """Every Output field. Each can use those before it, and the final ones join the scope's results."""
    values = {}
    for output in model.within("Output", "OutputField"):
        name = output["name"]
        target, prediction = _subject(output, predictions, scope)
        value = _feature(output, prediction, target, scope)
        # Producers give an estimate the type of its target, which may be integer.
        estimate = _feature_name(output) == "predictedValue" and value.data_type in ("double", "float")
        if not (estimate and output.get("dataType") == "integer"):
            value = as_declared(value, output)
        values[name] = scope.values[name] = value
        if output.flag("isFinalResult", True):
            scope.results[name] = value
    return values


def by_category(values: Mapping[str, Value], output: Element, predicted: Value, target: TargetField) -> Value:
    """The value for the category that the output names, that of its rank, or else the predicted one's."""
    options = list(values.values())
    if (category := output.get("value")) is not None:
        if target.label(category) in values:
            return values[target.label(category)]
        return where(options[0].is_missing(), predicted.program.missing(), 0)
    if (rank := rank_of(output)) > 1:
        return pick(ranked(options, rank), options)
    code = predicted.program.symbols.code
    return pick(look_up(predicted, {code(label): index for index, label in enumerate(values)}), options)


def _feature_name(output: Element) -> str:
    computed = any(child.tag in EXPRESSIONS for child in output.children)
    default = "transformedValue" if computed else "predictedValue"
    name = (output.get("feature") or default).removeprefix("x-")
    return _OLDER_NAMES.get(name, name)


def _subject(output: Element, predictions: Predictions, scope: Scope) -> tuple[TargetField, ModelResult]:
    name = output.get("targetField")
    if len(predictions) == 1 or name is None:
        name = next(iter(predictions))
    if name not in predictions:
        output.refuse(f"names {name!r}, which is not a target")
    return scope.target_named(name), predictions[name]


def _feature(output: Element, prediction: ModelResult, target: TargetField, scope: Scope) -> Value:
    feature, computed = _feature_name(output), output.find(*EXPRESSIONS)
    if "segmentId" in output.attributes:
        if not prediction.segment:
            output.refuse("has a segmentId in a model without segments")
        prediction, segment_outputs = prediction.segment(output)
        target = replace(target, name=NO_TARGET)  # It may predict another field, of another type.
        if feature in ("transformedValue", "decision") and not computed:
            if output["value"] not in segment_outputs:
                output.refuse(f"names {output['value']!r}, which that segment does not give")
            return segment_outputs[output["value"]]
    if feature in ("transformedValue", "decision"):
        return scope.evaluate(computed or output)
    if feature in prediction.features:
        return prediction.features[feature](output)
    if feature == "predictedValue" and prediction.probabilities and rank_of(output) > 1:
        return as_target(winner(prediction.probabilities, rank_of(output)), target, output)
    if feature in ("predictedValue", "predictedDisplayValue"):
        return as_target(prediction.value, target, output)
    if feature in ("probability", "confidence") and prediction.probabilities:
        return by_category(prediction.probabilities, output, prediction.value, target)
    if feature == "probability" and prediction.value.data_type == "string":
        return scope.program.missing()  # as from a tree whose leaves hold no distribution
    if feature == "residual":
        return _residual(output, prediction, target, scope)
    if feature != "warning":
        output.refuse(f'with feature="{feature}" is not supported for this model')
    return scope.program.constant(scope.program.symbols.code(())).as_list("string")


def _residual(output: Element, prediction: ModelResult, target: TargetField, scope: Scope) -> Value:
    actual = scope.dictionary.read_unlisted(target.name, output, required=False)
    if not prediction.probabilities:
        return numeric(actual, output) - numeric(prediction.value, output)
    probability = by_category(prediction.probabilities, output, prediction.value, target)
    if "value" in output.attributes:
        return actual.equals(actual.encode(output["value"], output)) - probability
    return actual.equals(convert(prediction.value, actual.data_type, output)) - probability
