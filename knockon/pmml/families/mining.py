"""MiningModel: segments that are chained, chosen from, listed or combined."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from knockon.pmml.compiling.compiler import family
from knockon.pmml.compiling.conversions import numeric
from knockon.pmml.compiling.operations import where
from knockon.pmml.compiling.prediction import ModelResult, Predictions
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.families import tree
from knockon.pmml.families.ensemble import ADDITIVE, COMBINATIONS, Ensemble, EnsembleMember
from knockon.pmml.families.segments import Segment, choose, compile_segment, in_sequence, select_all
from knockon.pmml.reading.document import Element

_SEQUENCES = ("modelChain", "multiModelChain", "selectFirst")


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
            segments[element] = compile_segment(element, elements[element], still_open, scope)
        return segments[element]

    def named(output: Element) -> tuple[ModelResult, Mapping[str, Value]]:
        wanted = [element for element, name in elements.items() if name == output["segmentId"]]
        if not wanted:
            output.refuse(f"names the unknown segment {output['segmentId']!r}")
        found = segment(wanted[0])
        outputs = {name: found.masked(value) for name, value in found.model.outputs.items()}
        return choose([found], [found.model.prediction], output), outputs

    if method in _SEQUENCES:
        predictions = in_sequence(segmentation, method, list(elements), segment, scope)
    elif method == "selectAll":
        predictions = select_all([segment(element) for element in elements], segmentation, scope)
    else:
        ensemble = Ensemble(model, segmentation, method, scope)
        predictions = _combine(ensemble, method, list(elements), segment, scope)
    return {name: replace(prediction, segment=named) for name, prediction in predictions.items()}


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

    def member(element: Element, target: str) -> EnsembleMember:
        found, weight = segment(element), scope.program.constant(ensemble.weight(element))
        applies = found.applies or scope.program.constant(1)
        if (variable := element.find("VariableWeight")) and method.startswith("weighted"):
            name = variable["field"]
            factor = found.model.outputs.get(name) or found.model.scope.field(name, variable)
            weight = where(applies, weight * numeric(factor, variable), 0)
        prediction = found.model.predictions.get(target, found.model.prediction)
        return EnsembleMember(prediction, applies, weight)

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
