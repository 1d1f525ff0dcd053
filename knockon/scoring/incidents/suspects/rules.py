"""Mined rules lead from its alerts to those of other things, and none leads to them."""

from knockon.core.events import Event
from knockon.scoring.incidents.suspects.case import Case, PossibleCause

_FOR_A_ROOT = 3.0
_AGAINST_AN_EFFECT = 3.0


def log_odds(case: Case) -> dict[str, float]:
    odds: dict[str, float] = {}
    if not (effects := case.effects):
        return odds
    for name, candidate in case.candidates.items():
        if candidate.alerts and all(
            (host, kind) in effects for kind, hosts in candidate.alerts.items() for host in hosts
        ):
            odds[name] = -_AGAINST_AN_EFFECT
    # That one alert of a victim follows another makes it no likelier a cause.
    leading = {
        subject
        for link in case.links
        for cause in link.after
        if (subject := _subject(case, cause)) != _subject(case, link.event)
    }
    for root in case.roots:
        subject = _subject(case, root)
        odds[root.host] = odds[subject] = _FOR_A_ROOT if subject in leading else 0.0
    return odds


def _subject(case: Case, event: Event) -> str:
    return case.subjects.get(event.host, event.host)


def sentence(case: Case, candidate: PossibleCause) -> str:
    own = (each for each in case.roots if each.host in (candidate.name, *candidate.hosts))
    root = next(own)
    effect = next(link.event for link in case.links if root in link.after)
    return f"By a rule, {effect.event} on {effect.host} follows its {root.event}."
