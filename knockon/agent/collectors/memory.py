"""Memory and swap, in percent used."""

from pathlib import Path

import psutil

from knockon.agent.collectors import cgroup


class Memory:
    def __init__(self, cgroup_root: Path = cgroup.CGROUP_ROOT) -> None:
        usage = cgroup.memory_bytes(cgroup_root)
        self._container = cgroup_root if usage and usage.limit < psutil.virtual_memory().total else None

    def __call__(self) -> dict[str, float]:
        if self._container and (usage := cgroup.memory_bytes(self._container)):
            available, total = usage.limit - usage.used, usage.limit
        else:
            host = psutil.virtual_memory()
            available, total = host.available, host.total
        return {"mem": 100 * (1 - available / total), "mem_available_bytes": available}


def swap() -> dict[str, float]:
    usage = psutil.swap_memory()
    return {"swap": 100 * usage.used / usage.total} if usage.total else {}
