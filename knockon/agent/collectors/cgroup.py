"""A container's limits, from cgroups of either version.

Only the top of the hierarchy is read. Inside a container that is the container's own group; on a host it has
no limits, so a limit on the agent's service is not mistaken for the host's size.
"""

from pathlib import Path
from typing import NamedTuple

CGROUP_ROOT = Path("/sys/fs/cgroup")


class Usage(NamedTuple):
    used: float
    limit: float


def memory_bytes(root: Path) -> Usage | None:
    """Use without the page cache that could be given back, as `docker stats` counts it."""
    if (root / "memory.max").exists():
        limit, used, cache = "memory.max", "memory.current", "inactive_file"
    elif (root / "memory" / "memory.limit_in_bytes").exists():
        root = root / "memory"
        limit, used, cache = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"
    else:
        return None
    if (most := _words(root / limit)[0]) == "max":
        return None
    return Usage(int(_words(root / used)[0]) - _field(root / "memory.stat", cache), int(most))


def cpu_seconds(root: Path) -> Usage | None:
    """CPU seconds used so far, and how many are allowed a second."""
    if (root / "cpu.max").exists():
        quota, period = _words(root / "cpu.max")
        if quota != "max":
            return Usage(_field(root / "cpu.stat", "usage_usec") / 1e6, int(quota) / int(period))
    elif (root / "cpu" / "cpu.cfs_quota_us").exists():
        quota, period = (_words(root / "cpu" / f"cpu.cfs_{name}_us")[0] for name in ("quota", "period"))
        if quota != "-1":
            return Usage(int(_words(root / "cpuacct" / "cpuacct.usage")[0]) / 1e9, int(quota) / int(period))
    return None


def _words(path: Path) -> list[str]:
    return path.read_text().split()


def _field(path: Path, name: str) -> int:
    words = _words(path)
    return int(words[words.index(name) + 1])
