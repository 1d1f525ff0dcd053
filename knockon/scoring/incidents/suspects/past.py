"""Past incidents and their causes, found by how alike their alerts are."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from heapq import nlargest

from msgspec import Struct

from knockon.scoring.incidents.suspects.case import Case

Signature = dict[tuple[str, str], float]
"""An incident's most telling alerts, by thing and kind. Their weights are a vector of length 1."""

_MOST_FEATURES = 24
_PRIOR_INCIDENTS = 5
_MOST_KINDS = 200
_MOST_KEPT = 1000  # of those with a confirmed cause, and as many without
_LEAST_SIMILAR = 0.2


class PastIncident(Struct, eq=False, gc=False):
    id: str
    time: float
    title: str
    cause: str
    confirmed: bool
    signature: Signature
    shares: dict[
        str, float
    ] = {}  # if it is confirmed: of the hosts that showed each kind, those of the cause


class Past:
    def __init__(self) -> None:
        self.confirmed: dict[str, PastIncident] = {}
        self.unconfirmed: dict[str, PastIncident] = {}
        self.silent = 0  # confirmed causes that raised no alert
        # By kind: the confirmed incidents that showed it, and the sum of their `shares`.
        self.shown: defaultdict[str, float] = defaultdict(float)
        self.on_the_cause: defaultdict[str, float] = defaultdict(float)
        self._by_feature: defaultdict[tuple[str, str], dict[PastIncident, float]] = defaultdict(dict)

    def all(self) -> list[PastIncident]:
        return [*self.confirmed.values(), *self.unconfirmed.values()]

    def add(self, incidents: Iterable[PastIncident]) -> None:
        for incident in incidents:
            for kept in (self.confirmed, self.unconfirmed):
                self._drop(kept, incident.id)
            kept = self.confirmed if incident.confirmed else self.unconfirmed
            kept[incident.id] = incident
            self._count(incident, 1)
            for feature, weight in incident.signature.items():
                self._by_feature[feature][incident] = weight
            if len(kept) > _MOST_KEPT:
                self._drop(kept, next(iter(kept)))

    def similar(self, alerts: Signature) -> list[tuple[float, PastIncident]]:
        """With their cosines, the most alike first."""
        cosines: defaultdict[PastIncident, float] = defaultdict(float)
        for feature, weight in alerts.items():
            for incident, theirs in self._by_feature.get(feature, {}).items():
                cosines[incident] += weight * theirs
        found = [(min(cosine, 1.0), each) for each, cosine in cosines.items() if cosine >= _LEAST_SIMILAR]
        return sorted(found, key=lambda pair: (-pair[0], -pair[1].time))

    def silent_causes(self, case: Case) -> dict[str, float]:
        """The chance of each thing that has caused incidents among these things without raising an alert."""
        if not self.silent:
            return {}
        near = [
            each
            for each in self.confirmed.values()
            if any(name in case.candidates for name, _ in each.signature)
        ]
        counts = Counter(each.cause for each in near if not each.shares)
        return {name: count / (len(near) + _PRIOR_INCIDENTS) for name, count in counts.items()}

    def _count(self, incident: PastIncident, times: int) -> None:
        self.silent += times * (incident.confirmed and not incident.shares)
        for kind, share in incident.shares.items():
            self.shown[kind] += times
            self.on_the_cause[kind] += times * share

    def _drop(self, kept: dict[str, PastIncident], incident_id: str) -> None:
        if incident := kept.pop(incident_id, None):
            self._count(incident, -1)
            for feature in incident.signature:
                del self._by_feature[feature][incident]
                if not self._by_feature[feature]:
                    del self._by_feature[feature]


def shares_of(case: Case, cause: str) -> dict[str, float]:
    """Nothing can be learned of the kinds from a cause that raised no alert."""
    alerts = case.candidate(cause).alerts
    kinds = list(dict.fromkeys((*alerts, *case.spread)))[:_MOST_KINDS] if alerts else []
    return {kind: len(alerts.get(kind, ())) / case.spread[kind] for kind in kinds}


def signature(case: Case) -> Signature:
    weights = {
        (name, kind): weight
        for name, candidate in case.candidates.items()
        if candidate.role != "other"
        for kind, weight in candidate.weights.items()
    }
    top = nlargest(_MOST_FEATURES, weights.items(), key=lambda item: item[1])
    length = math.hypot(*(weight for _, weight in top))
    return {feature: weight / length for feature, weight in top}
