"""Its alerts are rare for it, and few other things show the same kind. Symptoms are common and spread."""

import math

from knockon.core.words import in_words, plural
from knockon.scoring.incidents.suspects.case import Case, PossibleCause

_WEIGHT = 2.5
_FLOOR = 0.05  # of the weightiest thing's weight counts for nothing, either way
_ORDINARY = 0.35  # the weight of one alert, on one host, of which nothing is known
_LEAST = 0.3


def log_odds(case: Case) -> dict[str, float]:
    weights = {name: each.weight / _restlessness(case, name) for name, each in case.candidates.items()}
    floor = _FLOOR * max([_ORDINARY, *weights.values()])
    return {name: _WEIGHT * math.log(weight / floor + _LEAST) for name, weight in weights.items() if weight}


def _restlessness(case: Case, name: str) -> float:
    """Some things show something new in every storm."""
    return math.sqrt(1 + case.habits.weights.get(name, 0.0) / (case.habits.storms + 2))


def sentence(case: Case, candidate: PossibleCause) -> str:
    kinds = sorted(candidate.weights, key=candidate.weights.__getitem__, reverse=True)
    kind, more = kinds[0], len(kinds) - 3
    within, everywhere = len(candidate.alerts[kind]), case.spread[kind]
    if candidate.name in candidate.alerts[kind] and within == 1:
        where = "only here" if everywhere == 1 else f"here and on {everywhere - 1:,} more"
    else:
        where = f"on {within:,} of its hosts"
        where += " and nowhere else" if within == everywhere else f", and on {everywhere - within:,} more"
    seen = case.habits.times_seen(candidate.name, kind)
    before = f"it was in {plural(seen, 'earlier incident')}" if seen else "it was in no earlier incident"
    rest = [*kinds[1:3], f"{more} more"] if more > 0 else kinds[1:]
    return f"{kind} fired {where}; {before}." + (f" It also shows {in_words(rest)}." if rest else "")
