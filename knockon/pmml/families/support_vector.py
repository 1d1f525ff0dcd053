"""SupportVectorMachineModel."""

import math
import re
from collections.abc import Sequence

import numpy as np

from knockon.engine.arrays import Floats
from knockon.engine.kernels import kernel
from knockon.pmml.compiling.compiler import family
from knockon.pmml.compiling.conversions import numeric
from knockon.pmml.compiling.operations import look_up, total, weighted_sums
from knockon.pmml.compiling.prediction import ModelResult, classify, is_classifier, winner
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.families.regression import predictor_field
from knockon.pmml.reading.document import Element
from knockon.pmml.reading.matrices import zeros
from knockon.pmml.running.interpreter import StepData, step_kernel

_KERNELS = ("LinearKernelType", "PolynomialKernelType", "RadialBasisKernelType", "SigmoidKernelType")
_LINEAR, _POLYNOMIAL, _RADIAL, _SIGMOID = range(len(_KERNELS))
_METHODS = ("OneAgainstAll", "OneAgainstOne")
_ALTERNATE = "alternateTargetCategory"
_FROM_R = re.compile(r"Rattle|R-PMML|Zementis|ADAPA", re.IGNORECASE)
_LN2 = math.log(2)
_EXP_TERMS = tuple(1 / math.factorial(order) for order in range(12))


@family("SupportVectorMachineModel")
def compile_support_vector_machines(model: Element, scope: Scope) -> ModelResult:
    machines = model.some("SupportVectorMachine")
    decisions = _decisions(model, machines, scope)
    if not is_classifier(model):
        return ModelResult(decisions[0])
    pairs = list(zip(machines, decisions, strict=True))
    one_against_one = model.get("alternateBinaryTargetCategory") or any(map(_alternate, machines))
    if one_against_one or model.choice("classificationMethod", _METHODS, _METHODS[0]) == _METHODS[1]:
        return _one_against_one(model, pairs, scope)
    sign = 1 if model.flag("maxWins") else -1
    scores = {scope.target.label(machine["targetCategory"]): decision * sign for machine, decision in pairs}
    if len(scores) < max(len(machines), 2):
        model.refuse("needs one machine for each category, or an alternateTargetCategory on each machine")
    return ModelResult(winner(scores))


def _one_against_one(model: Element, pairs: Sequence[tuple[Element, Value]], scope: Scope) -> ModelResult:
    """Each machine votes for one of its two categories."""
    votes: dict[str, list[Value]] = {}
    for machine, decision in pairs:
        alternate = _alternate(machine)
        if alternate is None and not _FROM_R.search(scope.dictionary.producer):
            # PMML 3's machine gives about 1 for its category and 0 for the other. R's package names the other
            # in the same way, but means PMML 4's rule, which would give the opposite class.
            outside = (decision < -0.5) + (decision > 1.5)
            scope.program.reject(outside, machine, "gives a value far from both 0 and 1, as PMML 3 forbids")
            wins = 1 - (decision < 0.5)
        else:
            threshold = machine.number("threshold", model.number("threshold", 0))
            wins = decision > threshold if model.flag("maxWins") else decision < threshold
        alternate = alternate or model.get("alternateBinaryTargetCategory") or machine[_ALTERNATE]
        votes.setdefault(scope.target.label(machine["targetCategory"]), []).append(wins)
        votes.setdefault(scope.target.label(alternate), []).append(1 - wins)
    labels = scope.target.in_order(votes)
    return classify(labels, [total(votes[name]) / len(pairs) for name in labels])


def _alternate(machine: Element) -> str | None:
    """A machine's second category. Up to PMML 4.1, R's package wrote it in an Extension."""
    extended = (entry.get("value") for entry in machine.all("Extension") if entry.get("name") == _ALTERNATE)
    return machine.get(_ALTERNATE) or next(extended, None)


