"""Predicates, which are true, false or unknown, as tests in a decision graph."""

import math
from collections.abc import Sequence
from typing import Any

from knockon.pmml.compiling.conversions import numeric
from knockon.pmml.compiling.decisions import Graph
from knockon.pmml.compiling.functions import ranks
from knockon.pmml.compiling.operations import just_above
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.reading.datatypes import MISSING
from knockon.pmml.reading.document import Element

PREDICATES = ("SimplePredicate", "True", "False", "SimpleSetPredicate", "CompoundPredicate")

# For each comparison: whether it holds for low values, and whether the constant itself counts as low.
_COMPARISONS = {
    "lessThan": (True, False),
    "lessOrEqual": (True, True),
    "greaterThan": (False, True),
    "greaterOrEqual": (False, False),
}
_IS_NEGATED = {"equal": False, "notEqual": True, "isMissing": False, "isNotMissing": True}


class Predicates:
    def __init__(self, graph: Graph[Any], scope: Scope) -> None:
        self._graph, self._scope = graph, scope
        self._fields: dict[str, Value] = {}
        self._compounds: dict[tuple[Element, int, int, int], int] = {}

    def branch(self, predicate: Element, true: int, false: int, unknown: int) -> int:
        """The place in the graph from which a row goes to one of three others, by the predicate."""
        tag = predicate.tag
        if tag == "True" or tag == "False":
            return true if tag == "True" else false
        if tag == "CompoundPredicate":
            key = predicate, true, false, unknown
            if key not in self._compounds:
                with self._scope.program.nested(predicate):
                    self._compounds[key] = self._compound(*key)
            return self._compounds[key]
        name = predicate["field"]
        value = self._fields.get(name) or self._fields.setdefault(name, self._scope.field(name, predicate))
        if tag == "SimpleSetPredicate":
            if predicate.choice("booleanOperator", ("isIn", "isNotIn")) == "isNotIn":
                true, false = false, true
            return self._is_in(value, predicate.one("Array").items(), predicate, true, false, unknown)
        operator = predicate["operator"]
        if operator in _COMPARISONS:
            holds_below, inclusive = _COMPARISONS[operator]
            slot, limit = self._ordered(value, predicate)
            below, above = (true, false) if holds_below else (false, true)
            return self._graph.test(slot, just_above(limit) if inclusive else limit, below, above, unknown)
        if predicate.option("operator", _IS_NEGATED):
            true, false = false, true
        if operator.endswith("Missing"):
            return self._graph.test(value.slot, 0, false, false, true)
        return self._is_in(value, [predicate["value"]], predicate, true, false, unknown)

    def _ordered(self, value: Value, predicate: Element) -> tuple[int, float]:
        """The slot to compare, and the constant to compare it with."""
        if value.order:
            order = [value.encode(text, predicate) for text in value.order]
            if (limit := value.encode(predicate["value"], predicate)) in order:
                return ranks([value], predicate)[0].slot, order.index(limit)
        value = numeric(value, predicate)
        return value.slot, value.encode(predicate["value"], predicate)

    def _is_in(
        self, value: Value, members: Sequence[str], source: Element, true: int, false: int, unknown: int
    ) -> int:
        numbers = {value.encode(member, source) for member in members}
        edges: list[float] = []
        for number in sorted(number for number in numbers if not math.isnan(number)):
            past = number + 1 if value.data_type in ("string", "boolean") else just_above(number)
            if edges and edges[-1] == number:  # Neighbouring codes share their tests.
                edges[-1] = past
            else:
                edges += [number, past]
        return self._graph.search(value.slot, edges, [false, true] * (len(edges) // 2) + [false], unknown)

    def _compound(self, predicate: Element, true: int, false: int, unknown: int) -> int:
        operator = predicate.choice("booleanOperator", ("and", "or", "xor", "surrogate"))
        # From the last part backwards: where to go on to if nothing is settled yet, and the same once
        # an earlier part was unknown or, for xor, once an odd number were true.
        rest, marked = {"and": (true, unknown), "or": (false, unknown), "xor": (false, true)}.get(
            operator, (unknown, unknown)
        )
        for part in reversed(predicate.some(*PREDICATES)):
            if operator == "and":
                ways = (rest, false, marked), (marked, false, marked)
            elif operator == "or":
                ways = (true, rest, marked), (true, marked, marked)
            elif operator == "xor":
                ways = (marked, rest, unknown), (rest, marked, unknown)
            else:
                ways = (true, false, rest), (true, false, rest)
            after = self.branch(part, *ways[0])
            rest, marked = after, after if ways[0] == ways[1] else self.branch(part, *ways[1])
        return rest


def truth(predicate: Element, scope: Scope, unknown: float = MISSING) -> Value:
    """1 where the predicate is true, and 0 where it is false."""
    graph: Graph[float] = Graph(scope.program)
    walks = graph.walks([Predicates(graph, scope).branch(predicate, *map(graph.end, (1, 0, unknown)))])
    return walks.sums(walks.outcomes)[0]


def first_true(conditions: Sequence[Sequence[Element]], scope: Scope) -> Value:
    """The index of the first condition whose predicates are all true; missing if there is none."""
    graph: Graph[float] = Graph(scope.program)
    predicates, start = Predicates(graph, scope), graph.end(MISSING)
    for index, condition in reversed(list(enumerate(conditions))):
        otherwise, start = start, graph.end(index)
        for predicate in reversed(condition):
            start = predicates.branch(predicate, start, otherwise, otherwise)
    walks = graph.walks([start])
    return walks.sums(walks.outcomes)[0]
