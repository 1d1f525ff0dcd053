"""Mined rules lead from its alerts to the others, and none leads to them."""

from knockon.core.events import Event
from knockon.scoring.incidents.suspects.case import Case, PossibleCause

_FOR_A_ROOT = 3.0
_AGAINST_AN_EFFECT = 3.0


def log_odds(case: Case) -> dict[str, float]:
    odds: dict[str, float] = {}
    effects = _effects(case)
    for name, candidate in case.candidates.items() if effects else ():
        if candidate.alerts and all(
            (host, kind) in effects for kind, hosts in candidate.alerts.items() for host in hosts
        ):
            odds[name] = -_AGAINST_AN_EFFECT
    for root in roots(case):
        for name in (root.host, case.subjects.get(root.host, root.host)):
            odds[name] = _FOR_A_ROOT
    return odds


def sentence(case: Case, candidate: PossibleCause) -> str:
    own = (each for each in roots(case) if each.host in (candidate.name, *candidate.hosts))
    root = next(own)
    effect = next(link.event for link in case.links if root in link.after)
    return f"By a rule, {effect.event} on {effect.host} follows its {root.event}."


def roots(case: Case) -> list[Event]:
    """The events that explain others and that nothing explains, the earliest first."""
    effects = _effects(case)
    found = {
        each: None for link in case.links for each in link.after if (each.host, each.event) not in effects
    }
    return sorted(found, key=lambda each: each.began)


def _effects(case: Case) -> set[tuple[str, str]]:
    return {(link.event.host, link.event.event) for link in case.links}
