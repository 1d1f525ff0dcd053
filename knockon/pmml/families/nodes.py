"""What a node of a tree, or a rule, says about the target."""

from collections.abc import Sequence

import numpy as np

from knockon.engine.arrays import Floats
from knockon.pmml.compiling.scope import TargetField
from knockon.pmml.reading.datatypes import MISSING
from knockon.pmml.reading.document import Element

Outcome = Element | None  # None is no prediction


def score_number(node: Outcome) -> float:
    return node.to_number(score) if node and (score := node.get("score")) else MISSING


def score_label(node: Outcome, target: TargetField) -> str | None:
    """The node's score or, if it has none, the class with the most records."""
    if node and (score := node.get("score")) is not None:
        return target.label(score)
    shares = probabilities(node, target)
    return max(shares, key=shares.__getitem__, default=None)


def record_counts(node: Outcome, target: TargetField) -> dict[str, float]:
    entries = node.all("ScoreDistribution") if node else []
    return {target.label(entry["value"]): entry.number("recordCount") for entry in entries}


def probabilities(node: Outcome, target: TargetField) -> dict[str, float]:
    entries = node.all("ScoreDistribution") if node else []
    if entries and "probability" in entries[0].attributes:
        return {target.label(entry["value"]): entry.number("probability") for entry in entries}
    counts = record_counts(node, target)
    whole = sum(counts.values())
    return {label: count / whole for label, count in counts.items()} if whole else {}


def confidences(node: Outcome, target: TargetField) -> dict[str, float]:
    entries = node.all("ScoreDistribution") if node else []
    stated = {
        target.label(entry["value"]): entry.number("confidence")
        for entry in entries
        if "confidence" in entry.attributes
    }
    return probabilities(node, target) | stated


def as_table(distributions: Sequence[dict[str, float]], target: TargetField) -> tuple[list[str], Floats]:
    """The labels, and a line for each distribution. An empty one is missing throughout."""
    labels = target.in_order(label for distribution in distributions for label in distribution)
    lines = [[shares.get(label, 0 if shares else MISSING) for label in labels] for shares in distributions]
    return labels, np.array(lines, np.float64).reshape(len(lines), len(labels))


def in_document_order(tree: Element) -> list[Element]:
    found, waiting = [], [tree.one("Node")]
    while waiting:
        found.append(waiting.pop())
        waiting += reversed(found[-1].all("Node"))
    return found
