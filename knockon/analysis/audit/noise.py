"""The alerts that fire most, and the longer `for:` that would have quietened each."""

import numpy as np
from msgspec import Struct

from knockon.analysis.audit.firings import Firings
from knockon.engine.arrays import Floats

FLAP_S = 900
"""An alert that fires again this soon after it ended is flapping."""

_HOLDS_S = 60 * np.array([1, 2, 5, 10, 15, 20, 30, 45, 60])
_LONGEST_DELAY_S = 900  # what lasts longer is an outage, and no noise
_WORTH_QUIETENING, _QUIET_ENOUGH = 0.25, 0.8  # shares of the firings


class Hold(Struct):
    for_s: float
    quietened: int  # the firings that would have ended before it passed
    delay_s: float  # that it adds to the others


class NoisyAlert(Struct):
    alertname: str
    firings: int
    pages: int
    series: int
    flaps: int  # firings soon after the last of their series
    usual_duration_s: float | None  # unknown where alerts have no ends
    for_s: float  # as it is now
    suggestion: Hold | None


def noisy_alerts(firings: Firings, causes: set[str]) -> list[NoisyAlert]:
    """Every kind, the most frequent first. `causes` are not held back, as their effects would then page."""
    by_series = np.argsort(firings.series, kind="stable")
    earlier, later = by_series[:-1], by_series[1:]
    last_end = np.where(firings.has_end, firings.end, firings.time)[earlier]
    flaps = np.zeros(len(firings), np.bool_)
    flaps[later] = (firings.series[earlier] == firings.series[later]) & (
        firings.time[later] - last_end <= FLAP_S
    )
    found = []
    for name, rows in firings.by_kind.items():
        lasted = (firings.end[rows] - firings.time[rows])[firings.has_end[rows]]
        for_s = float(np.median(firings.time[rows] - firings.onset[rows]))
        alert = NoisyAlert(
            alertname=name,
            firings=len(rows),
            pages=int(firings.pages[rows].sum()),
            series=len(np.unique(firings.series[rows])),
            flaps=int(flaps[rows].sum()),
            usual_duration_s=float(np.median(lasted)) if len(lasted) else None,
            for_s=for_s,
            suggestion=None if name in causes else _longer_hold(lasted + for_s, for_s, len(rows)),
        )
        found.append(alert)
    return sorted(found, key=lambda alert: (-alert.firings, alert.alertname))


def _longer_hold(held: Floats, for_s: float, firings: int) -> Hold | None:
    """The shortest round hold that quietens most of the firings that any tolerable one would."""
    holds = _HOLDS_S[(for_s < _HOLDS_S) & (for_s + _LONGEST_DELAY_S >= _HOLDS_S)]
    quietened = np.searchsorted(np.sort(held), holds, "right")
    if not len(holds) or quietened[-1] < _WORTH_QUIETENING * firings:
        return None
    best = int(np.argmax(quietened >= _QUIET_ENOUGH * quietened[-1]))
    return Hold(float(holds[best]), int(quietened[best]), float(holds[best] - for_s))
