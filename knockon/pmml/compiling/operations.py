"""Steps that many parts of PMML share: choosing, ranking, looking up and weighted sums."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from knockon.engine.arrays import Floats
from knockon.engine.kernels import kernel
from knockon.pmml.compiling.program import Operand, Program, Value
from knockon.pmml.reading.datatypes import MISSING
from knockon.pmml.running.arithmetic import Op
from knockon.pmml.running.interpreter import StepData, records, step_kernel

Span = tuple[float, float, float]  # From the first number, up to but without the second, the third holds.

_FEW_RANKS = 32  # Up to here, a pass over the values for each rank is quicker than sorting them.


def just_above(number: float) -> float:
    """The next number up. Past infinity that is NaN, which no value reaches and which sorts last."""
    return math.nextafter(number, math.inf) if number < math.inf else math.nan


def pieces(spans: Sequence[Span], default: float) -> tuple[Floats, Floats]:
    """Sorted edges, and the result below them all and from each one on. The first span to hold wins."""
    bounds = np.array([span[:2] for span in spans]).reshape(-1, 2)
    edges = np.unique(bounds)
    results = np.full(len(edges) + 1, default, np.float64)
    for (start, stop), span in zip(np.searchsorted(edges, bounds)[::-1].tolist(), spans[::-1], strict=True):
        results[start + 1 : stop + 1] = span[2]
    return edges, results


def points(results: Iterable[tuple[float, float]]) -> list[Span]:
    """A span for each key, that holds just that number."""
    return [(key, just_above(key), result) for key, result in results]


def look_up_span(
    value: Value, spans: Sequence[Span], default: float = MISSING, missing: float = MISSING
) -> Value:
    """The result of the first span that holds each row's value."""
    edges, results = pieces(spans, default)
    return value.program.add(_look_up, [value], numbers=edges, table=[[*results, missing]])[0]


def look_up(
    value: Value, results: Mapping[float, float], default: float = MISSING, missing: float = MISSING
) -> Value:
    return look_up_span(value, points(results.items()), default, missing)


def element_at(index: Value, numbers: ArrayLike) -> Value:
    """The number at each row's index; missing where there is none."""
    return index.program.add(_element_at, [index], numbers=numbers)[0]


def text_at(index: Value, texts: Sequence[str | None]) -> Value:
    """As `element_at`, for texts."""
    code = index.program.symbols.code
    codes = element_at(index, [MISSING if text is None else code(text) for text in texts])
    return codes.typed("string", [text for text in dict.fromkeys(texts) if text is not None])


def pick(index: Value, options: Sequence[Operand]) -> Value:
    """The option at each row's index; missing where there is none."""
    return index.program.add(_pick, [index, *options])[0]


def where(condition: Value, then: Operand, otherwise: Operand = MISSING) -> Value:
    return pick(condition, [otherwise, then])


def ranked(values: Sequence[Value], rank: int = 1, lowest: bool = False) -> Value:
    """The index of the value of this rank, the earlier first among equals. Missing if any value is."""
    program, sign = values[0].program, 1 if lowest else -1

    def by_sorting(*scores: float) -> int | None:
        if None in scores:
            return None
        return sorted(range(len(scores)), key=lambda at: sign * scores[at])[rank - 1]

    if rank > _FEW_RANKS:
        return program.call(by_sorting, values, "double")
    return program.add(_rank, values, numbers=[sign], integers=[rank])[0]


def any_missing(values: Sequence[Value]) -> Value:
    """1 where any of the values is missing."""
    return values[0].apply(Op.MAX, *values[1:]).is_missing()


def total(values: Sequence[Value]) -> Value:
    return values[0].apply(Op.ADD, *values[1:])


def weighted_sums(
    program: Program,
    values: Sequence[Value],
    weights: ArrayLike,
    biases: Sequence[float],
    single: bool = False,
) -> list[Value]:
    """`weights` has a line for each value and a column for each sum. `single` works in 32 bits."""
    table = np.reshape(weights, (len(values), len(biases)))
    table, numbers = (np.asarray(part, np.float32 if single else None) for part in (table, biases))
    return program.add(_weighted_sums, values, len(biases), table=table, numbers=numbers, integers=[single])


def median(values: Sequence[Value], weights: Sequence[Operand] | None = None) -> Value:
    """Of the values that are not missing."""
    return values[0].program.add(_median, [*values, *(weights or [1.0] * len(values))])[0]


