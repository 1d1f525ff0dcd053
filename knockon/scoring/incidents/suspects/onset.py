"""Its alerts began clearly before the rest."""

from knockon.core.times import format_duration
from knockon.scoring.incidents.suspects.case import Case, PossibleCause

_WEIGHT = 2.0
_CLEAR_LEAD_S = 15.0  # one evaluation of an alerting rule


def log_odds(case: Case) -> dict[str, float]:
    if not case.by_onset or (first := case.by_onset[0].first) is None:
        return {}
    # What often fires alone may just have happened to fire first.
    trust = min(2 * case.habits.company(case.subjects[first.host], first.event), 1.0)
    odds = {}
    for name, each in case.candidates.items():
        if each.first is first:
            lead_s = _lead_s(case, each)
            odds[name] = _WEIGHT * trust * lead_s / (lead_s + _CLEAR_LEAD_S)
    return odds


def sentence(case: Case, candidate: PossibleCause) -> str:
    return f"Its alerts began {format_duration(_lead_s(case, candidate))} before the rest."


def _lead_s(case: Case, candidate: PossibleCause) -> float:
    for each in case.by_onset:
        if each.name not in candidate.hosts and each.first and candidate.first:
            return max(each.first.began - candidate.first.began, 0.0)
    return 0.0
