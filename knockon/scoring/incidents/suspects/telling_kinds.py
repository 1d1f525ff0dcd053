"""Its alerts are of kinds that confirmed causes have shown, and their victims have not."""

import math
from typing import NamedTuple

from knockon.scoring.incidents.suspects.case import Case, PossibleCause
from knockon.scoring.incidents.suspects.past import Past

_WEIGHT = 2.0
_USUAL_SHARE = 0.1  # of the hosts that show a kind belong to the cause
_PRIOR_INCIDENTS = 5


class TellingKinds(NamedTuple):
    past: Past

    def log_odds(self, case: Case) -> dict[str, float]:
        if not self.past.confirmed:
            return {}
        lifts, odds = {kind: self._lift(kind) for kind in case.spread}, {}
        for name, candidate in case.candidates.items():
            if total := sum(candidate.weights.values()):
                lifted = sum(weight * lifts[kind] for kind, weight in candidate.weights.items())
                odds[name] = _WEIGHT * math.log(lifted / total)
        return odds

    def sentence(self, case: Case, candidate: PossibleCause) -> str:
        kind = max(candidate.weights, key=lambda kind: candidate.weights[kind] * self._lift(kind))
        return f"In incidents whose cause was confirmed, {kind} has pointed at the cause."

    def _lift(self, kind: str) -> float:
        on_the_cause = self.past.on_the_cause.get(kind, 0.0) + _USUAL_SHARE * _PRIOR_INCIDENTS
        return on_the_cause / (self.past.shown.get(kind, 0.0) + _PRIOR_INCIDENTS) / _USUAL_SHARE
