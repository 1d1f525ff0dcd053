"""CPU use in percent, and load."""

import os
from pathlib import Path

import psutil

from knockon.agent.collectors import cgroup
from knockon.agent.collectors.interface import Rates

_CPUS = os.cpu_count() or 1


class Cpu:
    """Works out shares itself, because psutil's `cpu_percent` keeps a baseline for each thread."""

    def __init__(self, cgroup_root: Path = cgroup.CGROUP_ROOT) -> None:
        self._container = cgroup_root if cgroup.cpu_seconds(cgroup_root) else None
        self._rates = Rates[str]()
        self._container_rates = Rates[str]()

    def __call__(self) -> dict[str, float]:
        times = psutil.cpu_times()._asdict()
        # A guest's time is also counted as the user's, and `iowait` is known to fall now and then.
        waiting = times["idle"] + times.get("iowait", 0)
        total = sum(times.values()) - times.get("guest", 0) - times.get("guest_nice", 0)
        counters = {
            "cpu": total - waiting,
            "cpu_iowait": times.get("iowait", 0),
            "cpu_steal": times.get("steal", 0),
        }
        rates = self._rates({name: round(seconds, 3) for name, seconds in counters.items()}, now=total)
        values = {name: min(100 * share, 100) for name, share in rates.items()}
        if self._container and (usage := cgroup.cpu_seconds(self._container)):
            values.pop("cpu", None)
            for name, cpus in self._container_rates({"cpu": usage.used}).items():
                values[name] = min(100 * cpus / min(usage.limit, _CPUS), 100)
        return values


def load() -> dict[str, float]:
    last_minute = os.getloadavg()[0]
    return {"load": last_minute, "load_per_cpu": last_minute / _CPUS}
