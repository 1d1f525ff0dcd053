"""GeneralRegressionModel: linear, generalised linear, multinomial, ordinal and Cox models."""

import math
from collections.abc import Callable

from knockon.pmml.compiling.compiler import family
from knockon.pmml.compiling.operations import just_above, look_up, look_up_span, pick, weighted_sums, where
from knockon.pmml.compiling.prediction import (
    INVERSE_LINKS,
    ModelResult,
    classify,
    from_cumulative,
    is_classifier,
    softmax,
)
from knockon.pmml.compiling.program import Operand, Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.reading.datatypes import MISSING
from knockon.pmml.reading.document import Element
from knockon.pmml.reading.matrices import read_matrix
from knockon.pmml.running.arithmetic import Op

_TYPES = (
    "regression",
    "generalLinear",
    "generalizedLinear",
    "multinomialLogistic",
    "ordinalMultinomial",
    "CoxRegression",
)
_LINKS: dict[str, Callable[[Value], Value]] = {
    **INVERSE_LINKS,
    "identity": lambda score: score,
    "log": lambda score: score.apply(Op.EXP),
    "logc": lambda score: 1 - score.apply(Op.EXP),
}


@family("GeneralRegressionModel")
def compile_general_regression(model: Element, scope: Scope) -> ModelResult:
    kind, design = model.choice("modelType", _TYPES), _DesignMatrix(model, scope)
    offset = _variable_or_value(model, "offset", 0, scope)
    if not is_classifier(model):
        score = design.score(None)
        if kind == "CoxRegression":
            baseline, risk = _baseline_hazard(model, scope), (score - design.reference_score()).apply(Op.EXP)
            return ModelResult(where(baseline.equals(0), 0, baseline * risk))
        if kind == "generalizedLinear":
            return ModelResult(
                _inverse_link(model, score + offset) * _variable_or_value(model, "trials", 1, scope)
            )
        if kind not in ("regression", "generalLinear"):
            model.refuse(f"of type {kind} must be a classification")
        return ModelResult(score)
    labels = design.categories()
    if kind == "ordinalMultinomial":
        link = model.option("cumulativeLink", INVERSE_LINKS)
        return classify(
            labels, from_cumulative([link(design.score(label) + offset) for label in labels[:-1]])
        )
    if kind == "multinomialLogistic":
        return classify(labels, softmax([design.score(label) for label in labels]))
    if kind != "generalizedLinear" or len(labels) != 2:
        model.refuse(f"of type {kind} cannot classify into {len(labels)} categories")
    return classify(labels, from_cumulative([_inverse_link(model, design.score(labels[0]) + offset)]))


