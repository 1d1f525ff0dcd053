"""Named processes: how many run, their CPU in percent of one core, and their resident memory."""

from collections.abc import Sequence
from contextlib import suppress

import psutil

from knockon.agent.collectors.interface import Rates
from knockon.agent.settings import ProcessSettings
from knockon.core.globs import matches_any


class Processes:
    def __init__(self, groups: Sequence[ProcessSettings]) -> None:
        self._globs = {f"process_{group.name}": group.match or group.name for group in groups}
        self._rates = Rates[tuple[str, int]]()

    def __call__(self) -> dict[str, float]:
        values = {f"{group}_{what}": 0.0 for group in self._globs for what in ("count", "cpu", "rss_bytes")}
        cpu_seconds = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error), process.oneshot():  # It may end while it is being read.
                for group, glob in self._globs.items():
                    if matches_any(process.name(), [glob]) and process.status() != psutil.STATUS_ZOMBIE:
                        values[f"{group}_count"] += 1
                        values[f"{group}_rss_bytes"] += process.memory_info().rss
                        cpu_seconds[group, process.pid] = sum(process.cpu_times()[:2])
        for (group, _), rate in self._rates(cpu_seconds).items():
            values[f"{group}_cpu"] += 100 * rate
        return values
