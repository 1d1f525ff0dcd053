"""AssociationModel. Baskets are lists, so this family runs in Python, with sets of rules as bits."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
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
# From the rules whose consequent a basket lacks, to those that may fire.
_ALGORITHMS: dict[str, Callable[[int], int]] = {
    "recommendation": lambda lacking: -1,
    "exclusiveRecommendation": operator.pos,
    "ruleAssociation": operator.invert,
}
_PRESENT, _ABSENT = ("T", "true", "1", "1.0"), ("F", "false", "0", "0.0")

Selector = Callable[[Sequence[object], int], list[int]]  # the best rules that a row's cells fire, so many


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
        self._basket = functools.lru_cache(1)(self._new_basket)  # Each of a row's selectors asks for it.
        self._selector = functools.cache(self._new_selector)
        self._index = functools.cache(self._new_index)

    def feature(self, name: str, output: Element) -> Value:
        select, rank = self._selector(*_criteria(output)), rank_of(output, least=0)
        facts = [self._fact(name, rule, number) for number, rule in enumerate(self._rules, 1)]
        if output.flag("isMultiValued") or rank == 0:
            listed = self._program.call(
                lambda *cells: [facts[at] for at in select(cells, rank or len(facts))], self._cells, "list"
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
        def index(*cells: object) -> int | None:
            return best[-1] if len(best := select(cells, rank)) == rank else None

        return self._program.call(index, self._cells, "double")

    def _new_selector(self, algorithm: str, basis: str, descending: bool) -> Selector:
        order = sorted(
            range(len(self._rules)), key=lambda at: self._rules[at].number(basis), reverse=descending
        )
        # For each item, a bit for each rule that has it: the best first, antecedents before consequents.
        users, count = dict.fromkeys(self._numbers.values(), 0), len(order)
        for place, at in enumerate(order):
            for side, items in enumerate(self._sides[at]):
                for item in items:
                    users[item] |= 1 << place + side * count
        every_item, every_rule, may_fire = set(users), (1 << count) - 1, _ALGORITHMS[algorithm]

        def select(cells: Sequence[object], most: int) -> list[int]:
            unmet = 0
            for item in every_item.difference(self._basket(cells)):
                unmet |= users[item]
            fired = every_rule & ~unmet & may_fire(unmet >> count)
            best: list[int] = []
            while fired and len(best) < most:
                best.append(order[(fired & -fired).bit_length() - 1])
                fired &= fired - 1
            return best

        return select

    def _new_basket(self, cells: Sequence[object]) -> list[int | None]:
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
        return list(map(self._numbers.get, names))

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
