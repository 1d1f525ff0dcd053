"""AssociationModel. Baskets and sets of rules are lists, so this family runs in Python, with sets as bits."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from knockon.scoring.pmml.compiler import family
from knockon.scoring.pmml.datatypes import to_text
from knockon.scoring.pmml.document import Element
from knockon.scoring.pmml.operations import element_at, text_at
from knockon.scoring.pmml.prediction import Feature, Prediction, rank_of
from knockon.scoring.pmml.program import Value
from knockon.scoring.pmml.scope import Scope

_MEASURES = ("support", "confidence", "lift", "leverage", "affinity")
_FEATURES = ("antecedent", "consequent", "rule", "ruleId", *_MEASURES)
# Whether a rule counts, from whether the basket holds its consequent. It must hold its antecedent.
_ALGORITHMS = {
    "recommendation": (False, True),
    "exclusiveRecommendation": (False,),
    "ruleAssociation": (True,),
}
_PRESENT, _ABSENT = ("T", "true", "1", "1.0"), ("F", "false", "0", "0.0")


@family("AssociationModel")
def compile_association(model: Element, scope: Scope) -> Prediction:
    rules = _Rules(model, scope)
    features: dict[str, Feature] = {name: functools.partial(rules.feature, name) for name in _FEATURES}
    features["entityId"] = features["ruleId"]
    features["predictedValue"] = features["consequent"]
    features["ruleValue"] = lambda output: rules.feature(
        output.choice("ruleFeature", _FEATURES, "consequent"), output
    )
    return Prediction(rules.feature("consequent", Element("OutputField", {}, model.line)), features=features)


class _Rules:
    def __init__(self, model: Element, scope: Scope) -> None:
        self._program = scope.program
        self._items = {item["id"]: item for item in model.all("Item")}
        self._itemsets = {
            entry["id"]: [self._item(ref) for ref in entry.all("ItemRef")] for entry in model.all("Itemset")
        }
        self._rules = model.all("AssociationRule")
        self._bits: dict[str, int] = {}
        for item in self._items.values():
            self._bits.setdefault(item["value"], len(self._bits))
        self._masks = [
            (self._mask(rule, "antecedent"), self._mask(rule, "consequent")) for rule in self._rules
        ]
        entries = model.one("MiningSchema").all("MiningField")
        active = [entry for entry in entries if entry.get("usageType") in (None, "active")]
        if not active:
            model.refuse("needs an active field")
        self._fields = [entry["name"] for entry in active]
        self._cells = [scope.field(entry["name"], entry) for entry in active]
        self._bits |= {
            f"{item['field']}={item['category']}": self._bits[item["value"]]
            for item in self._items.values()
            if item.attributes.keys() >= {"field", "category"}
        }
        self._selections: dict[tuple[str, str, bool], Value] = {}

    def feature(self, name: str, output: Element) -> Value:
        selected, rank = self._selection(output), rank_of(output, least=0)
        facts = [self._fact(name, rule, number) for number, rule in enumerate(self._rules, 1)]
        if output.flag("isMultiValued") or rank == 0:
            listed = self._program.call(
                lambda found: [facts[at] for at in found[: rank or None]], [selected], "list"
            )
            return listed.as_list(
                "double" if name in _MEASURES else "string" if name.startswith("rule") else "list"
            )
        index = self._program.call(
            lambda found: found[rank - 1] if len(found) >= rank else None, [selected], "double"
        )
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

    def _selection(self, output: Element) -> Value:
        """The indices of the rules that a basket fires, best first."""
        algorithm = output.choice("algorithm", _ALGORITHMS, "exclusiveRecommendation")
        basis = output.choice("rankBasis", _MEASURES, "confidence")
        descending = output.option("rankOrder", {"descending": True, "ascending": False}, "descending")
        if (algorithm, basis, descending) not in self._selections:
            order = sorted(
                range(len(self._rules)), key=lambda at: self._rules[at].number(basis), reverse=descending
            )
            ranked, wanted = [(at, *self._masks[at]) for at in order], _ALGORITHMS[algorithm]

            def select(*cells: object) -> list[int]:
                lacking = ~self._basket(cells)
                return [
                    at for at, given, then in ranked if not given & lacking and (not then & lacking) in wanted
                ]

            self._selections[algorithm, basis, descending] = self._program.call(select, self._cells, "list")
        return self._selections[algorithm, basis, descending]

    def _basket(self, cells: Sequence[object]) -> int:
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
        return sum({1 << self._bits[name] for name in names if name in self._bits})

    def _item(self, reference: Element) -> str:
        if reference["itemRef"] not in self._items:
            reference.refuse(f"names the unknown item {reference['itemRef']!r}")
        return self._items[reference["itemRef"]]["value"]

    def _mask(self, rule: Element, side: str) -> int:
        if rule[side] not in self._itemsets:
            rule.refuse(f"names the unknown itemset {rule[side]!r}")
        return sum({1 << self._bits[value] for value in self._itemsets[rule[side]]})
