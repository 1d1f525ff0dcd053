"""Teaching a replay the causes of past faults, each only once it could have been known."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from knockon.core.alerts import Incident, KnownCause
from knockon.scoring.scorer import LiveScorer
from knockon.scoring.update import Update


@dataclass
class _Fault:
    cause: KnownCause
    incident: Incident | None = None  # of those that have closed, the one with most of its alerts
    alerts: int = 0


class PendingCauses:
    """A fault's incident is the one that holds most of the alerts of its period."""

    def __init__(self, causes: Iterable[KnownCause]) -> None:
        self.counts: Counter[str] = Counter()  # of the causes, and of those that the suspects had named
        self._ahead = [_Fault(cause) for cause in sorted(causes, key=lambda cause: -cause.start)]
        self.counts["given"] = len(self._ahead)
        self._begun: list[_Fault] = []
        self._set_due()

    def learn(self, update: Update, scorer: LiveScorer, now: float) -> None:
        """Take the incidents that have closed by now."""
        while self._ahead and self._ahead[-1].cause.start <= now:
            self._begun.append(self._ahead.pop())
        closed = [alert for alert in update.resolved if isinstance(alert, Incident)]
        for fault in list(self._begun) if closed else ():
            for incident in closed:
                if (alerts := _alerts_within(incident, fault.cause)) > fault.alerts:
                    fault.incident, fault.alerts = incident, alerts
            unclosed = (group.incident for group in scorer.incidents.lifecycle.groups)
            if fault.cause.end < now and all(
                _alerts_within(each, fault.cause) <= fault.alerts for each in unclosed
            ):
                self._begun.remove(fault)
                if fault.incident:
                    self._confirm(fault.incident, fault.cause.name, scorer)
        self._set_due()

    def _confirm(self, incident: Incident, name: str, scorer: LiveScorer) -> None:
        named, copy = [suspect.name for suspect in incident.suspects], replace(incident)
        scorer.confirm(copy, name, "The file of causes")  # a copy: what is printed stays unaided
        cause = copy.confirmed  # as the incident spells it
        self.counts.update({"causes": 1, "first": cause in named[:1], "among three": cause in named[:3]})

    def _set_due(self) -> None:
        """Before `due`, there is nothing to learn."""
        ends = [fault.cause.end for fault in (*self._begun, *self._ahead[-1:])]
        self.due = min(ends, default=math.inf)


def _alerts_within(incident: Incident, cause: KnownCause) -> int:
    if incident.time > cause.end:
        return 0
    return sum(cause.start <= event.began <= cause.end for event in incident.events)
