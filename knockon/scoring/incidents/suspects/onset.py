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
    leads_s = {name: _lead_s(case, each) for name, each in case.candidates.items() if each.first is first}
    return {name: _WEIGHT * trust * lead_s / (lead_s + _CLEAR_LEAD_S) for name, lead_s in leads_s.items()}


def sentence(case: Case, candidate: PossibleCause) -> str:
    return f"Its alerts began {format_duration(_lead_s(case, candidate))} before the rest."


def _lead_s(case: Case, candidate: PossibleCause) -> float:
    rest = next((each.first for each in case.by_onset if each.name not in candidate.hosts), None)
    return max(rest.began - candidate.first.began, 0.0) if rest and candidate.first else 0.0
