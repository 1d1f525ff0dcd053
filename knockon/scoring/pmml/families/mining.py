"""MiningModel: segments that are chained, chosen from, listed or combined."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from knockon.scoring.pmml.compiler import FAMILIES, Compiled, compile_model, family
from knockon.scoring.pmml.conversions import common_type, convert, pick_typed
from knockon.scoring.pmml.datatypes import MISSING
from knockon.scoring.pmml.document import Element
from knockon.scoring.pmml.families import tree
from knockon.scoring.pmml.families.ensemble import (
    ADDITIVE,
    COMBINATIONS,
    Ensemble,
    Member,
    missing_prediction_treatment,
)
from knockon.scoring.pmml.operations import text_at, total, where
from knockon.scoring.pmml.predicates import PREDICATES, truth
from knockon.scoring.pmml.prediction import Feature, Prediction, Predictions
from knockon.scoring.pmml.program import Value
from knockon.scoring.pmml.scope import NO_TARGET, Scope
from knockon.scoring.pmml.targets import as_target

_SEQUENCES = ("modelChain", "multiModelChain", "selectFirst")


@dataclass(frozen=True)
class Segment:
    id: str
    applies: Value | None  # 1 for the rows that it scores; None if that is all of them
    model: Compiled

    def masked(self, value: Value) -> Value:
        return (
            value
            if self.applies is None
            else replace(value, slot=where(self.applies, value).slot, literal=None)
        )


@family("MiningModel")
def compile_mining(model: Element, scope: Scope) -> Predictions:
    segmentation = model.one("Segmentation")
    method = segmentation.choice("multipleModelMethod", (*COMBINATIONS, *_SEQUENCES, "selectAll"))
    elements = {
        element: element.get("id") or str(at) for at, element in enumerate(segmentation.some("Segment"), 1)
    }
    segments: dict[Element, Segment] = {}

    def segment(element: Element, still_open: Value | None = None) -> Segment:
        if element not in segments:
            segments[element] = _compile_segment(element, elements[element], still_open, scope)
        return segments[element]

    def named(output: Element) -> tuple[Prediction, Mapping[str, Value]]:
        wanted = [element for element, name in elements.items() if name == output["segmentId"]]
        if not wanted:
            output.refuse(f"names the unknown segment {output['segmentId']!r}")
        found = segment(wanted[0])
        outputs = {name: found.masked(value) for name, value in found.model.outputs.items()}
        return _choose([found], [found.model.prediction], output), outputs

    if method in _SEQUENCES:
        predictions = _in_sequence(segmentation, method, list(elements), segment, scope)
    elif method == "selectAll":
        predictions = _select_all([segment(element) for element in elements], segmentation, scope)
    else:
        ensemble = Ensemble(model, segmentation, method, scope)
        predictions = _combine(ensemble, method, list(elements), segment, scope)
    return {name: replace(prediction, segment=named) for name, prediction in predictions.items()}


def _compile_segment(element: Element, name: str, still_open: Value | None, scope: Scope) -> Segment:
    predicate, applies = element.one(*PREDICATES), still_open
    if predicate.tag != "True":
        with scope.program.only_when(still_open):
            applies = truth(predicate, scope, unknown=0) * (still_open or 1)
    with scope.program.only_when(applies):
        return Segment(name, applies, compile_model(element.one(*FAMILIES), scope))


def _combine(
    ensemble: Ensemble,
    method: str,
    elements: list[Element],
    segment: Callable[[Element], Segment],
    scope: Scope,
) -> Predictions:
    if method in ADDITIVE and len(scope.targets) == 1 and all(map(_is_plain_tree, elements)):
        trees = [(element.one("TreeModel"), ensemble.weight(element)) for element in elements]
        for model, _ in trees:
            for output in model.all("Output"):
                output.set_aside()  # Only an output of the ensemble that names the segment can read it.
        return {scope.target.name: ensemble.of_trees(trees)}

    def member(element: Element, target: str) -> Member:
        found, weight = segment(element), scope.program.constant(ensemble.weight(element))
        if (variable := element.find("VariableWeight")) and method.startswith("weighted"):
            weight = weight * scope.number(variable["field"], variable)
        prediction = found.model.predictions.get(target, found.model.prediction)
        return Member(prediction, found.applies or scope.program.constant(1), weight)

    return {
        target.name: ensemble.of_members([member(element, target.name) for element in elements])
        for target in scope.targets
    }


def _is_plain_tree(segment: Element) -> bool:
    model = segment.find("TreeModel")
    return bool(
        model
        and segment.find("True")
        and not segment.find("VariableWeight")
        and not model.find("Targets")
        and not tree.blends(model)
        and not tree.has_linear_leaves(model)
    )


def _in_sequence(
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
    if len(scope.targets) == 1:
        return {
            scope.target.name: _choose(segments, [found.model.prediction for found in segments], segmentation)
        }
    predictions = {}
    for name in (target.name for target in scope.targets):
        if giving := [found for found in segments if name in found.model.predictions]:
            predictions[name] = _choose(
                giving, [found.model.predictions[name] for found in giving], segmentation
            )
    return predictions or {
        NO_TARGET: _choose(segments, [found.model.prediction for found in segments], segmentation)
    }


def _publish(segment: Segment, values: Mapping[str, Value], known: dict[str, Value], source: Element) -> None:
    """Segments that exclude each other may give a field of the same name."""
    for name, value in values.items():
        if name in known and segment.applies:
            known[name] = pick_typed(segment.applies, [known[name], value], source)
        else:
            known[name] = segment.masked(value)


def _choose(segments: Sequence[Segment], predictions: Sequence[Prediction], source: Element) -> Prediction:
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

    def probability(prediction: Prediction, label: str) -> Value:
        return program.constant(
            prediction.probabilities.get(label, 0 if prediction.probabilities else MISSING)
        )

    labels = dict.fromkeys(label for prediction in predictions for label in prediction.probabilities)
    features: dict[str, Feature] = {
        name: functools.partial(feature, name) for one in predictions for name in one.features
    }
    if source.tag == "Segmentation":
        features["entityId"] = lambda _: text_at(index, [segment.id for segment in segments])
    return Prediction(
        merged([prediction.value for prediction in predictions]),
        {label: merged([probability(prediction, label) for prediction in predictions]) for label in labels},
        features,
    )


def _select_all(segments: Sequence[Segment], source: Element, scope: Scope) -> Predictions:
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
        return (where(total(silent) < 1, result) if treatment == "returnMissing" else result).as_list(
            item_type
        )

    for name in dict.fromkeys(name for segment in segments for name in segment.model.scope.results):
        results = [segment.model.scope.results.get(name, scope.program.missing()) for segment in segments]
        scope.results[name] = listed(results)
    values = [as_target(segment.model.prediction.value, scope.target, source) for segment in segments]
    return {scope.target.name: Prediction(listed(values))}


def _those_flagged(*values_then_flags: object) -> list[object]:
    half = len(values_then_flags) // 2
    return list(compress(values_then_flags[:half], values_then_flags[half:]))
