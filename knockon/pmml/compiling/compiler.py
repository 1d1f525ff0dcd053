"""From a model element to steps: its mining schema, its transformations, its family, targets and outputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from knockon.pmml.compiling.outputs import compile_outputs
from knockon.pmml.compiling.prediction import ModelResult, Predictions
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import NO_TARGET, Scope, TargetField
from knockon.pmml.compiling.targets import apply_target, as_target
from knockon.pmml.compiling.treatments import changes_values, treat
from knockon.pmml.reading.document import Element

Family = Callable[[Element, Scope], ModelResult | Predictions]
F = TypeVar("F", bound=Family)
FAMILIES: dict[str, Family] = {}

_WEIGHTS = ("frequencyWeight", "analysisWeight")
_USAGES = ("active", "predicted", "target", "supplementary", "group", "order", *_WEIGHTS)


def family(tag: str) -> Callable[[F], F]:
    """Register the function that compiles the model elements of this name."""

    def register(function: F) -> F:
        FAMILIES[tag] = function
        return function

    return register


@dataclass(frozen=True)
class Compiled:
    predictions: Predictions
    outputs: dict[str, Value]
    scope: Scope

    @property
    def prediction(self) -> ModelResult:
        return next(iter(self.predictions.values()))

    def targets(self, source: Element) -> dict[str, Value]:
        """What is predicted for each target, in its field's type."""
        return {
            name: as_target(prediction.value, self.scope.target_named(name), source)
            for name, prediction in self.predictions.items()
        }


def compile_model(model: Element, outer: Scope) -> Compiled:
    with outer.program.nested(model):
        scope = enter(model, outer)
        found = FAMILIES[model.tag](model, scope)
    predictions = {scope.target.name: found} if isinstance(found, ModelResult) else found
    rules = {entry.get("field"): entry for entry in model.within("Targets", "Target")}
    only = next(iter(rules.values()), None) if len(predictions) == 1 else None  # It need not name its field.
    for name, prediction in predictions.items():
        predictions[name] = apply_target(prediction, rules.get(name, only), scope.target_named(name), scope)
    return Compiled(predictions, compile_outputs(model, predictions, scope), scope)


def enter(model: Element, outer: Scope) -> Scope:
    """The scope within a model: its treated fields, its targets and its local transformations."""
    model.adopt_extension_attributes()
    if not model.flag("isScorable", True):
        model.refuse("is marked as not scorable")
    usages: dict[str, list[Element]] = {usage: [] for usage in _USAGES}
    for entry in model.one("MiningSchema").all("MiningField"):
        usages[entry.choice("usageType", _USAGES, "active")].append(entry)
    scope = outer.inner()
    scope.single = model.option("mathContext", {"float": True, "double": False}, "double")
    scope.define(model.all("LocalTransformations"))
    scope.targets = _targets(model, usages["predicted"] + usages["target"], outer)
    active, dictionary = usages["active"], scope.dictionary
    if outer.parent is None:
        # Inputs belong to the outermost scope, where the transformation dictionary can see them.
        inputs = [entry for entry in active if entry["name"] in dictionary.fields]
        if model.tag == "AssociationModel" and usages["group"]:
            dictionary.baskets.update(entry["name"] for entry in inputs)
        outer.values.update(zip((entry["name"] for entry in inputs), dictionary.read(inputs), strict=True))
        active = [entry for entry in active if entry["name"] not in dictionary.fields]
    changed = [entry for entry in active if changes_values(entry)]
    fields = [
        (outer.field(entry["name"], entry), dictionary.fields.get(entry["name"]), entry) for entry in changed
    ]
    scope.values.update(
        zip((entry["name"] for entry in changed), treat(scope.program, fields, raw=False), strict=True)
    )
    if changed:
        scope.derive_afresh()
    for verification in model.all("ModelVerification") if outer.parent else []:
        verification.set_aside()  # A segment's records are in terms of fields that no caller can give.
    return scope


def _targets(model: Element, mining_fields: list[Element], outer: Scope) -> list[TargetField]:
    dictionary, targets = outer.dictionary, []
    for entry in mining_fields:
        name = entry["name"]
        if name not in dictionary.fields:
            targets.append(TargetField(name))
            continue
        optype = entry.get("optype") or dictionary.fields[name].get("optype")
        categories = dictionary.categories(name)
        targets.append(
            TargetField(
                name, dictionary.data_type(name), optype == "continuous", optype == "ordinal", categories
            )
        )
    named = model.get("targetFieldName") or model.get("targetVariableName")
    targets.sort(key=lambda target: target.name != named)
    if not targets and model.get("functionName") == "classification":
        return [replace(outer.target, name=NO_TARGET)]  # A segment's classes are those of its ensemble.
    return targets or [TargetField()]
