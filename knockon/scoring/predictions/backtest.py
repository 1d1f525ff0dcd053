"""How a written rule would have done on past events."""

from collections.abc import Iterable

from msgspec import Struct

from knockon.core.alerts import rule_id
from knockon.core.events import Event
from knockon.core.rules import Rule, RuleSet
from knockon.scoring.absences.liveness import Liveness
from knockon.scoring.absences.open import Absences
from knockon.scoring.predictions.predictor import Predictor
from knockon.scoring.predictions.rulebook import Rulebook
from knockon.scoring.settings import LiveSettings
from knockon.scoring.update import Update


class Backtest(Struct):
    causes: int = 0  # events that matched an item of the antecedent
    effects: int = 0  # and the consequent
    warnings: int = 0
    came_true: int = 0


def backtest(rule: Rule, beside: RuleSet, events: Iterable[Event]) -> Backtest:
    """`beside` gives the window. `events` are in order of time."""
    settings, absences, rulebook = LiveSettings(warn_from=0), Absences(), Rulebook(beside, [rule])
    predictor, result = Predictor(settings, Liveness(settings, absences), absences), Backtest()
    predictor.replace(rulebook, ())
    now = None
    for event in events:
        if event.time != now:
            predictor.advance(now := event.time, Update())
        matches = rulebook.patterns.matching(event)
        result.causes += any(pattern.cause_in for pattern, _ in matches)
        result.effects += any(pattern.effect_in for pattern, _ in matches)
        predictor.observe(event, matches, Update())
    predictor.flush(Update())
    record = rulebook.record(rule_id(rule))
    result.warnings, result.came_true = record.warnings, record.came_true
    return result
