"""CPU use in percent, and load."""

import os
from pathlib import Path

from knockon.agent.collectors import cgroup
from knockon.agent.collectors.counters import kernel
from knockon.agent.collectors.interface import Rates

_CPUS = os.cpu_count() or 1


class Cpu:
    """Works out shares itself, because psutil's `cpu_percent` keeps a baseline for each thread."""

    def __init__(self, cgroup_root: Path = cgroup.CGROUP_ROOT) -> None:
        self._container = cgroup_root if cgroup.cpu_seconds(cgroup_root) else None
        self._shares = Rates[str]()
        self._container_rates = Rates[str]()

    def __call__(self) -> dict[str, float]:
        total, idle, iowait, steal = kernel.cpu()
        ticks = {"cpu": total - idle - iowait, "cpu_iowait": iowait, "cpu_steal": steal}
        values = {name: min(100 * share, 100) for name, share in self._shares(ticks, now=total).items()}
        if self._container and (usage := cgroup.cpu_seconds(self._container)):
            values.pop("cpu", None)
            for name, cpus in self._container_rates({"cpu": usage.used}).items():
                values[name] = min(100 * cpus / min(usage.limit, _CPUS), 100)
        return values


def load() -> dict[str, float]:
    last_minute = kernel.load()
    return {"load": last_minute, "load_per_cpu": last_minute / _CPUS}
