"""How much memory a job may plan on."""

import functools
import re
import time
from pathlib import Path

import psutil

from knockon.core.errors import InputError

_CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def memory_budget(size: str | int | None = None) -> int:
    """Bytes: the size given or, by default, half of what the machine and the container leave free.

    >>> memory_budget("1.5 GiB"), memory_budget("200m")
    (1610612736, 209715200)
    """
    if size is None:
        return _free_bytes(int(time.monotonic())) // 2
    if not (parts := re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt]?)i?b?", str(size).strip().lower())):
        raise InputError(f"{size!r} is not a size: write it like 500MB or 4GB")
    return int(float(parts[1]) * 1024 ** " kmgt".index(parts[2] or " "))


@functools.lru_cache(maxsize=1)
def _free_bytes(second: int) -> int:
    """Read once a second at most: reading takes as long as a small job."""
    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available]
    for path in _CGROUP_LIMITS:
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            free.append(int(limit) - used.rss)
    if psutil.LINUX and (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free.append(address_space - used.vms)
    return min(free)
