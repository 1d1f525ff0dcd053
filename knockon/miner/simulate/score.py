"""Mined rules against the truth."""

from typing import NamedTuple

from knockon.core.events import Item
from knockon.core.rules import Rule, RuleSet


class Score(NamedTuple):
    precision: float
    recall: float
    f1: float
    false: list[Rule]
    missed: list[Rule]


def score_rules(found: RuleSet, truth: RuleSet) -> Score:
    """A rule is right if its antecedent and consequent are exactly a true rule's."""
    mined, planted = _by_items(found), _by_items(truth)
    right = len(mined.keys() & planted.keys())
    return Score(
        precision=right / len(mined) if mined else 1.0,
        recall=right / len(planted) if planted else 1.0,
        f1=2 * right / (len(mined) + len(planted)) if mined or planted else 1.0,
        false=[rule for items, rule in mined.items() if items not in planted],
        missed=[rule for items, rule in planted.items() if items not in mined],
    )


def _by_items(rules: RuleSet) -> dict[tuple[frozenset[Item], Item], Rule]:
    return {(frozenset(rule.antecedent), rule.consequent): rule for rule in rules.rules}
