"""Lag: a field's value some rows ago, or an aggregate of the rows since, for each host."""

import math

import numpy as np

from knockon.engine.arrays import Floats
from knockon.engine.kernels import kernel
from knockon.pmml.compiling.conversions import numeric
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.reading.datatypes import ABSENT, MISSING, SYMBOLIC
from knockon.pmml.reading.document import Element
from knockon.pmml.running.host_memory import MAX_MEMORY
from knockon.pmml.running.interpreter import StepData, step_kernel

_AGGREGATES = ("none", "sum", "avg", "product", "min", "max", "median", "stddev")
_NONE, _SUM, _AVG, _PRODUCT, _MIN, _MAX, _MEDIAN, _STDDEV = range(len(_AGGREGATES))


def lag(element: Element, scope: Scope) -> Value:
    program = scope.program
    if program is not scope.dictionary.program:
        element.refuse("cannot be applied to a table of instances")
    rows = element.count("n", 1, least=1, most=MAX_MEMORY)
    aggregate = _AGGREGATES.index(element.choice("aggregate", _AGGREGATES, "none"))
    with program.checks_set_aside():  # This row's value is only kept for later rows.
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
    scope.dictionary.memory.holds_text |= value.data_type in SYMBOLIC
    step, totals = (_lag_total, 3) if aggregate in (_SUM, _AVG) else (_lag, 0)
    line, start = scope.dictionary.reserve_memory(1 + totals + rows, blocks, element)
    result = program.add(step, [value, line], integers=[start, rows, aggregate])[0]
    return result.like(value) if aggregate == _NONE else result


@kernel(forceinline=True)
def _aggregate(kind: int, values: Floats, scratch: Floats) -> float:
    """Of the values that are not missing."""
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
    return result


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


@step_kernel
def _lag_total(frame: Floats, step: StepData) -> None:
    """As `_lag`, for a sum or a mean, in a time that does not grow with the ring.

    Each time that the ring comes round, its values are replaced by the sum of those after them. The total is
    such a `tail` plus the `head` of newer values. Nothing is subtracted, so a huge value leaves no trace.
    The line of memory holds the count of rows, the head, the tail, the count of known values, and the ring.
    """
    values, lines, results = frame[step.inputs[0]], frame[step.inputs[1]], frame[step.outputs[0]]
    start, size, is_mean = step.integers[0], step.integers[1], step.integers[2] == _AVG
    for row in range(len(values)):
        memory = step.memory[int(lines[row]), start:]
        seen, head, tail, known, ring = int(memory[0]), memory[1], memory[2], memory[3], memory[4:]
        results[row] = (tail + head) / (known if is_mean else 1) if known > 0 else MISSING
        place = seen % size
        if seen and place == 0:
            head = tail = known = 0.0
            for at in range(size - 1, -1, -1):
                if ring[at] != ABSENT:
                    ring[at], tail, known = tail, tail + ring[at], known + 1
        if seen >= size and ring[place] != ABSENT:
            tail, known = ring[place], known - 1
        ring[place] = ABSENT
        if values[row] == values[row]:
            ring[place], head, known = values[row], head + values[row], known + 1
        memory[0], memory[1], memory[2], memory[3] = seen + 1, head, tail, known
