"""AssociationModel. Baskets are lists, so this family runs in Python, with sets of rules as bits."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from knockon.pmml.compiling.compiler import family
from knockon.pmml.compiling.operations import element_at, text_at
from knockon.pmml.compiling.prediction import Feature, ModelResult, rank_of
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.reading.datatypes import to_text
from knockon.pmml.reading.document import Element

_MEASURES = ("support", "confidence", "lift", "leverage", "affinity")
_FEATURES = ("antecedent", "consequent", "rule", "ruleId", *_MEASURES)
# Whether a rule counts for a basket that lacks its consequent, and for one that holds it.
_ALGORITHMS = {
    "recommendation": (True, True),
    "exclusiveRecommendation": (True, False),
    "ruleAssociation": (False, True),
}
_PRESENT, _ABSENT = ("T", "true", "1", "1.0"), ("F", "false", "0", "0.0")

Selector = Callable[[Sequence[object]], Iterator[int]]  # the rules that a row's cells fire, best first


@family("AssociationModel")
def compile_association(model: Element, scope: Scope) -> ModelResult:
    rules = _AssociationRules(model, scope)
    features: dict[str, Feature] = {name: functools.partial(rules.feature, name) for name in _FEATURES}
    features["entityId"] = features["ruleId"]
    features["predictedValue"] = features["consequent"]
    features["ruleValue"] = lambda output: rules.feature(
        output.choice("ruleFeature", _FEATURES, "consequent"), output
    )
    return ModelResult(rules.feature("consequent", Element("OutputField", {}, model.line)), features=features)


class _AssociationRules:
    def __init__(self, model: Element, scope: Scope) -> None:
        self._program = scope.program
        self._items = {item["id"]: item for item in model.all("Item")}
        self._itemsets = {
            entry["id"]: [self._item(ref) for ref in entry.all("ItemRef")] for entry in model.all("Itemset")
        }
        self._rules = model.all("AssociationRule")
        self._numbers: dict[str, int] = {}
        for item in self._items.values():
            self._numbers.setdefault(item["value"], len(self._numbers))
        self._sides = [
            (self._side(rule, "antecedent"), self._side(rule, "consequent")) for rule in self._rules
        ]
        entries = model.one("MiningSchema").all("MiningField")
        active = [entry for entry in entries if entry.get("usageType") in (None, "active")]
        if not active:
            model.refuse("needs an active field")
        self._fields = [entry["name"] for entry in active]
        self._cells = [scope.field(entry["name"], entry) for entry in active]
        self._numbers |= {
            f"{item['field']}={item['category']}": self._numbers[item["value"]]
            for item in self._items.values()
            if item.attributes.keys() >= {"field", "category"}
        }
        self._selector = functools.cache(self._new_selector)
        self._index = functools.cache(self._new_index)

    def feature(self, name: str, output: Element) -> Value:
        select, rank = self._selector(*_criteria(output)), rank_of(output, least=0)
        facts = [self._fact(name, rule, number) for number, rule in enumerate(self._rules, 1)]
        if output.flag("isMultiValued") or rank == 0:
            listed = self._program.call(
                lambda *cells: [facts[at] for at in islice(select(cells), rank or None)], self._cells, "list"
            )
            return listed.as_list(
                "double" if name in _MEASURES else "string" if name.startswith("rule") else "list"
            )
        index = self._index(select, rank)
        if name in _MEASURES:
            return element_at(index, [math.nan if fact is None else fact for fact in facts])
        if name in ("rule", "ruleId"):
            return text_at(index, facts)
        if "dataType" in output.attributes and output.get("feature") == "predictedValue":
            return text_at(index, [",".join(fact) for fact in facts])
        return element_at(index, [self._program.symbols.code(fact) for fact in facts]).typed("list")

    def _fact(self, name: str, rule: Element, number: int) -> Any:
        if name in _MEASURES:
            return rule.number(name) if name in rule.attributes else None
        if name == "ruleId":
            return rule.get("id") or str(number)
        if name == "rule":
            return "->".join(
                f"{{{','.join(self._itemsets[rule[side]])}}}" for side in ("antecedent", "consequent")
            )
        return tuple(self._itemsets[rule[name]])

    def _new_index(self, select: Selector, rank: int) -> Value:
        return self._program.call(
            lambda *cells: next(islice(select(cells), rank - 1, None), None), self._cells, "double"
        )

    def _new_selector(self, algorithm: str, basis: str, descending: bool) -> Selector:
        order = sorted(
            range(len(self._rules)), key=lambda at: self._rules[at].number(basis), reverse=descending
        )
        # For each item, the rules that have it on each side. Bit 0 is the best rule.
        users: dict[int, list[int]] = {}
        for place, at in enumerate(order):
            for side, items in enumerate(self._sides[at]):
                for item in items:
                    users.setdefault(item, [0, 0])[side] |= 1 << place
        every_rule, (if_lacking, if_held) = (1 << len(order)) - 1, _ALGORITHMS[algorithm]

        def select(cells: Sequence[object]) -> Iterator[int]:
            unmet = lacking = 0
            for item in users.keys() - self._basket(cells):
                given, then = users[item]
                unmet, lacking = unmet | given, lacking | then
            fired = every_rule & ~unmet & (lacking * if_lacking | ~lacking * if_held)
            while fired:
                best = fired & -fired
                yield order[best.bit_length() - 1]
                fired ^= best

        return select

    def _basket(self, cells: Sequence[object]) -> Iterable[int | None]:
        """A cell is a list of items, a flag for the item named as its field, or the category of an item."""
        names: list[str] = []
        for field, cell in zip(self._fields, cells, strict=True):
            if isinstance(cell, tuple):
                names += cell
            elif cell is not None:
                text = to_text(cell)
                names += [
                    f"{field}={text}",
                    *([field] if text in _PRESENT else [] if text in _ABSENT else [text]),
                ]
        return map(self._numbers.get, names)

    def _item(self, reference: Element) -> str:
        if reference["itemRef"] not in self._items:
            reference.refuse(f"names the unknown item {reference['itemRef']!r}")
        return self._items[reference["itemRef"]]["value"]

    def _side(self, rule: Element, side: str) -> list[int]:
        if rule[side] not in self._itemsets:
            rule.refuse(f"names the unknown itemset {rule[side]!r}")
        return [self._numbers[value] for value in self._itemsets[rule[side]]]


def _criteria(output: Element) -> tuple[str, str, bool]:
    return (
        output.choice("algorithm", _ALGORITHMS, "exclusiveRecommendation"),
        output.choice("rankBasis", _MEASURES, "confidence"),
        output.option("rankOrder", {"descending": True, "ascending": False}, "descending"),
    )
