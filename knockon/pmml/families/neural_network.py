"""NeuralNetwork."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from knockon.pmml.compiling.compiler import family
from knockon.pmml.compiling.conversions import numeric
from knockon.pmml.compiling.expressions import interpolate, linear_norms
from knockon.pmml.compiling.operations import total, weighted_sums
from knockon.pmml.compiling.prediction import (
    ModelResult,
    Predictions,
    classify,
    rank_of,
    simplemax,
    softmax,
    winner,
)
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import Scope, TargetField
from knockon.pmml.reading.document import Element
from knockon.pmml.reading.matrices import zeros
from knockon.pmml.running.arithmetic import Op

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "identity": lambda z: z,
    "logistic": lambda z: z.apply(Op.LOGISTIC),
    "tanh": lambda z: z.apply(Op.TANH),
    "rectifier": lambda z: z.apply(Op.MAX, 0),
    "exponential": lambda z: z.apply(Op.EXP),
    "reciprocal": lambda z: 1 / z,
    "square": lambda z: z * z,
    "Gauss": lambda z: (-(z * z)).apply(Op.EXP),
    "sine": lambda z: z.apply(Op.SIN),
    "cosine": lambda z: z.apply(Op.COS),
    "Elliott": lambda z: z / (1 + z.apply(Op.ABS)),
    "arctan": lambda z: z.apply(Op.ATAN) * (2 / math.pi),
}
_NORMALIZATIONS: dict[str, Callable[[Sequence[Value]], list[Value]]] = {
    "none": list,
    "simplemax": simplemax,
    "softmax": softmax,
}


@family("NeuralNetwork")
def compile_neural_network(model: Element, scope: Scope) -> Predictions:
    signals: dict[str, Value] = {}
    for entry in model.one("NeuralInputs").some("NeuralInput"):
        derived = entry.one("DerivedField")
        signals[entry["id"]] = numeric(scope.declared(derived), entry)
    for layer in model.some("NeuralLayer"):
        neurons = layer.some("Neuron")
        settings = Element(layer.tag, model.attributes | layer.attributes, layer.line)
        normalize = settings.option("normalizationMethod", _NORMALIZATIONS, "none")
        outputs = normalize(_activate(settings, neurons, signals, scope))
        signals.update(zip((neuron["id"] for neuron in neurons), outputs, strict=True))

    by_target: dict[str, list[tuple[Element, str, Value]]] = {}
    for output in model.one("NeuralOutputs").some("NeuralOutput"):
        meaning = _meaning(output.one("DerivedField"), scope)
        target = meaning["field"] if len(scope.targets) > 1 else scope.target.name
        by_target.setdefault(target, []).append(
            (meaning, output["outputNeuron"], _signal(output, "outputNeuron", signals))
        )
    return {name: _predict(outputs, scope.target_named(name)) for name, outputs in by_target.items()}


def _signal(element: Element, attribute: str, signals: dict[str, Value]) -> Value:
    if element[attribute] not in signals:
        element.refuse(f"names {element[attribute]!r}, which is no input or earlier neuron")
    return signals[element[attribute]]


def _activate(
    settings: Element, neurons: list[Element], signals: dict[str, Value], scope: Scope
) -> list[Value]:
    """`settings` has the layer's attributes, and the network's where the layer has none."""
    function = settings.choice("activationFunction", (*_ACTIVATIONS, "threshold", "radialBasis"))
    if function == "radialBasis":
        return [_radial_basis(neuron, settings, signals) for neuron in neurons]
    links = [(link, column) for column, neuron in enumerate(neurons) for link in neuron.all("Con")]
    sources = {link["from"]: _signal(link, "from", signals) for link, _ in links}
    lines = {name: line for line, name in enumerate(sources)}
    weights = zeros(len(sources), len(neurons), settings)
    for link, column in links:
        weights[lines[link["from"]], column] += link.number("weight")
    biases = [neuron.number("bias", 0) for neuron in neurons]
    sums = weighted_sums(scope.program, list(sources.values()), weights, biases, scope.single)
    if function == "threshold":
        return [z > settings.number("threshold", 0) for z in sums]
    return [scope.rounded(_ACTIVATIONS[function](z)) for z in sums]


def _radial_basis(neuron: Element, settings: Element, signals: dict[str, Value]) -> Value:
    own = Element(neuron.tag, settings.attributes | neuron.attributes, neuron.line)
    width, links = own.number("width"), neuron.some("Con")
    distance = total([(_signal(link, "from", signals) - link.number("weight")) ** 2 for link in links])
    height = distance.program.constant(own.number("altitude", 1)).apply(Op.LN) * len(links)
    return (height - distance / (2 * width * width)).apply(Op.EXP)


def _meaning(derived: Element, scope: Scope) -> Element:
    """The expression that says how an output neuron stands for a target. It may be in a field of its own."""
    expression = derived.one("FieldRef", "NormContinuous", "NormDiscrete")
    definition = scope.definition(expression["field"]) if expression.tag == "FieldRef" else None
    return definition.one("FieldRef", "NormContinuous", "NormDiscrete") if definition else expression


def _predict(outputs: list[tuple[Element, str, Value]], target: TargetField) -> ModelResult:
    meaning, _, signal = outputs[0]
    if meaning.tag == "FieldRef":
        return ModelResult(signal)
    if meaning.tag == "NormContinuous":
        return ModelResult(
            interpolate(signal, [(norm, orig) for orig, norm in linear_norms(meaning)], meaning)
        )
    labels = [target.label(meaning["value"]) for meaning, _, _ in outputs]
    by_neuron = {neuron: signal for _, neuron, signal in outputs}
    prediction = classify(labels, [signal for _, _, signal in outputs])
    return replace(prediction, features={"entityId": lambda output: winner(by_neuron, rank_of(output))})
