"""Apply: PMML's built-in functions on numbers, truth values and dates, and functions that a file defines."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist

from knockon.pmml.compiling import texts
from knockon.pmml.compiling.conversions import (
    as_declared,
    call_on_known,
    common_type,
    convert,
    literal,
    numeric,
    pick_typed,
    undefined,
    written_type,
)
from knockon.pmml.compiling.operations import any_missing, look_up, median, where
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.reading.datatypes import DAY, NUMERIC, year_start
from knockon.pmml.reading.document import Element
from knockon.pmml.running.arithmetic import Op

_ANY = 1_000_000

_SIMPLE = {
    **{"exp": Op.EXP, "expm1": Op.EXPM1, "ln": Op.LN, "ln1p": Op.LN1P, "log10": Op.LOG10, "sqrt": Op.SQRT},
    **{"sin": Op.SIN, "cos": Op.COS, "tan": Op.TAN, "asin": Op.ASIN, "acos": Op.ACOS, "atan": Op.ATAN},
    **{"sinh": Op.SINH, "cosh": Op.COSH, "tanh": Op.TANH, "erf": Op.ERF, "stdNormalCDF": Op.NORMAL_CDF},
    **{"atan2": Op.ATAN2, "hypot": Op.HYPOT, "rint": Op.RINT, "abs": Op.ABS, "pow": Op.POWER},
    **{"+": Op.ADD, "-": Op.SUBTRACT, "*": Op.MULTIPLY, "/": Op.DIVIDE, "modulo": Op.MODULO},
}
_FORMULAS: dict[str, Callable[..., Value]] = {
    "floor": lambda x: x.apply(Op.FLOOR),
    "ceil": lambda x: x.apply(Op.CEIL),
    "round": lambda x: (x + 0.5).apply(Op.FLOOR),
    "threshold": lambda x, limit: x > limit,
    "stdNormalPDF": lambda x: (x * x / -2).apply(Op.EXP) / math.sqrt(math.tau),
    "stdNormalIDF": lambda p: call_on_known(NormalDist().inv_cdf, [p], "double"),
    "normalCDF": lambda x, mean, deviation: ((x - mean) / deviation).apply(Op.NORMAL_CDF),
    "normalPDF": lambda x, mean, deviation: _FORMULAS["stdNormalPDF"]((x - mean) / deviation) / deviation,
    "normalIDF": lambda p, mean, deviation: _FORMULAS["stdNormalIDF"](p) * deviation + mean,
}
_AGGREGATES = ("sum", "avg", "product", "min", "max", "median")
_COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "equal": lambda left, right: left.equals(right),
    "notEqual": lambda left, right: 1 - left.equals(right),
    "lessThan": lambda left, right: left < right,
    "lessOrEqual": lambda left, right: 1 - (left > right),
    "greaterThan": lambda left, right: left > right,
    "greaterOrEqual": lambda left, right: 1 - (left < right),
}
_KEEP_THEIR_TYPE = {"+", "-", "*", "/", "modulo", "abs", "pow", "threshold", "sum", "product", "min", "max"}
_GIVE_INTEGERS = {"floor", "ceil", "round"}
_MAY_BE_UNDEFINED = {
    *("/", "modulo", "pow", "ln", "ln1p", "log10", "sqrt", "asin", "acos", "stdNormalIDF", "normalIDF"),
    *texts.MAY_FAIL,
}


def apply_function(apply: Element, arguments: Sequence[Element], scope: Scope) -> Value:
    name = apply["function"]
    if name == "if":
        result, values = _if(apply, arguments, scope)
    else:
        values = [scope.evaluate(argument) for argument in arguments]
        if name in scope.dictionary.functions:
            result = _defined(scope.dictionary.functions[name], values, apply, scope)
        else:
            result = _built_in(name.removeprefix("x-"), values, apply)
    treatment = apply.choice("invalidValueTreatment", ("returnInvalid", "asIs", "asMissing"), "returnInvalid")
    if name.removeprefix("x-") in _MAY_BE_UNDEFINED and treatment != "asMissing" and _can_fail(name, values):
        scope.program.reject(undefined(result, values), apply, f"finds {name} undefined for its arguments")
    if "defaultValue" in apply.attributes:
        result = _replace(result, result.is_missing(), apply, "defaultValue")
    if values and "mapMissingTo" in apply.attributes:
        result = _replace(result, any_missing(values), apply, "mapMissingTo")
    return result


def ranks(values: Sequence[Value], source: Element) -> list[Value]:
    """Numbers that compare as the values do: the places in its order, for an ordinal field."""
    if order := next((value.order for value in values if value.order), None):
        places = {values[0].encode(text, source): float(place) for place, text in enumerate(order)}
        return [look_up(value, places) for value in values]
    return list(values)


def _can_fail(name: str, values: Sequence[Value]) -> bool:
    """Dividing by a constant, and raising to a whole power, are common enough to be spared the check."""
    if name not in ("/", "pow") or written_type(constant := values[-1].literal or "") == "string":
        return True
    return float(constant) == 0 if name == "/" else not float(constant).is_integer()


def _replace(result: Value, condition: Value, apply: Element, attribute: str) -> Value:
    text = apply[attribute]
    data_type = written_type(text) if result.data_type == "integer" else result.data_type
    return pick_typed(condition, [result, literal(result.program, text, data_type, apply)], apply)


def _expect(apply: Element, arguments: Sequence[object], least: int, most: int | None = None) -> None:
    if not least <= len(arguments) <= (most or least):
        apply.refuse(f"gives {apply['function']} the wrong number of arguments, {len(arguments)}")


def _if(apply: Element, arguments: Sequence[Element], scope: Scope) -> tuple[Value, list[Value]]:
    _expect(apply, arguments, 2, 3)
    condition = convert(scope.evaluate(arguments[0]), "boolean", apply)
    branches = []
    for branch, taken in zip(arguments[1:], (condition, 1 - condition), strict=False):
        with scope.program.only_when(taken):
            branches.append(scope.evaluate(branch))
    otherwise = branches[1] if len(branches) > 1 else scope.program.missing(branches[0].data_type)
    result = pick_typed(condition, [otherwise, branches[0]], apply)
    return result, [result if len(branches) > 1 else where(condition, result, 0)]


def _defined(function: Element, values: Sequence[Value], apply: Element, scope: Scope) -> Value:
    function.read = True
    parameters = function.all("ParameterField")
    _expect(apply, values, len(parameters))
    body = scope.inner()
    body.values = {
        entry["name"]: as_declared(value, entry) for entry, value in zip(parameters, values, strict=True)
    }
    return body.declared(function)


def _built_in(name: str, values: Sequence[Value], apply: Element) -> Value:
    if name in _SIMPLE or name in _FORMULAS or name in _AGGREGATES:
        return _arithmetic(name, [numeric(value, apply) for value in values], apply)
    if name in texts.FUNCTIONS:
        function = texts.FUNCTIONS[name]
        _expect(apply, values, len(function.parameters), _ANY if name == "concat" else None)
        return function.apply(values, apply)
    if name in ("dateDaysSinceYear", "dateSecondsSinceYear", "dateSecondsSinceMidnight"):
        return _date_part(name, values, apply)
    return _logic(name, values, apply).typed("boolean")


def _arithmetic(name: str, values: Sequence[Value], apply: Element) -> Value:
    _expect(apply, values, 1, _ANY)
    data_type = common_type(values)
    data_type = "integer" if data_type == "boolean" else data_type if data_type in NUMERIC else "double"
    if name in _SIMPLE:
        _expect(apply, values, 2 if _SIMPLE[name] < Op.IS_MISSING else 1)
        result = values[0].apply(_SIMPLE[name], *values[1:])
    elif name in _FORMULAS:
        _expect(apply, values, _FORMULAS[name].__code__.co_argcount)
        result = _FORMULAS[name](*values)
    else:
        result = _aggregate(name, values)
    if name in _GIVE_INTEGERS or (name in _KEEP_THEIR_TYPE and data_type == "integer" and name != "pow"):
        whole = result.apply(Op.TRUNCATE) if name == "/" else result
        # No integer is infinite; this makes such a result missing.
        return (whole + whole * 0).typed("integer")
    return convert(result, "float", apply) if name in _KEEP_THEIR_TYPE and data_type == "float" else result


def _aggregate(name: str, values: Sequence[Value]) -> Value:
    """Of the values that are not missing."""
    program = values[0].program
    if name in ("min", "max"):
        return program.calculate(Op.MIN_KNOWN if name == "min" else Op.MAX_KNOWN, *values)
    if name == "median":
        return median(values)
    summed, known = program.sum_known(values)
    if name == "product":
        return where(known > 0, program.calculate(Op.MULTIPLY, *(value.otherwise(1) for value in values)))
    return summed / known if name == "avg" else summed


def _logic(name: str, values: Sequence[Value], apply: Element) -> Value:
    if name in ("isMissing", "isNotMissing", "isValid", "isNotValid"):
        _expect(apply, values, 1)
        missing = values[0].is_missing()
        return missing if name == "isMissing" else missing * 0 if name == "isNotValid" else 1 - missing
    if name in ("and", "or", "not"):
        _expect(apply, values, 1, 1 if name == "not" else _ANY)
        first, *others = (convert(value, "boolean", apply) for value in values)
        return 1 - first if name == "not" else first.apply(Op.MIN if name == "and" else Op.MAX, *others)
    if name not in _COMPARISONS and name not in ("isIn", "isNotIn"):
        apply.refuse(f'with function="{apply["function"]}" is not supported')
    _expect(apply, values, 2, 2 if name in _COMPARISONS else _ANY)
    data_type = common_type(values)
    values = [convert(value, data_type, apply) for value in values]
    if name in ("isIn", "isNotIn"):
        matches = [values[0].equals(other).otherwise(0) for other in values[1:]]
        found = matches[0].apply(Op.MAX, *matches[1:])
        return found if name == "isIn" else 1 - found
    if name in ("equal", "notEqual"):
        return _COMPARISONS[name](*values)
    if data_type == "string" and not any(value.order for value in values):
        sign = call_on_known(lambda left, right: (left > right) - (left < right), values, "double")
        return _COMPARISONS[name](sign, sign.program.constant(0))
    return _COMPARISONS[name](*ranks(values, apply))


def _date_part(name: str, values: Sequence[Value], apply: Element) -> Value:
    _expect(apply, values, 1 if name == "dateSecondsSinceMidnight" else 2)
    if name == "dateSecondsSinceMidnight":
        moment = values[0] if values[0].data_type != "string" else convert(values[0], "time", apply)
        return convert(moment, "timeSeconds", apply).typed("integer")
    if not (year := (values[1].literal or "").strip()).isdecimal() or len(year) > 4:
        apply.refuse(f"needs a constant year for {name}")
    seconds = convert(values[0], "dateTime", apply) - year_start(int(year))
    return (seconds / (DAY if name == "dateDaysSinceYear" else 1)).apply(Op.FLOOR).typed("integer")