class _DesignMatrix:
    """The parameters, each a product of predictors, and their coefficients for each category."""

    def __init__(self, model: Element, scope: Scope) -> None:
        self._model, self._scope = model, scope
        self._parameters = {entry["name"]: entry for entry in model.within("ParameterList", "Parameter")}
        self._factors = {entry["name"]: entry for entry in model.within("FactorList", "Predictor")}
        self._covariates = {entry["name"] for entry in model.within("CovariateList", "Predictor")}
        self._coefficients = model.one("ParamMatrix").all("PCell")
        self._cells: dict[str, list[tuple[str | None, Value]]] = {}
        for cell in model.within("PPMatrix", "PPCell"):
            self._cells.setdefault(cell["parameterName"], []).append(
                (self._category(cell), self._predictor(cell))
            )
        for factor in self._factors.values():
            factor.set_aside()  # Its contrasts are read only if a cell names it.

    def categories(self) -> list[str]:
        """With the reference category, which has no coefficients, last."""
        target, model = self._scope.target, self._model
        fitted = [label for cell in self._coefficients if (label := self._category(cell)) is not None]
        stated = [target.label(text) for text in [model.get("targetReferenceCategory")] if text is not None]
        labels = list(dict.fromkeys([*target.categories, *fitted, *stated]))
        if len(labels) < 2:
            model.refuse("needs two or more categories, listed in the target's <DataField>")
        if model["modelType"] == "ordinalMultinomial":
            return labels
        reference = (stated or [label for label in labels if label not in fitted] or labels)[-1]
        return [*(label for label in labels if label != reference), reference]

    def score(self, category: str | None) -> Value:
        program = self._scope.program
        cells = [
            cell
            for cell in self._coefficients
            if category is None or self._category(cell) in (None, category)
        ]
        terms = []
        for cell in cells:
            if cell["parameterName"] not in self._parameters:
                cell.refuse(f"names the unknown parameter {cell['parameterName']!r}")
            factors = self._cells.get(cell["parameterName"], [])
            own = [value for label, value in factors if category is None or label in (None, category)]
            terms.append(program.calculate(Op.MULTIPLY, *own or [program.constant(1)]))
        return weighted_sums(program, terms, [cell.number("beta") for cell in cells], [0])[0]

    def reference_score(self) -> float:
        return sum(
            cell.number("beta") * self._parameters[cell["parameterName"]].number("referencePoint", 0)
            for cell in self._coefficients
        )

    def _category(self, cell: Element) -> str | None:
        return None if (text := cell.get("targetCategory")) is None else self._scope.target.label(text)

    def _predictor(self, cell: Element) -> Value:
        name = cell["predictorName"]
        if name not in self._factors:
            if name not in self._covariates:
                cell.refuse(f"names {name!r}, which is neither a factor nor a covariate")
            return self._scope.number(name, cell) ** cell.number("value")
        value, factor = self._scope.field(name, cell), self._factors[name]
        level = value.encode(cell["value"], cell)
        if not (matrix := factor.find("Matrix")):
            return look_up(value, {level: 1}, default=0)
        listed = factor.within("Categories", "Category") or self._scope.dictionary.categories(name)
        levels = [value.encode(entry["value"], entry) for entry in listed]
        contrasts = read_matrix(matrix, len(levels))
        if level not in levels:
            cell.refuse(f"names a category of {name!r} that has no contrast")
        return look_up(value, dict(zip(levels, contrasts[:, levels.index(level)].tolist(), strict=True)))


def _variable_or_value(model: Element, name: str, default: float, scope: Scope) -> Operand:
    variable = model.get(f"{name}Variable")
    return scope.number(variable, model) if variable else model.number(f"{name}Value", default)


def _inverse_link(model: Element, score: Value) -> Value:
    name = model.choice("linkFunction", (*_LINKS, "negbin", "power", "oddspower"))
    if name == "negbin":
        return 1 / (model.number("distParameter") * (-score).apply(Op.EXPM1))
    if name in ("power", "oddspower"):
        if exponent := model.number("linkParameter"):
            power = (score if name == "power" else 1 + exponent * score) ** (1 / exponent)
            return power if name == "power" else 1 / (1 + 1 / power)
        name = "log" if name == "power" else "logit"  # their limits at 0
    return _LINKS[name](score)


def _baseline_hazard(model: Element, scope: Scope) -> Value:
    tables, time = model.one("BaseCumHazardTables"), scope.number(model["endTimeVariable"], model)
    if not (variable := model.get("baselineStrataVariable")):
        return _hazard_at(time, tables)
    stratum, strata = scope.field(variable, model), tables.some("BaselineStratum")
    places = {stratum.encode(entry["value"], entry): at for at, entry in enumerate(strata)}
    return pick(look_up(stratum, places), [_hazard_at(time, entry) for entry in strata])


def _hazard_at(time: Value, table: Element) -> Value:
    """That of the last cell up to this time: 0 before the first, and missing past the table's end."""
    cells = sorted((cell.number("time"), cell.number("cumHazard")) for cell in table.all("BaselineCell"))
    end = just_above(table.number("maxTime", math.inf))
    starts = [-math.inf, *(start for start, _ in cells)]
    hazards = [0.0, *(hazard for _, hazard in cells)]
    spans = list(zip(starts, [*starts[1:], math.nan], hazards, strict=True))
    return look_up_span(time, [(end, math.nan, MISSING), *spans])
