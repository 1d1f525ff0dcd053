"""A thing that only holds alerting hosts, and has no alert of its own, is a less likely cause."""

from knockon.scoring.incidents.suspects.case import Candidate, Case, Role

_LOG_ODDS: dict[Role, float] = {"service": 0.0, "machine": -2.0, "other": -3.0}


def log_odds(case: Case) -> dict[str, float]:
    return {
        name: _LOG_ODDS.get(candidate.role, 0.0)
        for name, candidate in case.candidates.items()
        if name not in candidate.hosts
    }


def sentence(case: Case, candidate: Candidate) -> str:
    return f"It holds {len(candidate.hosts):,} of the alerting hosts."
