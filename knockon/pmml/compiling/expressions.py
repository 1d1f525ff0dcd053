"""The expressions that derived fields, functions and outputs are made of."""

import math
from collections.abc import Callable
from itertools import pairwise

from knockon.pmml.compiling.conversions import is_whole, literal, pick_typed, written_type
from knockon.pmml.compiling.functions import apply_function
from knockon.pmml.compiling.lag import lag
from knockon.pmml.compiling.operations import element_at, look_up, look_up_span, text_at, where
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.compiling.text_index import text_index
from knockon.pmml.compiling.treatments import interval_span
from knockon.pmml.reading.datatypes import DATA_TYPES, MISSING, to_number
from knockon.pmml.reading.document import Element, local_name
from knockon.pmml.running.arithmetic import Op


def evaluate(element: Element, scope: Scope) -> Value:
    """The value of an expression, or of the one within an element such as a DerivedField."""
    expression = element if element.tag in EXPRESSIONS else element.one(*EXPRESSIONS)
    expression.read = True
    with scope.program.nested(expression):
        return EXPRESSIONS[expression.tag](expression, scope)


def constant(element: Element, scope: Scope) -> Value:
    data_type = element.choice("dataType", DATA_TYPES, written_type(element.text))
    if element.flag("missing") or (not element.text and element.get("dataType") != "string"):
        return scope.program.missing(data_type)
    value = literal(scope.program, element.text, data_type, element)
    if data_type == "integer" and not is_whole(to_number(element.text, "double")):
        return value.typed("double")
    return value


def field_ref(element: Element, scope: Scope) -> Value:
    value = scope.field(element["field"], element)
    if (replacement := element.get("mapMissingTo")) is None:
        return value
    data_type = value.data_type if value.data_type != "integer" else written_type(replacement)
    return pick_typed(
        value.is_missing(), [value, literal(scope.program, replacement, data_type, element)], element
    )


def norm_continuous(element: Element, scope: Scope) -> Value:
    value = scope.number(element["field"], element)
    result = interpolate(value, linear_norms(element), element)
    if "mapMissingTo" in element.attributes:  # Statistica leaves it empty, which other scorers take for 0.
        return where(value.is_missing(), element.number("mapMissingTo", 0), result)
    return result


def linear_norms(element: Element) -> list[tuple[float, float]]:
    return [(point.number("orig"), point.number("norm")) for point in element.all("LinearNorm")]


def interpolate(value: Value, points: list[tuple[float, float]], element: Element) -> Value:
    """Follow the line through the points; past its ends, do what the element says of outliers."""
    outliers = element.choice("outliers", ("asIs", "asMissingValues", "asExtremeValues"), "asIs")
    points = sorted(points, key=lambda point: point[0])
    lines = [(x, y, (y_end - y) / (x_end - x)) for (x, y), (x_end, y_end) in pairwise(points) if x_end > x]
    if not lines:
        element.refuse("needs two <LinearNorm> points that differ")
    if outliers != "asIs":
        clipped = value.apply(Op.MAX, points[0][0]).apply(Op.MIN, points[-1][0])
        value = clipped if outliers == "asExtremeValues" else where(clipped.equals(value), value)
    if len(lines) == 1:
        start, height, slope = lines[0]
        return (value - start) * slope + height
    ends = [line[0] for line in lines[1:]]
    spans = [(low, high, index) for index, (low, high) in enumerate(pairwise([-math.inf, *ends]))]
    line = look_up_span(value, spans, default=len(ends))
    starts, heights, slopes = (element_at(line, column) for column in zip(*lines, strict=True))
    return (value - starts) * slopes + heights


def norm_discrete(element: Element, scope: Scope) -> Value:
    element.choice("method", ("indicator",), "indicator")
    value = scope.field(element["field"], element)
    wanted = value.encode(element["value"], element)
    return look_up(value, {wanted: 1}, 0, element.number("mapMissingTo", MISSING))


def discretize(element: Element, scope: Scope) -> Value:
    value, bins = scope.number(element["field"], element), element.all("DiscretizeBin")
    spans = [interval_span(entry.one("Interval"), value.data_type, index) for index, entry in enumerate(bins)]
    index = look_up_span(value, spans, default=len(bins), missing=len(bins) + 1)
    return _table_result(index, [entry["binValue"] for entry in bins], element)


def map_values(element: Element, scope: Scope) -> Value:
    pairs = element.some("FieldColumnPair")
    columns = [local_name(pair["column"]) for pair in pairs]
    has_table = any(child.tag in ("InlineTable", "TableLocator") for child in element.children)
    rows = [row for row in (element.rows() if has_table else []) if all(name in row for name in columns)]
    # Column by column, number the distinct beginnings of the table's rows by the first row to have each.
    found, numbers = scope.program.constant(0), [0.0] * len(rows)
    for pair, column in zip(pairs, columns, strict=True):
        value = scope.field(pair["field"], pair)
        cells = [value.encode(row[column], element) for row in rows]
        places = {cell: float(place) for place, cell in reversed(list(enumerate(cells)))}
        keys = [number * (len(rows) + 1) + places[cell] for number, cell in zip(numbers, cells, strict=True)]
        firsts = {key: float(place) for place, key in reversed(list(enumerate(keys)))}
        place = look_up(value, places, default=len(rows))
        found = place if pair is pairs[0] else look_up(found * (len(rows) + 1) + place, firsts, len(rows))
        numbers = [firsts[key] for key in keys]
    results = [row.get(local_name(element["outputColumn"])) for row in rows]
    return _table_result(found.otherwise(len(rows) + 1), results, element)


def _table_result(index: Value, results: list[str | None], element: Element) -> Value:
    """The index runs over the results, then the default, then what stands for a missing value."""
    texts = [*results, element.get("defaultValue"), element.get("mapMissingTo")]
    data_type = element.choice("dataType", DATA_TYPES, "string")
    if data_type == "string":
        return text_at(index, texts)
    numbers = [index.program.encode(text or None, data_type, element) for text in texts]
    whole = all(is_whole(number) or math.isnan(number) for number in numbers)
    return element_at(index, numbers).typed("double" if data_type == "integer" and not whole else data_type)


def _apply(element: Element, scope: Scope) -> Value:
    return apply_function(element, element.all(*EXPRESSIONS), scope)


EXPRESSIONS: dict[str, Callable[[Element, Scope], Value]] = {
    "Constant": constant,
    "FieldRef": field_ref,
    "NormContinuous": norm_continuous,
    "NormDiscrete": norm_discrete,
    "Discretize": discretize,
    "MapValues": map_values,
    "TextIndex": text_index,
    "Apply": _apply,
    "Lag": lag,
}
