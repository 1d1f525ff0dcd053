"""NearestNeighborModel."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from knockon.engine.arrays import Floats
from knockon.pmml.compiling.compiler import family
from knockon.pmml.compiling.operations import element_at, median, text_at, total
from knockon.pmml.compiling.prediction import ModelResult, Predictions, classify, rank_of, simplemax
from knockon.pmml.compiling.program import Operand, Value
from knockon.pmml.compiling.scope import NO_TARGET, Scope, TargetField
from knockon.pmml.families.comparison import compare, higher_is_nearer
from knockon.pmml.reading.document import Element, local_name
from knockon.pmml.running.arithmetic import Op

MAX_NEIGHBORS = 10_000

Cells = Sequence[str | None]


@family("NearestNeighborModel")
def compile_nearest_neighbor(model: Element, scope: Scope) -> Predictions:
    instances = model.one("TrainingInstances")
    rows = instances.rows()
    if not rows:
        instances.refuse("has no rows")
    columns: dict[str, Cells] = {}
    for entry in instances.one("InstanceFields").all("InstanceField"):
        column = local_name(entry.get("column") or entry["field"])
        columns[entry["field"]] = [row.get(column) or None for row in rows]
    fields = model.one("KNNInputs").some("KNNInput")
    values = [scope.field(entry["field"], entry) for entry in fields]
    points = _points(fields, values, columns, instances, scope)
    count = min(model.count("numberOfNeighbors", least=1, most=MAX_NEIGHBORS), len(rows))
    nearest = compare(model, fields, values, points, count)
    neighbors = list(zip(nearest[:count], nearest[count:], strict=True))  # each one's index and distance
    ids = columns.get(model.get("instanceIdVariable") or "") or [str(at + 1) for at in range(len(rows))]

    def neighbor(output: Element) -> tuple[Value, Value]:
        nobody = scope.program.missing(), scope.program.missing()
        return neighbors[rank_of(output) - 1] if rank_of(output) <= len(neighbors) else nobody

    features = {
        "entityId": lambda output: text_at(neighbor(output)[0], ids),
        "affinity": lambda output: neighbor(output)[1],
    }
    if scope.target.name == NO_TARGET:
        return {NO_TARGET: ModelResult(text_at(neighbors[0][0], ids), features=features)}
    predictions = {}
    for target in scope.targets:
        if target.name not in columns:
            instances.refuse(f"lacks the target {target.name!r}")
        combine = _average if _is_continuous(model, target) else _vote
        predictions[target.name] = replace(
            combine(model, neighbors, columns[target.name], target), features=features
        )
    return predictions


def _is_continuous(model: Element, target: TargetField) -> bool:
    return {"regression": True, "classification": False}.get(model["functionName"], target.continuous)


def _points(
    fields: Sequence[Element],
    values: Sequence[Value],
    columns: dict[str, Cells],
    instances: Element,
    scope: Scope,
) -> Floats:
    """A line for each compared field. A derived field that the table lacks is worked out from the others."""
    types = {name: scope.dictionary.data_type(name) for name in columns if name in scope.dictionary.fields}
    types |= {entry["field"]: value.data_type for entry, value in zip(fields, values, strict=True)}
    known = {
        name: (types[name], np.array([scope.program.encode(cell, types[name], instances) for cell in cells]))
        for name, cells in columns.items()
        if name in types and not any(target.name == name for target in scope.targets)
    }
    if not known:
        instances.refuse("holds none of the compared fields")
    return scope.derive_columns([entry["field"] for entry in fields], known, instances)


def _weights(model: Element, neighbors: Sequence[tuple[Value, Value]]) -> list[Value]:
    if higher_is_nearer(model):
        return [similarity for _, similarity in neighbors]
    # The floor lets an exact match outweigh all others, where 1 / 0 would spoil the sum.
    return [
        1 / (distance + model.number("threshold", 0.001)).apply(Op.MAX, 1e-150) for _, distance in neighbors
    ]


def _average(
    model: Element, neighbors: Sequence[tuple[Value, Value]], cells: Cells, target: TargetField
) -> ModelResult:
    method = model.choice("continuousScoringMethod", ("average", "weightedAverage", "median"), "average")
    numbers = np.array([neighbors[0][0].program.encode(cell, "double", model) for cell in cells])
    found = [element_at(index, numbers) for index, _ in neighbors]
    if method == "weightedAverage":
        shares = simplemax(_weights(model, neighbors))
        return ModelResult(total([value * share for value, share in zip(found, shares, strict=True)]))
    return ModelResult(median(found) if method == "median" else total(found) / len(found))


def _vote(
    model: Element, neighbors: Sequence[tuple[Value, Value]], cells: Cells, target: TargetField
) -> ModelResult:
    weighted = model.option(
        "categoricalScoringMethod", {"majorityVote": False, "weightedMajorityVote": True}, "majorityVote"
    )
    classes = [cell and target.label(cell) for cell in cells]
    sizes = Counter(label for label in classes if label)
    if not sizes:
        model.refuse(f"has no instance with a value for {target.name!r}")
    labels = sorted(sizes, key=lambda label: (-sizes[label], label))  # The specification settles ties so.
    places = {label: place for place, label in enumerate(labels)}
    numbers = np.array([places.get(label or "", -1) for label in classes], np.float64)
    found = [element_at(index, numbers) for index, _ in neighbors]
    weights: Sequence[Operand] = _weights(model, neighbors) if weighted else [1.0] * len(found)
    votes = [
        total([value.equals(place) * weight for value, weight in zip(found, weights, strict=True)])
        for place in places.values()
    ]
    return classify(labels, simplemax(votes))
