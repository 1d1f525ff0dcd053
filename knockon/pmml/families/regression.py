"""RegressionModel."""

from collections.abc import Callable, Sequence

from knockon.pmml.compiling.compiler import family
from knockon.pmml.compiling.operations import look_up, total, weighted_sums
from knockon.pmml.compiling.prediction import (
    INVERSE_LINKS,
    ModelResult,
    classify,
    from_cumulative,
    is_classifier,
    simplemax,
    softmax,
)
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.reading.document import Element
from knockon.pmml.running.arithmetic import Op

_SINGLE_E = 2.7182817  # as JPMML, which writes the files that ask for 32 bits, has it
_OF_ONE_SCORE: dict[str, Callable[[Value], Value]] = {
    **INVERSE_LINKS,
    "none": lambda score: score,
    "softmax": INVERSE_LINKS["logit"],
    "exp": lambda score: score.apply(Op.EXP),
}


@family("RegressionModel")
def compile_regression(model: Element, scope: Scope) -> ModelResult:
    tables = model.some("RegressionTable")
    scores = [_score(table, scope) for table in tables]
    if not is_classifier(model):
        if len(tables) > 1:
            tables[1].refuse("is one too many for a regression")
        return ModelResult(
            _normalize(model.choice("normalizationMethod", _OF_ONE_SCORE, "none"), scores[0], scope)
        )
    if len(tables) < 2:
        model.refuse("needs a <RegressionTable> for each category")
    labels = [scope.target.label(table["targetCategory"]) for table in tables]
    return classify(labels, [scope.rounded(share) for share in _probabilities(model, scores, scope)])


def predictor_field(predictor: Element) -> str:
    return predictor.get("field") or predictor["name"]  # JPMML has written both.


def _score(table: Element, scope: Scope) -> Value:
    terms: list[tuple[Value, float]] = []
    for predictor in table.all("NumericPredictor"):
        value = scope.number(predictor_field(predictor), predictor) ** predictor.number("exponent", 1)
        terms.append((value, predictor.number("coefficient")))
    by_field: dict[str, list[Element]] = {}
    for predictor in table.all("CategoricalPredictor"):
        by_field.setdefault(predictor_field(predictor), []).append(predictor)
    for name, predictors in by_field.items():
        value = scope.field(name, predictors[0])
        coefficients: dict[float, float] = {}
        for predictor in predictors:
            category = value.encode(predictor["value"], predictor)
            coefficients[category] = coefficients.get(category, 0) + predictor.number("coefficient")
        terms.append((look_up(value, coefficients, default=0, missing=0), 1))
    for term in table.all("PredictorTerm"):
        factors = [scope.number(reference["field"], reference) for reference in term.some("FieldRef")]
        terms.append((scope.program.calculate(Op.MULTIPLY, *factors), term.number("coefficient")))
    values, weights = [value for value, _ in terms], [weight for _, weight in terms]
    return weighted_sums(scope.program, values, weights, [table.number("intercept", 0)], scope.single)[0]


def _normalize(method: str, score: Value, scope: Scope) -> Value:
    if scope.single and method in ("logit", "softmax"):  # Each rounding, even e's, shows in a small 1 - p.
        odds = scope.rounded(scope.program.calculate(Op.POWER, _SINGLE_E, -score))
        return scope.rounded(1 / scope.rounded(1 + odds))
    return scope.rounded(_OF_ONE_SCORE[method](score))


def _probabilities(model: Element, scores: Sequence[Value], scope: Scope) -> list[Value]:
    method = model.choice("normalizationMethod", (*INVERSE_LINKS, "none", "softmax", "simplemax"), "none")
    if method in ("softmax", "simplemax"):
        return softmax(scores) if method == "softmax" else simplemax(scores)
    linked = [_normalize(method, score, scope) for score in scores]
    if scope.target.ordinal:
        return from_cumulative(linked[:-1])
    if len(scores) == 2:
        return from_cumulative([linked[0].apply(Op.MAX, 0).apply(Op.MIN, 1)])
    if method == "none":
        return [*linked[:-1], 1 - total(linked[:-1])]
    return simplemax(linked)
