"""RuleSetModel."""

import math
from collections.abc import Iterator

from knockon.pmml.compiling.compiler import family
from knockon.pmml.compiling.operations import element_at, pick, ranked, text_at, total, where
from knockon.pmml.compiling.predicates import PREDICATES, first_true
from knockon.pmml.compiling.prediction import ModelResult, is_classifier
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.families import nodes
from knockon.pmml.reading.document import Element
from knockon.pmml.running.arithmetic import Op

Rules = dict[Element, list[Element]]  # each simple rule, with its predicate and those of the rules around it


@family("RuleSetModel")
def compile_rule_set(model: Element, scope: Scope) -> ModelResult:
    rule_set = model.one("RuleSet")
    criterion = rule_set.one("RuleSelectionMethod").choice(
        "criterion", ("firstHit", "weightedMax", "weightedSum")
    )
    rules = dict(_simple_rules(rule_set, [], scope))
    ids = {rule: rule.get("id") or str(number) for number, rule in enumerate(rules, 1)}
    if criterion == "weightedMax":
        rules = dict(sorted(rules.items(), key=lambda entry: -entry[0].number("weight", 1)))
    default_confidence = rule_set.number("defaultConfidence", math.nan)
    if criterion == "weightedSum" and rules:
        fired, confidence = _heaviest_class(rules, scope)
    else:
        fired = first_true(list(rules.values()), scope)
        confidence = element_at(fired, [rule.number("confidence", 1) for rule in rules])
    scores = [*(rule["score"] for rule in rules), rule_set.get("defaultScore")]
    chosen = fired.otherwise(len(rules))
    features = {
        "confidence": lambda _: where(fired.is_missing(), default_confidence, confidence),
        "entityId": lambda _: text_at(fired, [ids[rule] for rule in rules]),
    }
    if not is_classifier(model):
        numbers = [scope.program.encode(score, "double", rule_set) for score in scores]
        return ModelResult(element_at(chosen, numbers), features=features)
    distributions = [nodes.probabilities(rule, scope.target) for rule in (*rules, rule_set)]
    labels, table = nodes.as_table(distributions, scope.target)
    probabilities = {label: element_at(chosen, column) for label, column in zip(labels, table.T, strict=True)}
    label = text_at(chosen, [None if score is None else scope.target.label(score) for score in scores])
    return ModelResult(label, probabilities, features)


def _simple_rules(
    parent: Element, around: list[Element], scope: Scope
) -> Iterator[tuple[Element, list[Element]]]:
    for rule in parent.all("SimpleRule", "CompoundRule"):
        predicates = [*around, rule.one(*PREDICATES)]
        if rule.tag == "SimpleRule":
            yield rule, predicates
        else:
            with scope.program.nested(rule):
                yield from _simple_rules(rule, predicates, scope)


def _heaviest_class(rules: Rules, scope: Scope) -> tuple[Value, Value]:
    """The first firing rule of the class whose rules weigh most, and that weight for each rule fired."""
    firing = [first_true([predicates], scope) for predicates in rules.values()]  # 0, or missing
    by_class: dict[str, list[tuple[int, float]]] = {}
    for index, rule in enumerate(rules):
        by_class.setdefault(scope.target.label(rule["score"]), []).append((index, rule.number("weight", 1)))
    firsts, weights = [], []
    for members in (by_class[label] for label in scope.target.in_order(by_class)):
        firsts.append(
            scope.program.calculate(Op.FIRST_KNOWN, *(firing[index] + index for index, _ in members))
        )
        weight = total([(firing[index] + weight).otherwise(0) for index, weight in members])
        weights.append(where(firsts[-1].is_missing(), -math.inf, weight))
    best = ranked(weights)
    fired = len(firing) - total([fires.is_missing() for fires in firing])
    return pick(best, firsts), pick(best, weights) / fired
