"""People confirmed it as the cause of a similar incident, or confirmed things that showed the same alerts."""

from typing import NamedTuple

from knockon.core.times import format_time
from knockon.scoring.incidents.suspects.case import Candidate, Case
from knockon.scoring.incidents.suspects.past import Past, PastIncident, signature

_FOR_THE_SAME_THING = 4.0


class ConfirmedBefore(NamedTuple):
    past: Past

    def log_odds(self, case: Case) -> dict[str, float]:
        return {
            name: _FOR_THE_SAME_THING * similarity for name, (similarity, _) in self._closest(case).items()
        }

    def sentence(self, case: Case, candidate: Candidate) -> str:
        _, earlier = self._closest(case)[candidate.name]
        return f"It was confirmed as the cause of a similar incident, at {format_time(earlier.time)}."

    def _closest(self, case: Case) -> dict[str, tuple[float, PastIncident]]:
        if not self.past.confirmed:
            return {}
        similar = self.past.similar(signature(case))
        return {each.cause: (similarity, each) for similarity, each in reversed(similar) if each.confirmed}
