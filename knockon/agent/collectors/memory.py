"""Memory and swap, in percent used."""

from pathlib import Path

from knockon.agent.collectors import cgroup
from knockon.agent.collectors.counters import kernel


class Memory:
    def __init__(self, cgroup_root: Path = cgroup.CGROUP_ROOT) -> None:
        usage = cgroup.memory_bytes(cgroup_root)
        self._container = cgroup_root if usage and usage.limit < kernel.memory().total else None

    def __call__(self) -> dict[str, float]:
        host = kernel.memory()
        total, available = float(host.total), float(host.available)
        if self._container and (usage := cgroup.memory_bytes(self._container)):
            total, available = usage.limit, usage.limit - usage.used
        values = {"mem": 100 * (1 - available / total), "mem_available_bytes": available}
        if host.swap_total:
            values["swap"] = 100 * (1 - host.swap_free / host.swap_total)
        return values
