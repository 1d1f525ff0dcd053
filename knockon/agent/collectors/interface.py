"""What collectors have in common."""

import time
from collections.abc import Callable, Hashable, Mapping
from operator import sub
from typing import Generic, NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)

Collector = Callable[[], Mapping[str, float]]
"""Returns the attributes that it could read, or raises."""


class Rates(Generic[Key]):
    """Turns counters into rates a second.

    A counter that is new, or has fallen because it wrapped or was reset, has no rate that time.

    >>> rates = Rates()
    >>> [rates({"sent": count}, now) for now, count in enumerate([10, 30, 4, 9])]
    [{}, {'sent': 20.0}, {}, {'sent': 5.0}]
    """

    def __init__(self) -> None:
        self._counters: Mapping[Key, float] = {}
        self._time = 0.0

    def __call__(self, counters: Mapping[Key, float], now: float | None = None) -> dict[Key, float]:
        now = time.monotonic() if now is None else now
        before, seconds = self._counters, now - self._time
        self._counters, self._time = counters, now
        return {
            key: (count - before[key]) / seconds
            for key, count in counters.items()
            if key in before and count >= before[key] and seconds > 0
        }


class DeviceRates:
    """The same for a row of counters from each device. Gives a column for each counter, ready to be summed.

    Rates come before sums, so that a device that appears, goes or is reset does not look like traffic.
    """

    def __init__(self) -> None:
        self._rows: Mapping[str, tuple[int, ...]] = {}
        self._time = 0.0

    def __call__(self, rows: Mapping[str, tuple[int, ...]]) -> list[tuple[float, ...]]:
        now = time.monotonic()
        before, seconds = self._rows, now - self._time
        self._rows, self._time = rows, now
        steps = [list(map(sub, row, before[name])) for name, row in rows.items() if name in before]
        return list(zip(*([step / seconds for step in row] for row in steps if min(row) >= 0), strict=True))


class Measures(NamedTuple):
    """What some other program printed."""

    gauges: dict[str, float]
    counters: dict[str, float]

    def attributes(self, prefix: str, rates: Rates[str]) -> dict[str, float]:
        return {f"{prefix}_{name}": value for name, value in (rates(self.counters) | self.gauges).items()}
