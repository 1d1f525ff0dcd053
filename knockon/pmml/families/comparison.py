"""ComparisonMeasure: which of a model's points, such as centres or stored rows, are nearest to a row."""

import math
from collections.abc import Sequence

import numpy as np

from knockon.engine.arrays import Floats
from knockon.engine.kernels import kernel
from knockon.pmml.compiling.program import Value
from knockon.pmml.reading.document import Element
from knockon.pmml.running.interpreter import StepData, records, step_kernel

_FUNCTIONS = ("absDiff", "gaussSim", "delta", "equal")
_ABS_DIFF, _GAUSS_SIM, _DELTA, _EQUAL = range(len(_FUNCTIONS))
_FIELD = np.dtype([(name, np.float64) for name in ("function", "weight", "scale", "share")])

# The power to which each difference is raised, and the root taken of their sum.
_DISTANCES = {
    "euclidean": (2, 2),
    "squaredEuclidean": (2, 1),
    "cityBlock": (1, 1),
    "chebychev": (math.inf, 1),
}
# How often the counts of 00, 01, 10 and 11 pairs enter the numerator, and the denominator.
_SIMILARITIES = {
    "simpleMatching": (1, 0, 0, 1, 1, 1, 1, 1),
    "jaccard": (0, 0, 0, 1, 0, 1, 1, 1),
    "tanimoto": (1, 0, 0, 1, 1, 2, 2, 1),
}


def compare(
    model: Element, fields: Sequence[Element], values: Sequence[Value], points: Floats, nearest: int = 0
) -> list[Value]:
    """The distance to each point, or else the indices of so many `nearest` points and then their distances.

    `points` has a line for each field. Among equals the earlier is nearer.
    """
    measure = model.one("ComparisonMeasure")
    weights = model.find("MissingValueWeights")  # what each field counts for when others are missing
    shares = weights.numbers(len(fields)) if weights else [1.0] * len(fields)
    metric = measure.one(*_DISTANCES, "minkowski", *_SIMILARITIES, "binarySimilarity")
    if metric.tag == "binarySimilarity":
        names = [f"{side}{pair}-parameter" for side in "cd" for pair in ("00", "01", "10", "11")]
        step, numbers = _most_alike, [metric.number(name) for name in names]
    elif metric.tag in _SIMILARITIES:
        step, numbers = _most_alike, list(_SIMILARITIES[metric.tag])
    else:
        step, numbers = _least_distant, list(_DISTANCES.get(metric.tag) or [metric.number("p-parameter")] * 2)
        default = measure.choice("compareFunction", _FUNCTIONS, "absDiff")
        for field, value, share in zip(fields, values, shares, strict=True):
            function = _FUNCTIONS.index(field.choice("compareFunction", _FUNCTIONS, default))
            if value.data_type == "string" and function not in (_DELTA, _EQUAL):
                field.refuse("needs the compareFunction delta or equal for a text")
            scale = field.number("similarityScale") if function == _GAUSS_SIM else 1
            numbers += [function, field.number("fieldWeight", 1), scale, share]
    outputs, integers = 2 * nearest or points.shape[1], [higher_is_nearer(model), nearest]
    return values[0].program.add(step, values, outputs, table=points, numbers=numbers, integers=integers)


def higher_is_nearer(model: Element) -> bool:
    return model.one("ComparisonMeasure").option("kind", {"distance": False, "similarity": True})


@kernel
def _keep_best(frame: Floats, row: int, step: StepData, scores: Floats, best: Floats) -> None:
    """Fill the outputs with the indices of the best scores and then those scores, or with every score.

    integers: whether higher is nearer, and how many to keep, or 0 for all. `best` is room to work in.
    """
    if not step.integers[1]:
        for point in range(len(step.outputs)):
            frame[step.outputs[point], row] = scores[point] if point < len(scores) else math.nan
        return
    sign, count, kept = -1.0 if step.integers[0] else 1.0, best.shape[1], 0
    for point in range(len(scores)):
        score = sign * scores[point]
        if score == score and (kept < count or score < best[1, count - 1]):
            place, kept = min(kept, count - 1), min(kept + 1, count)
            while place > 0 and best[1, place - 1] > score:
                best[0, place], best[1, place] = best[0, place - 1], best[1, place - 1]
                place -= 1
            best[0, place], best[1, place] = point, score
    for place in range(count):
        frame[step.outputs[place], row] = best[0, place] if place < kept else math.nan
        frame[step.outputs[count + place], row] = sign * best[1, place] if place < kept else math.nan


@kernel
def _compare(function: int, gap: float, scale: float) -> float:
    if function == _ABS_DIFF:
        return abs(gap)
    if function == _GAUSS_SIM:
        return math.exp(-math.log(2) * gap * gap / (scale * scale))
    return 1.0 if (gap == 0) == (function == _EQUAL) else 0.0


@step_kernel
def _least_distant(frame: Floats, step: StepData) -> None:
    """table: a column for each point.

    numbers: the power and the root, then a `_FIELD` for each input.
    """
    power, root, fields = (
        step.numbers[0],
        step.numbers[1],
        records(step.numbers[2:], _FIELD, len(step.inputs)),
    )
    sums, best = np.empty(step.table.shape[1]), np.empty((2, step.integers[1]))
    for row in range(frame.shape[1]):
        sums[:] = 0
        all_shares = known_shares = 0.0
        for axis in range(len(step.inputs)):
            value, coordinates = frame[step.inputs[axis], row], step.table[axis]
            function, weight, scale = int(fields[axis].function), fields[axis].weight, fields[axis].scale
            all_shares += fields[axis].share
            if value != value:
                continue
            known_shares += fields[axis].share
            if function == _ABS_DIFF and power == 2:  # the usual case, in a loop that the compiler vectorises
                for point in range(len(sums)):
                    sums[point] += weight * (value - coordinates[point]) ** 2
                continue
            for point in range(len(sums)):
                difference = _compare(function, value - coordinates[point], scale)
                if power == math.inf:
                    sums[point] = max(sums[point], weight * difference)
                else:
                    sums[point] += weight * (difference if power == 1 else math.pow(difference, power))
        _keep_best(frame, row, step, sums if known_shares else sums[:0], best)
        for slot in step.outputs[step.integers[1] :]:
            adjusted = frame[slot, row] * (all_shares / known_shares)
            frame[slot, row] = (
                adjusted if root == 1 else math.sqrt(adjusted) if root == 2 else math.pow(adjusted, 1 / root)
            )


@step_kernel
def _most_alike(frame: Floats, step: StepData) -> None:
    """table: a column for each point. numbers: as in `_SIMILARITIES`."""
    scores, best = np.empty(step.table.shape[1]), np.empty((2, step.integers[1]))
    for row in range(frame.shape[1]):
        for point in range(len(scores)):
            numerator = denominator = 0.0
            for axis in range(len(step.inputs)):
                value = frame[step.inputs[axis], row]
                if value == value:
                    pair = 2 * (value != 0) + (step.table[axis, point] != 0)
                    numerator += step.numbers[pair]
                    denominator += step.numbers[4 + pair]
            scores[point] = numerator / denominator
        _keep_best(frame, row, step, scores, best)