def _decisions(model: Element, machines: Sequence[Element], scope: Scope) -> list[Value]:
    dictionary, shape = model.one("VectorDictionary"), model.one(*_KERNELS)
    fields = dictionary.one("VectorFields").some("FieldRef", "CategoricalPredictor")
    inputs = [_input(entry, scope) for entry in fields]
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
    if _KERNELS.index(shape.tag) == _LINEAR:
        return weighted_sums(scope.program, inputs, vectors @ alphas.T, biases)
    numbers = [*(shape.number(name, 1) for name in ("gamma", "coef0", "degree")), *biases]
    table, kind = np.vstack([vectors, alphas]), _KERNELS.index(shape.tag)
    return scope.program.add(_decide, inputs, len(machines), table=table, numbers=numbers, integers=[kind])


def _input(entry: Element, scope: Scope) -> Value:
    if entry.tag == "FieldRef":
        return numeric(scope.evaluate(entry), entry)
    value = scope.field(predictor_field(entry), entry)
    return look_up(value, {value.encode(entry["value"], entry): 1}, default=0)


def _coefficients(machine: Element, count: int) -> list[float]:
    coefficients = [entry.number("value", 0) for entry in machine.one("Coefficients").all("Coefficient")]
    if len(coefficients) != count:
        machine.refuse(f"has {len(coefficients)} coefficients where {count} are needed")
    return coefficients


@step_kernel
def _decide(frame: Floats, step: StepData) -> None:
    """table: a column for each vector, with its coordinates and then its coefficient in each machine.

    numbers: gamma, coef0, the degree, then each machine's bias. integers: the kind of kernel.
    """
    kind, gamma, offset, degree = step.integers[0], step.numbers[0], step.numbers[1], step.numbers[2]
    similarities = np.empty(step.table.shape[1])
    for row in range(frame.shape[1]):
        _compare(frame, row, step, similarities)
        if kind == _RADIAL:
            for vector in range(len(similarities)):
                similarities[vector] = _exp(-gamma * similarities[vector])
        else:
            for vector in range(len(similarities)):
                scaled = gamma * similarities[vector] + offset
                similarities[vector] = math.pow(scaled, degree) if kind == _POLYNOMIAL else math.tanh(scaled)
        for machine in range(len(step.outputs)):
            decision = _dot(step.table[len(step.inputs) + machine], similarities)
            frame[step.outputs[machine], row] = decision + step.numbers[3 + machine]


@kernel(fastmath={"contract"})
def _compare(frame: Floats, row: int, step: StepData, sums: Floats) -> None:
    """The row's squared distance from each vector or, unless the kernel is radial, its product with it."""
    is_radial = step.integers[0] == _RADIAL
    sums[:] = 0
    for axis in range(len(step.inputs)):
        value, line = frame[step.inputs[axis], row], step.table[axis]
        for vector in range(len(sums)):
            sums[vector] += (value - line[vector]) ** 2 if is_radial else value * line[vector]


@kernel(fastmath={"contract"})
def _exp(power: float) -> float:
    """`math.exp` to within 1e-13, in a form that the compiler can vectorise."""
    doublings = np.rint(power * (1 / _LN2))
    rest, terms = power - doublings * _LN2, _EXP_TERMS
    square = rest * rest  # Taken in pairs, the terms need not wait for each other.
    low = terms[0] + terms[1] * rest + square * (terms[2] + terms[3] * rest)
    middle = terms[4] + terms[5] * rest + square * (terms[6] + terms[7] * rest)
    high = terms[8] + terms[9] * rest + square * (terms[10] + terms[11] * rest)
    series = low + square * square * (middle + square * square * high)
    scale = np.int64((np.int64(doublings) + 1023) << 52).view(np.float64)
    return 0.0 if power < -708 else math.inf if power > 709 else series * scale


@kernel(fastmath={"contract", "reassoc"})
def _dot(first: Floats, second: Floats) -> float:
    result = 0.0
    for place in range(len(second)):
        result += first[place] * second[place]
    return result
