"""People have confirmed it as a cause before, above all of a similar incident."""

import math
from collections import Counter
from typing import NamedTuple

from knockon.scoring.incidents.suspects.case import Case, PossibleCause
from knockon.scoring.incidents.suspects.past import Past, signature

_FOR_A_SIMILAR_INCIDENT = 3.0
_FOR_EACH_DOUBLING = 0.7  # of the times that it was the cause of any


class ConfirmedBefore(NamedTuple):
    past: Past

    def log_odds(self, case: Case) -> dict[str, float]:
        if not self.past.confirmed:
            return {}
        counts = Counter(each.cause for each in self.past.confirmed.values())
        odds = {
            name: _FOR_EACH_DOUBLING * math.log2(1 + counts[name]) for name in case.candidates.keys() & counts
        }
        for name, similarity in self._similarities(case).items():
            odds[name] = odds.get(name, 0.0) + _FOR_A_SIMILAR_INCIDENT * similarity
        return odds

    def sentence(self, case: Case, candidate: PossibleCause) -> str:
        if candidate.name in self._similarities(case):
            return "It was confirmed as the cause of a similar incident."
        return "It was confirmed as the cause of an earlier incident."

    def _similarities(self, case: Case) -> dict[str, float]:
        similar = self.past.similar(signature(case))
        return {each.cause: similarity for similarity, each in reversed(similar) if each.confirmed}
