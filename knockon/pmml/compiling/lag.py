"""Lag: a field's value some rows ago, or an aggregate of the rows since, for each host."""

import math

import numpy as np

from knockon.engine.arrays import Floats
from knockon.engine.kernels import kernel
from knockon.pmml.compiling.conversions import numeric
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.reading.datatypes import MISSING, SYMBOLIC
from knockon.pmml.reading.document import Element
from knockon.pmml.running.host_memory import MAX_MEMORY
from knockon.pmml.running.interpreter import StepData, step_kernel

_AGGREGATES = ("none", "sum", "avg", "product", "min", "max", "median", "stddev")
_NONE, _SUM, _AVG, _PRODUCT, _MIN, _MAX, _MEDIAN, _STDDEV = range(len(_AGGREGATES))


def lag(element: Element, scope: Scope) -> Value:
    program, memory = scope.program, scope.dictionary.memory
    if program is not scope.dictionary.program:
        element.refuse("cannot be applied to a table of instances")
    rows = element.count("n", 1, least=1, most=MAX_MEMORY)
    aggregate = _AGGREGATES.index(element.choice("aggregate", _AGGREGATES, "none"))
    with program.checks_set_aside():  # This row's value is only put by for later rows.
        value = scope.field(element["field"], element)
        value = value if aggregate == _NONE else numeric(value, element)
    # History is kept for each host in any case.
    blocks = tuple(
        indicator["field"] for indicator in element.all("BlockIndicator") if indicator["field"] != "host"
    )
    for name in blocks:
        if name not in scope.dictionary.fields:
            element.refuse(f"needs an input field as its <BlockIndicator>, not {name!r}")
        scope.dictionary.read_unlisted(name, element)
    memory.holds_text |= value.data_type in SYMBOLIC
    line, start = memory.reserve(program, rows + 1, blocks, element)
    result = program.add(_lag, [value, line], integers=[start, rows, aggregate])[0]
    return result.like(value) if aggregate == _NONE else result


@kernel(forceinline=True)
def _aggregate(kind: int, values: Floats, scratch: Floats) -> float:
    """Of the values that are not missing."""
    if kind in (_SUM, _AVG) and len(values):  # Mostly none is missing, and this loop is far quicker.
        result = -0.0
        for place in range(len(values)):
            result += values[place]
        if result == result:
            return result / len(values) if kind == _AVG else result
    count, result = 0, 0.0
    for value in values:
        if value != value:
            continue
        if count == 0:
            result = value
        elif kind == _PRODUCT:
            result *= value
        elif kind == _MIN:
            result = min(result, value)
        elif kind == _MAX:
            result = max(result, value)
        else:
            result += value
        scratch[count] = value
        count += 1
    if count == 0:
        return MISSING
    if kind == _MEDIAN:
        return float(np.median(scratch[:count]))
    if kind == _STDDEV:
        squares = 0.0
        for value in scratch[:count]:
            squares += (value - result / count) ** 2
        return math.sqrt(squares / (count - 1))
    return result / count if kind == _AVG else result


@step_kernel
def _lag(frame: Floats, step: StepData) -> None:
    """inputs: the value and the line of memory, which holds a count of rows and then a ring of their values.

    integers: where that starts in the line, the size of the ring, and the aggregate.
    """
    values, lines, results = frame[step.inputs[0]], frame[step.inputs[1]], frame[step.outputs[0]]
    start, size, aggregate = step.integers[0], step.integers[1], step.integers[2]
    scratch = np.empty(size)
    for row in range(len(values)):
        memory = step.memory[int(lines[row])]
        seen, ring = int(memory[start]), memory[start + 1 : start + 1 + size]
        if aggregate == _NONE:
            results[row] = ring[seen % size] if seen >= size else MISSING
        else:
            results[row] = _aggregate(aggregate, ring[: min(seen, size)], scratch)
        ring[seen % size] = values[row]
        memory[start] = seen + 1
