"""Mined rules against the truth."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from knockon.core.events import Event, Item, Series
from knockon.core.rules import Rule, RuleSet

LEAST_OVERLAP = 0.8


class Score(NamedTuple):
    precision: float
    recall: float
    f1: float
    false: list[Rule]
    missed: list[Rule]


def score_rules(found: RuleSet, truth: RuleSet) -> Score:
    """A rule is right if its antecedent and consequent are exactly a true rule's."""
    mined, planted = _by_items(found), _by_items(truth)
    false = [rule for items, rule in mined.items() if items not in planted]
    return _score(
        len(mined), len(planted), false, [planted[items] for items in planted if items not in mined]
    )


def score_levels(found: RuleSet, truth: RuleSet, events: Iterable[Event]) -> Score:
    """A rule is right if it joins the same pairs of the history's series as a true rule, or nearly.

    So another spelling of the true level counts, such as the host `cart` for the label `service="cart"`.
    A wider or narrower level does not, nor does a second rule for one relation.
    """
    by_kind = defaultdict(list)
    for series in {event.series for event in events}:
        by_kind[series.event].append(series)
    missed = [(rule, _joined(rule, by_kind)) for rule in truth.rules]
    false = []
    for rule in found.rules:
        pairs = _joined(rule, by_kind)
        equal = (each for each in missed if len(pairs & each[1]) > LEAST_OVERLAP * len(pairs | each[1]))
        if len(rule.antecedent) == 1 and (match := next(equal, None)):
            missed.remove(match)
        else:
            false.append(rule)
    return _score(len(found.rules), len(truth.rules), false, [rule for rule, _ in missed])


def _score(mined: int, planted: int, false: list[Rule], missed: list[Rule]) -> Score:
    right = mined - len(false)
    f1 = 2 * right / (mined + planted) if mined or planted else 1.0
    return Score(right / mined if mined else 1.0, right / planted if planted else 1.0, f1, false, missed)


def _by_items(rules: RuleSet) -> dict[tuple[frozenset[Item], Item], Rule]:
    return {(frozenset(rule.antecedent), rule.consequent): rule for rule in rules.rules}


def _joined(rule: Rule, by_kind: dict[str, list[Series]]) -> set[tuple[Series, Series]]:
    def side(item: Item) -> dict[tuple[str | None, ...], list[Series]]:
        groups = defaultdict(list)
        for series in by_kind.get(item.event, ()):
            if item.host in (None, series.host) and series.labels.issuperset(item.labels.items()):
                values = {**dict(series.labels), "host": series.host}
                groups[tuple(values.get(name) for name in rule.shared)].append(series)
        return groups

    causes, effects = side(rule.antecedent[0]), side(rule.consequent)
    shared = (values for values in causes.keys() & effects.keys() if None not in values)
    return {(cause, effect) for values in shared for cause in causes[values] for effect in effects[values]}
