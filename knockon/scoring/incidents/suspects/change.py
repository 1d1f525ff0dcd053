"""A change to it came just before."""

from knockon.core.events import Event
from knockon.core.things import places_of
from knockon.core.times import format_duration
from knockon.scoring.incidents.changes import may_cause
from knockon.scoring.incidents.suspects.case import Case, PossibleCause

_WEIGHT = 5.0
_HALF_S = 600.0  # a change this long before counts half
_AFTER_THE_FIRST_ALERT = 0.3  # how much one counts that may be an attempt at a cure


def log_odds(case: Case) -> dict[str, float]:
    odds: dict[str, float] = {}
    for change in case.changes:
        if (weight := _weigh(case, change)) > odds.get(name := target(case, change), 0.0):
            odds[name] = weight
    return odds


def sentence(case: Case, candidate: PossibleCause) -> str:
    change = likeliest(case, candidate)
    assert change is not None
    lead_s = _lead_s(case, change)
    when = f"{format_duration(abs(lead_s))} {'before' if lead_s >= 0 else 'after'}"
    return f"{change.event} came {when} the first alert."


def likeliest(case: Case, candidate: PossibleCause) -> Event | None:
    """The change to the thing that best fits the alerts, if any does."""
    own = [each for each in case.changes if target(case, each) == candidate.name and _weigh(case, each)]
    return max(own, key=lambda each: _weigh(case, each), default=None)


def target(case: Case, change: Event) -> str:
    """What was changed: its host if that alerts, or else its service."""
    return change.host if change.host in case.subjects else places_of(change.host, change.labels).subject


def _first_alert(case: Case, change: Event) -> Event | None:
    """Of what was changed or, if that is quiet, of all."""
    changed = case.candidates.get(target(case, change))
    return (changed and changed.first) or next((each.first for each in case.by_onset), None)


def _lead_s(case: Case, change: Event) -> float:
    return first.began - change.began if (first := _first_alert(case, change)) else 0.0


def _weigh(case: Case, change: Event) -> float:
    if (first := _first_alert(case, change)) is None or not may_cause(change, first):
        return 0.0
    lead_s = _lead_s(case, change)
    return _WEIGHT * (_HALF_S / (_HALF_S + lead_s) if lead_s >= 0 else _AFTER_THE_FIRST_ALERT)
