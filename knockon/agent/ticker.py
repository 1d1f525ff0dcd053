"""When to sample, by a monotonic clock, so that setting the time of day does not disturb it."""

from collections.abc import Mapping

from knockon.core.globs import glob_matcher

_EARLY_S = 0.02  # Things due this close together share one wake-up.


class Ticker:
    """Due at once, and then every `interval`. Turns that were missed, as in a suspended machine, are skipped.

    >>> ticker = Ticker(5, start=0)
    >>> [now for now in (0, 1, 5, 6, 61, 62, 65) if ticker.take(now)]
    [0, 5, 61, 65]
    """

    def __init__(self, interval: float, start: float) -> None:
        self._interval = interval
        self.due = start

    def take(self, now: float) -> bool:
        """Whether it is due. If so, `due` moves to the next turn."""
        late = now + _EARLY_S - self.due
        if late >= 0:
            self.due += (1 + late // self._interval) * self._interval
        return late >= 0


class Feed:
    """Which attributes to send and how often, by the host's settings or by a monitoring request."""

    def __init__(self, attributes: tuple[str, ...], ticker: Ticker) -> None:
        self._wants = None if attributes == ("*",) else glob_matcher(attributes)
        self.ticker = ticker

    def select(self, values: Mapping[str, float]) -> Mapping[str, float]:
        if self._wants is None:
            return values
        return {name: value for name, value in values.items() if self._wants(name)}
