"""A collector that may block, in a thread of its own."""

import asyncio
import math
from collections import Counter
from collections.abc import Mapping

from knockon.agent.collectors.interface import Collector
from knockon.core.daemon import Trouble, in_background
from knockon.core.names import attribute_name

_EARLY_S = 0.05


class Background:
    """One read at a time, so a hung one costs one thread. A result stands until the next is overdue.

    `failed` and `timed_out` are the attributes that stand for the collector's own when it gives none.
    """

    def __init__(
        self,
        name: str,
        collector: Collector,
        every: float,
        timeout: float,
        failed: Mapping[str, float] = {},
        timed_out: Mapping[str, float] = {},
    ) -> None:
        self._failed, self._timed_out = failed, timed_out
        self._collector = collector
        self._every = every
        self._timeout = timeout
        self._trouble = Trouble(f"collector {name}")
        self._started = -math.inf
        self._reading: asyncio.Future[Mapping[str, float]] | None = None
        self._values: Mapping[str, float] = {}

    def start_if_due(self, now: float) -> asyncio.Future[Mapping[str, float]] | None:
        self._take_result()
        if self._reading or now + _EARLY_S < self._started + self._every:
            return None
        self._started = now
        self._reading = in_background(self._read)
        return self._reading

    def latest(self, now: float) -> Mapping[str, float]:
        self._take_result()
        if self._reading and now > self._started + self._timeout:
            self._trouble.report(f"no answer in {self._timeout:g} s")
            self._values = self._timed_out
        return self._values

    def _take_result(self) -> None:
        if self._reading and self._reading.done():
            self._values, self._reading = self._reading.result(), None

    def _read(self) -> Mapping[str, float]:
        values: Mapping[str, float]
        try:
            numbers = ((name, float(value)) for name, value in self._collector().items() if value is not None)
            named = [(attribute_name(name), value) for name, value in numbers if math.isfinite(value)]
            if len(values := dict(named)) < len(named):
                shared = Counter(name for name, _ in named).most_common(1)[0][0]
                self._trouble.report(f"several readings are named {shared}, and only the last is kept")
            else:
                self._trouble.clear()
        except (Exception, SystemExit) as error:  # A plug-in can raise anything.
            self._trouble.report(error)
            values = self._timed_out if isinstance(error, TimeoutError) else self._failed
        return values