@step_kernel
def _look_up(frame: Floats, step: StepData) -> None:
    """numbers: the edges. table: the result of each piece, then that of a missing value."""
    values, results, edges = frame[step.inputs[0]], frame[step.outputs[0]], step.numbers
    for row in range(len(values)):
        low, high = 0, len(edges)
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if values[row] >= edges[middle] else (low, middle)
        results[row] = step.table[0, low if values[row] == values[row] else -1]


@step_kernel
def _element_at(frame: Floats, step: StepData) -> None:
    indices, results = frame[step.inputs[0]], frame[step.outputs[0]]
    for row in range(len(indices)):
        results[row] = step.numbers[int(indices[row])] if 0 <= indices[row] < len(step.numbers) else MISSING


@step_kernel
def _pick(frame: Floats, step: StepData) -> None:
    """inputs: the index, then the options."""
    indices, options, results = frame[step.inputs[0]], step.inputs[1:], frame[step.outputs[0]]
    if len(options) == 2:  # The usual case, in a form that the compiler vectorises.
        first, second = frame[options[0]], frame[options[1]]
        for row in range(len(indices)):
            index, low, high = indices[row], first[row], second[row]
            results[row] = (low if index < 1 else high) if (index >= 0) & (index < 2) else MISSING
        return
    for row in range(len(indices)):
        results[row] = frame[options[int(indices[row])], row] if 0 <= indices[row] < len(options) else MISSING


@step_kernel
def _rank(frame: Floats, step: StepData) -> None:
    """numbers: 1 to put the lowest first, or -1. integers: the rank."""
    sign, rank, count = step.numbers[0], step.integers[0], len(step.inputs)
    results = frame[step.outputs[0]]
    for row in range(len(results)):
        last, last_score, known = -1, -math.inf, rank <= count
        for _ in range(rank if known else 0):
            best, best_score = -1, math.inf
            for index in range(count):
                score = sign * frame[step.inputs[index], row]
                known &= score == score
                unranked = score > last_score or (score == last_score and index > last)
                if unranked and (best < 0 or score < best_score):
                    best, best_score = index, score
            last, last_score = best, best_score
        results[row] = last if known else MISSING


@kernel
def _add_product(total: float, weight: float, value: float, single: int) -> float:
    if single:
        return np.float64(np.float32(total) + np.float32(weight) * np.float32(value))
    return total + weight * value


@step_kernel
def _weighted_sums(frame: Floats, step: StepData) -> None:
    """table: the weights. numbers: the biases. integers: whether to work in 32 bits."""
    single, rows, count = step.integers[0], frame.shape[1], len(step.outputs)
    # Outputs are adjacent slots, so one row's sums lie side by side, as do a batch's rows of one sum.
    sums = records(frame[step.outputs[0]], np.float64, count * rows)
    sums[:] = 0
    for index in range(len(step.inputs)):
        values, weights = frame[step.inputs[index]], step.table[index]
        if rows == 1:
            value = values[0]
            for column in range(count):
                sums[column] = _add_product(sums[column], weights[column], value, single)
        else:
            for column in range(count):
                line, weight = frame[step.outputs[column]], weights[column]
                for row in range(rows):
                    line[row] = _add_product(line[row], weight, values[row], single)
    for column in range(count):
        line = frame[step.outputs[column]]
        for row in range(rows):
            line[row] = _add_product(line[row], step.numbers[column], 1.0, single)


@step_kernel
def _median(frame: Floats, step: StepData) -> None:
    """inputs: the values, then their weights."""
    size = len(step.inputs) // 2
    values, weights = np.empty(size), np.empty(size)
    for row in range(frame.shape[1]):
        count, whole = 0, 0.0
        for index in range(size):
            value, weight = frame[step.inputs[index], row], frame[step.inputs[size + index], row]
            if value == value and weight > 0:
                place = count
                while place > 0 and values[place - 1] > value:
                    values[place], weights[place] = values[place - 1], weights[place - 1]
                    place -= 1
                values[place], weights[place] = value, weight
                count, whole = count + 1, whole + weight
        result, so_far = MISSING, 0.0
        for place in range(count):
            so_far += weights[place]
            if so_far >= whole / 2:
                between = so_far == whole / 2 and place + 1 < count
                result = (values[place] + values[place + 1]) / 2 if between else values[place]
                break
        frame[step.outputs[0], row] = result
