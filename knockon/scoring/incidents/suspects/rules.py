"""Mined rules lead from its alerts to the others, and none leads to them."""

from knockon.scoring.incidents.suspects.case import Case, PossibleCause

_FOR_A_ROOT = 3.0
_AGAINST_AN_EFFECT = 3.0


def log_odds(case: Case) -> dict[str, float]:
    odds: dict[str, float] = {}
    effects = case.effects
    for name, candidate in case.candidates.items() if effects else ():
        if candidate.alerts and all(
            (host, kind) in effects for kind, hosts in candidate.alerts.items() for host in hosts
        ):
            odds[name] = -_AGAINST_AN_EFFECT
    for root in case.roots:
        for name in (root.host, case.subjects.get(root.host, root.host)):
            odds[name] = _FOR_A_ROOT
    return odds


def sentence(case: Case, candidate: PossibleCause) -> str:
    own = (each for each in case.roots if each.host in (candidate.name, *candidate.hosts))
    root = next(own)
    effect = next(link.event for link in case.links if root in link.after)
    return f"By a rule, {effect.event} on {effect.host} follows its {root.event}."
