"""The segments of a MiningModel, and the methods that chain them, choose among them or list them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from knockon.pmml.compiling.compiler import FAMILIES, Compiled, compile_model
from knockon.pmml.compiling.conversions import common_type, convert, pick_typed
from knockon.pmml.compiling.operations import text_at, total, where
from knockon.pmml.compiling.predicates import PREDICATES, truth
from knockon.pmml.compiling.prediction import Feature, ModelResult, Predictions
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import NO_TARGET, Scope
from knockon.pmml.compiling.targets import as_target
from knockon.pmml.families.ensemble import missing_prediction_treatment
from knockon.pmml.reading.datatypes import MISSING
from knockon.pmml.reading.document import Element


@dataclass(frozen=True)
class Segment:
    id: str
    applies: Value | None  # 1 for the rows that it scores; None if that is all of them
    model: Compiled

    def masked(self, value: Value) -> Value:
        if self.applies is None:
            return value
        return replace(value, slot=where(self.applies, value).slot, literal=None)


def compile_segment(element: Element, name: str, still_open: Value | None, scope: Scope) -> Segment:
    predicate, applies = element.one(*PREDICATES), still_open
    if predicate.tag != "True":
        with scope.program.only_when(still_open):
            applies = truth(predicate, scope, unknown=0) * (still_open or 1)
    with scope.program.only_when(applies):
        return Segment(name, applies, compile_model(element.one(*FAMILIES), scope))


def in_sequence(
    segmentation: Element,
    method: str,
    elements: list[Element],
    segment: Callable[[Element, Value | None], Segment],
    scope: Scope,
) -> Predictions:
    """The last segment that applies to a row gives its result. Under selectFirst, only one does apply."""
    treatment = missing_prediction_treatment(segmentation)
    segments: list[Segment] = []
    still_open: Value | None = None
    for element in elements:
        current = segment(element, still_open)
        applies = current.applies or scope.program.constant(1)
        silent = current.model.prediction.value.is_missing()
        if treatment == "skipSegment":
            applies = applies * (1 - silent)
            current = replace(current, applies=applies)
        segments.append(current)
        if method == "selectFirst":
            still_open = (still_open or 1) - applies
            continue
        taken = {NO_TARGET, *(field.name for field in scope.dictionary.inputs)}
        targets = {name: value for name, value in current.model.targets(element).items() if name not in taken}
        _publish(current, targets | current.model.outputs, scope.values, segmentation)
        if treatment == "returnMissing":
            still_open = (still_open or 1) - applies * silent
    if method == "modelChain":  # Whatever comes before the last unconditional segment only feeds it.
        unconditional = [at for at, element in enumerate(elements) if element.find("True")]
        segments = segments[unconditional[-1] if unconditional and treatment != "skipSegment" else 0 :]
    for current in segments:
        _publish(current, current.model.scope.results, scope.results, segmentation)
    scope.values |= {name: value for name, value in scope.results.items() if name not in scope.values}
    several = len(scope.targets) > 1 or method == "multiModelChain"
    if several and (by_target := _choose_for_each_target(segments, scope, segmentation)):
        return by_target
    predictions = [found.model.prediction for found in segments]
    return {scope.target.name: choose(segments, predictions, segmentation)}


def _choose_for_each_target(segments: Sequence[Segment], scope: Scope, source: Element) -> Predictions:
    predictions = {}
    for name in (target.name for target in scope.targets):
        if giving := [found for found in segments if name in found.model.predictions]:
            predictions[name] = choose(giving, [found.model.predictions[name] for found in giving], source)
    return predictions


def _publish(segment: Segment, values: Mapping[str, Value], known: dict[str, Value], source: Element) -> None:
    """Segments that exclude each other may give a field of the same name."""
    for name, value in values.items():
        if name in known and segment.applies:
            known[name] = pick_typed(segment.applies, [known[name], value], source)
        else:
            known[name] = segment.masked(value)


def choose(segments: Sequence[Segment], predictions: Sequence[ModelResult], source: Element) -> ModelResult:
    """The prediction of the last segment that applies."""
    program = predictions[0].value.program
    index = program.missing()
    for at, segment in enumerate(segments):
        index = where(segment.applies, at, index) if segment.applies else program.constant(at)

    def merged(values: Sequence[Value]) -> Value:
        return (
            values[0] if len(values) == 1 and not segments[0].applies else pick_typed(index, values, source)
        )

    def feature(name: str, output: Element) -> Value:
        return merged(
            [one.features[name](output) if name in one.features else program.missing() for one in predictions]
        )

    def probability(prediction: ModelResult, label: str) -> Value:
        return program.constant(
            prediction.probabilities.get(label, 0 if prediction.probabilities else MISSING)
        )

    labels = dict.fromkeys(label for prediction in predictions for label in prediction.probabilities)
    features: dict[str, Feature] = {
        name: functools.partial(feature, name) for one in predictions for name in one.features
    }
    if source.tag == "Segmentation":
        features["entityId"] = lambda _: text_at(index, [segment.id for segment in segments])
    return ModelResult(
        merged([prediction.value for prediction in predictions]),
        {label: merged([probability(prediction, label) for prediction in predictions]) for label in labels},
        features,
    )


def select_all(segments: Sequence[Segment], source: Element, scope: Scope) -> Predictions:
    """Every result is a list, with an entry for each segment that applies."""
    flags = [segment.applies or scope.program.constant(1) for segment in segments]
    silent = [
        flag * segment.model.prediction.value.is_missing()
        for flag, segment in zip(flags, segments, strict=True)
    ]
    treatment = missing_prediction_treatment(source)
    if treatment == "skipSegment":
        flags = [flag - lacking for flag, lacking in zip(flags, silent, strict=True)]

    def listed(values: Sequence[Value]) -> Value:
        if any(value.data_type == "list" for value in values):
            source.refuse("with selectAll cannot list results that are lists")
        item_type = common_type(values)
        items = [convert(value, item_type, source) for value in values]
        result = scope.program.call(_those_flagged, [*items, *flags], "list")
        if treatment == "returnMissing":
            result = where(total(silent) < 1, result)
        return result.as_list(item_type)

    for name in dict.fromkeys(name for segment in segments for name in segment.model.scope.results):
        results = [segment.model.scope.results.get(name, scope.program.missing()) for segment in segments]
        scope.results[name] = listed(results)
    values = [as_target(segment.model.prediction.value, scope.target, source) for segment in segments]
    return {scope.target.name: ModelResult(listed(values))}


def _those_flagged(*values_then_flags: object) -> list[object]:
    half = len(values_then_flags) // 2
    return list(compress(values_then_flags[:half], values_then_flags[half:]))
