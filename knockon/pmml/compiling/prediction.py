"""What a model family hands back, and the common ways from scores to a class."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from knockon.pmml.compiling.operations import ranked, text_at, total
from knockon.pmml.compiling.program import Value
from knockon.pmml.reading.document import Element
from knockon.pmml.running.arithmetic import Op

Feature = Callable[[Element], Value]  # from an OutputField to its value


@dataclass(frozen=True)
class ModelResult:
    value: Value  # a number, or the text of a category
    probabilities: Mapping[str, Value] = field(default_factory=dict)
    features: Mapping[str, Feature] = field(default_factory=dict)  # those that only this family has
    # The model in the segment of a given id, with its Output fields.
    segment: Callable[[Element], tuple["ModelResult", Mapping[str, Value]]] | None = None


Predictions = dict[str, ModelResult]  # by the name of the target

INVERSE_LINKS: dict[str, Callable[[Value], Value]] = {
    "logit": lambda score: score.apply(Op.LOGISTIC),
    "probit": lambda score: score.apply(Op.NORMAL_CDF),
    "cloglog": lambda score: 1 - (-score.apply(Op.EXP)).apply(Op.EXP),
    "loglog": lambda score: (-(-score).apply(Op.EXP)).apply(Op.EXP),
    "cauchit": lambda score: 0.5 + score.apply(Op.ATAN) / math.pi,
}


def is_classifier(model: Element) -> bool:
    return model.option("functionName", {"classification": True, "regression": False})


def winner(scores: Mapping[str, Value], rank: int = 1) -> Value:
    """The label with the highest score; among equals, the first."""
    return text_at(ranked(list(scores.values()), rank), list(scores))


def classify(labels: Sequence[str], probabilities: Sequence[Value]) -> ModelResult:
    by_label = dict(zip(labels, probabilities, strict=True))
    return ModelResult(winner(by_label), by_label)


def simplemax(scores: Sequence[Value]) -> list[Value]:
    whole = total(scores)
    return [score / whole for score in scores]


def softmax(scores: Sequence[Value]) -> list[Value]:
    highest = scores[0].apply(Op.MAX, *scores[1:])  # taken off, so that exp cannot overflow
    return simplemax([(score - highest).apply(Op.EXP) for score in scores])


def from_cumulative(cumulative: Sequence[Value]) -> list[Value]:
    """The probabilities of ordered categories, from those of "this one or lower" for all but the last."""
    return [cumulative[0], *(high - low for low, high in pairwise(cumulative)), 1 - cumulative[-1]]


def rank_of(output: Element, least: int = 1) -> int:
    return output.count("rank", 1, least=least, most=10_000)
