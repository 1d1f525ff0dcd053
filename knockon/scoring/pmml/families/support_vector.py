"""SupportVectorMachineModel."""

import math
from collections.abc import Sequence

import numpy as np

from knockon.scoring.pmml.compiler import family
from knockon.scoring.pmml.conversions import numeric
from knockon.scoring.pmml.document import Element
from knockon.scoring.pmml.families.regression import predictor_field
from knockon.scoring.pmml.machine import Floats, Step, step_kernel
from knockon.scoring.pmml.matrices import zeros
from knockon.scoring.pmml.operations import look_up, total, weighted_sums
from knockon.scoring.pmml.prediction import Prediction, classify, is_classifier, winner
from knockon.scoring.pmml.program import Value
from knockon.scoring.pmml.scope import Scope

_KERNELS = ("LinearKernelType", "PolynomialKernelType", "RadialBasisKernelType", "SigmoidKernelType")
_LINEAR, _POLYNOMIAL, _RADIAL, _SIGMOID = range(len(_KERNELS))


@family("SupportVectorMachineModel")
def compile_support_vector_machines(model: Element, scope: Scope) -> Prediction:
    machines = model.some("SupportVectorMachine")
    decisions = _decisions(model, machines, scope)
    if not is_classifier(model):
        return Prediction(decisions[0])
    label, highest_wins = scope.target.label, model.flag("maxWins")
    rival = model.get("alternateBinaryTargetCategory")
    paired = rival is not None or "alternateTargetCategory" in machines[0].attributes
    if not paired and not model.option(
        "classificationMethod", {"OneAgainstOne": True, "OneAgainstAll": False}, "OneAgainstAll"
    ):
        pairs = zip(machines, decisions, strict=True)
        return Prediction(
            winner({label(machine["targetCategory"]): f if highest_wins else -f for machine, f in pairs})
        )
    votes: dict[str, list[Value]] = {}
    for machine, decision in zip(machines, decisions, strict=True):
        threshold = machine.number("threshold", model.number("threshold", 0))
        wins = decision > threshold if highest_wins else decision < threshold
        if (
            rival is not None
        ):  # In this older form, a machine gives about 1 for its category and 0 for the other.
            wins = 1 - (decision < 0.5)
        other = machine["alternateTargetCategory"] if rival is None else rival
        votes.setdefault(label(machine["targetCategory"]), []).append(wins)
        votes.setdefault(label(other), []).append(1 - wins)
    labels = scope.target.in_order(votes)
    return classify(labels, [total(votes[name]) / len(machines) for name in labels])


def _decisions(model: Element, machines: Sequence[Element], scope: Scope) -> list[Value]:
    dictionary, kernel = model.one("VectorDictionary"), model.one(*_KERNELS)
    fields = dictionary.one("VectorFields")
    inputs = [
        _input(entry, scope)
        for entry in fields.all("FieldRef", "CategoricalPredictor") or [fields.one("FieldRef")]
    ]
    instances = dictionary.all("VectorInstance")
    vectors, columns = zeros(len(inputs), len(instances), dictionary), {}
    for column, instance in enumerate(instances):
        vectors[:, column], columns[instance["id"]] = instance.numbers(len(inputs)), column
    biases = [machine.one("Coefficients").number("absoluteValue", 0) for machine in machines]
    if model.option("svmRepresentation", {"Coefficients": True, "SupportVectors": False}, "SupportVectors"):
        weights = [_coefficients(machine, len(inputs)) for machine in machines]
        return weighted_sums(scope.program, inputs, np.transpose(weights), biases)
    alphas = zeros(len(machines), len(instances), model)
    for line, machine in zip(alphas, machines, strict=True):
        used = machine.within("SupportVectors", "SupportVector")
        for vector, coefficient in zip(used, _coefficients(machine, len(used)), strict=True):
            if vector["vectorId"] not in columns:
                vector.refuse(f"names the unknown vector {vector['vectorId']!r}")
            line[columns[vector["vectorId"]]] += coefficient
    if _KERNELS.index(kernel.tag) == _LINEAR:
        return weighted_sums(scope.program, inputs, vectors @ alphas.T, biases)
    numbers = [*(kernel.number(name, 1) for name in ("gamma", "coef0", "degree")), *biases]
    table, kind = np.vstack([vectors, alphas]), _KERNELS.index(kernel.tag)
    return scope.program.add(_decide, inputs, len(machines), table=table, numbers=numbers, integers=[kind])


def _input(entry: Element, scope: Scope) -> Value:
    if entry.tag == "FieldRef":
        return numeric(scope.evaluate(entry, scope), entry)
    value = scope.field(predictor_field(entry), entry)
    return look_up(value, {scope.program.encode(entry["value"], value.data_type, entry): 1}, default=0)


def _coefficients(machine: Element, count: int) -> list[float]:
    coefficients = [entry.number("value", 0) for entry in machine.one("Coefficients").all("Coefficient")]
    if len(coefficients) != count:
        machine.refuse(f"has {len(coefficients)} coefficients where {count} are needed")
    return coefficients


@step_kernel
def _decide(frame: Floats, step: Step) -> None:
    """table: a column for each vector, with its coordinates and then its coefficient in each machine.

    numbers: gamma, coef0, the degree, then each machine's bias. integers: the kind of kernel.
    """
    kind, gamma, offset, degree = step.integers[0], step.numbers[0], step.numbers[1], step.numbers[2]
    similarities = np.empty(step.table.shape[1])
    for row in range(frame.shape[1]):
        similarities[:] = 0
        for axis in range(len(step.inputs)):
            value, coordinates = frame[step.inputs[axis], row], step.table[axis]
            for vector in range(len(similarities)):
                other = coordinates[vector]
                similarities[vector] += (
                    (value - other) * (value - other) if kind == _RADIAL else value * other
                )
        for vector in range(len(similarities)):
            scaled = gamma * similarities[vector]
            if kind == _RADIAL:
                similarities[vector] = math.exp(-scaled)
            elif kind == _POLYNOMIAL:
                similarities[vector] = math.pow(scaled + offset, degree)
            else:
                similarities[vector] = math.tanh(scaled + offset)
        for machine in range(len(step.outputs)):
            alphas, decision = step.table[len(step.inputs) + machine], 0.0
            for vector in range(len(similarities)):
                decision += alphas[vector] * similarities[vector]
            frame[step.outputs[machine], row] = decision + step.numbers[3 + machine]
