"""The rarer things that a tree does about an unknown predicate: blend several leaves, or lose confidence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from knockon.pmml.compiling.conversions import pick_typed
from knockon.pmml.compiling.operations import element_at, total, weighted_sums, where
from knockon.pmml.compiling.outputs import by_category
from knockon.pmml.compiling.predicates import PREDICATES, truth
from knockon.pmml.compiling.prediction import ModelResult, classify, is_classifier, simplemax
from knockon.pmml.compiling.program import Operand, Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.families import nodes
from knockon.pmml.reading.document import Element
from knockon.pmml.running.arithmetic import Op

BLENDS = ("weightedConfidence", "aggregateNodes")


def default_child(node: Element, children: Sequence[Element]) -> Element | None:
    if (wanted := node.get("defaultChild")) is None:
        return None
    found = [child for child in children if child.get("id") == wanted]
    if not found:
        node.refuse(f"has no child with the id {wanted!r}, its defaultChild")
    return found[0]


def penalty(model: Element, scope: Scope, reached: Value, outcomes: Sequence[nodes.Outcome]) -> Operand:
    """The factor on a confidence: the penalty, once for each default child or surrogate on the row's path."""
    if (factor := model.number("missingValuePenalty", 1)) == 1:
        return 1
    order = nodes.in_document_order(model)
    numbers = {node: number for number, node in enumerate(order)}
    last_below: dict[Element, int] = {}
    position = element_at(reached, [numbers[node] if node else -1 for node in outcomes])
    times = [scope.program.constant(0)]
    for node in reversed(order):
        children = node.all("Node")
        last_below[node] = last_below[children[-1]] if children else numbers[node]
        guessed = scope.program.constant(0)
        for predicate in (child.one(*PREDICATES) for child in reversed(children)):
            holds = truth(predicate, scope)
            if predicate.get("booleanOperator") == "surrogate":
                unsure = truth(predicate.one(*PREDICATES), scope).is_missing()
            else:
                unsure = holds.is_missing() * (model.get("missingValueStrategy") == "defaultChild")
            guessed = where(holds.otherwise(0), unsure, guessed.apply(Op.MAX, unsure))
        if children:
            times.append(guessed * (position > numbers[node]) * (position < last_below[node] + 1))
    return scope.program.calculate(Op.POWER, factor, total(times))


def blend(model: Element, scope: Scope, plain: ModelResult) -> ModelResult:
    """Where the plain walk met an unknown predicate, combine every leaf that the row might belong to."""
    by_confidence = model["missingValueStrategy"] == "weightedConfidence"
    leaves = _possible_leaves(model, scope, by_confidence)
    if not is_classifier(model):
        sizes = [
            weight if by_confidence else weight * leaf.number("recordCount")
            for leaf, weight in leaves.items()
        ]
        [summed] = weighted_sums(scope.program, sizes, [nodes.score_number(leaf) for leaf in leaves], [0])
        return replace(plain, value=plain.value.otherwise(summed / total(sizes)))
    read = nodes.confidences if by_confidence else nodes.record_counts
    labels, table = nodes.as_table([read(leaf, scope.target) for leaf in leaves], scope.target)
    if not labels:
        model.refuse(f"needs <ScoreDistribution> for {model['missingValueStrategy']}")
    sums = weighted_sums(scope.program, list(leaves.values()), np.nan_to_num(table), [0] * len(labels))
    blended, needed = classify(labels, simplemax(sums)), plain.value.is_missing()

    def confidence(output: Element) -> Value:
        scores = dict(zip(labels, sums, strict=True)) if by_confidence else blended.probabilities
        return where(
            needed,
            by_category(scores, output, blended.value, scope.target),
            plain.features["confidence"](output),
        )

    return ModelResult(
        pick_typed(needed, [plain.value, blended.value], model),
        {
            label: where(needed, share, plain.probabilities.get(label, 0))
            for label, share in blended.probabilities.items()
        },
        {**plain.features, "confidence": confidence},
    )


def _possible_leaves(model: Element, scope: Scope, by_confidence: bool) -> dict[Element, Value]:
    """Each leaf's weight for a row: 1 or 0, or under weightedConfidence its share of the records."""
    root = model.one("Node")
    weights = {root: truth(root.one(*PREDICATES), scope, unknown=0)}
    for node in nodes.in_document_order(model):
        if not (children := node.all("Node")):
            continue
        still_open, unsure, taken = scope.program.constant(1), scope.program.constant(0), []
        for child in children:
            holds = truth(child.one(*PREDICATES), scope)
            taken.append(still_open * holds.otherwise(1))
            # A true predicate ends the search; under weightedConfidence, only before an unknown one.
            unsure = unsure.apply(Op.MAX, holds.is_missing()) if by_confidence else unsure
            still_open = still_open * (1 - holds.otherwise(0) * (1 - unsure))
        if by_confidence:
            sizes = [take * child.number("recordCount") for take, child in zip(taken, children, strict=True)]
            taken = [share.otherwise(take) for share, take in zip(simplemax(sizes), taken, strict=True)]
        weight = weights.pop(node)
        weights |= {child: weight * take for child, take in zip(children, taken, strict=True)}
    return weights
