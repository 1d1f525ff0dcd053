"""Scorecard, with reason codes."""

import functools
import math

from knockon.pmml.compiling.compiler import family
from knockon.pmml.compiling.conversions import numeric
from knockon.pmml.compiling.operations import element_at, pick, ranked, text_at, total, where
from knockon.pmml.compiling.predicates import PREDICATES, first_true
from knockon.pmml.compiling.prediction import ModelResult, rank_of
from knockon.pmml.compiling.program import Operand, Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.reading.document import Element


@family("Scorecard")
def compile_scorecard(model: Element, scope: Scope) -> ModelResult:
    scored = {entry: _score(entry, scope) for entry in model.one("Characteristics").some("Characteristic")}
    score = total(
        [scope.program.constant(model.number("initialScore", 0)), *(points for _, points in scored.values())]
    )
    reasons = functools.cache(lambda: _reasons(model, scored))

    def reason_code(output: Element) -> Value:
        codes, rank = reasons(), rank_of(output)
        # A characteristic on the good side of its baseline is no reason, so enough blanks rank before it.
        blanks = [scope.program.constant(math.nextafter(0, -1))] * rank
        return text_at(ranked([*codes.values(), *blanks], rank), list(codes))

    return ModelResult(score, features={"reasonCode": reason_code})


def _score(characteristic: Element, scope: Scope) -> tuple[Value, Value]:
    """The index of the attribute that a row matches, and its points."""
    attributes = characteristic.some("Attribute")
    index = first_true([[attribute.one(*PREDICATES)] for attribute in attributes], scope)
    scope.program.reject(index.is_missing(), characteristic, "has no attribute that matches the row")
    points: list[Operand] = []
    for place, attribute in enumerate(attributes):
        if formula := attribute.find("ComplexPartialScore"):
            with scope.program.only_when(index.equals(place)):
                points.append(numeric(scope.evaluate(formula), formula))
        else:
            points.append(attribute.number("partialScore"))
    fixed = [entry for entry in points if not isinstance(entry, Value)]
    return index, element_at(index, fixed) if len(fixed) == len(points) else pick(index, points)


def _reasons(model: Element, scored: dict[Element, tuple[Value, Value]]) -> dict[str, Value]:
    """The points that each reason code cost a row, or minus infinity if the row did not meet it."""
    if not model.flag("useReasonCodes", True):
        return {}
    sign = model.option("reasonCodeAlgorithm", {"pointsBelow": 1, "pointsAbove": -1}, "pointsBelow")
    met: dict[str, list[Value | None]] = {}  # None where every row meets it
    costs: dict[str, list[Value]] = {}
    for characteristic, (index, points) in scored.items():
        holder = characteristic if "baselineScore" in characteristic.attributes else model
        cost = (holder.number("baselineScore") - points) * sign
        codes = [
            attribute.get("reasonCode") or characteristic["reasonCode"]
            for attribute in characteristic.all("Attribute")
        ]
        for code in dict.fromkeys(codes):
            meets = element_at(index, [code == other for other in codes]) if len(set(codes)) > 1 else None
            met.setdefault(code, []).append(meets)
            costs.setdefault(code, []).append(cost * (meets or 1))
    reasons = {}
    for code, uses in met.items():
        some = [meets for meets in uses if meets]
        whole = total(costs[code])
        reasons[code] = whole if len(some) < len(uses) else where(total(some) > 0, whole, -math.inf)
    return reasons
