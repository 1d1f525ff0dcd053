"""The distribution of a rule's lag."""

import math

from knockon.core.rules import Lag

_P90_IN_SIGMAS = 1.2816
_LEAST_SIGMA = 0.25
_OUTLIERS = 0.03  # the share of lags taken to fall anywhere in the window


class LagCurve:
    """A log-normal through a rule's three quantiles, with a width of its own on each side."""

    __slots__ = ("_early", "_floor", "_late", "_middle", "_share")

    def __init__(self, lag: Lag | None, window_s: float) -> None:
        self._share = 1 - _OUTLIERS if lag else 0.0
        self._floor = (1 - self._share) / window_s
        low, self._middle, high = map(math.log1p, (lag.p10, lag.p50, lag.p90) if lag else (0, 0, 0))
        self._early = max((self._middle - low) / _P90_IN_SIGMAS, _LEAST_SIGMA)
        self._late = max((high - self._middle) / _P90_IN_SIGMAS, _LEAST_SIGMA)

    def density(self, lag_s: float) -> float:
        offset = math.log1p(lag_s) - self._middle
        sigma = self._early if offset < 0.0 else self._late
        sigmas = offset / sigma
        bell = math.exp(-0.5 * sigmas * sigmas) / (math.sqrt(math.tau) * sigma * (lag_s + 1.0))
        return self._floor + self._share * bell

    def share_below(self, lag_s: float) -> float:
        offset = math.log1p(lag_s) - self._middle
        sigmas = offset / (self._early if offset < 0.0 else self._late)
        return self._floor * lag_s + self._share * (1 + math.erf(sigmas / math.sqrt(2))) / 2
