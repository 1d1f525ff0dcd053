"""A daemon's state folder."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from knockon.core.errors import KnockonError


def default_state(role: str) -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "knockon" / role


def state_folder(role: str, given: str | None) -> Path:
    """The folder that a daemon uses with this `--state`."""
    return Path(given).expanduser() if given else default_state(role)


@contextmanager
def own_folder(folder: Path) -> Iterator[None]:
    """Make a state folder, and keep other processes from running on it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        try:
            _lock(lock.fileno())
        except (BlockingIOError, PermissionError):
            raise KnockonError(f"{folder} is in use by another knockon; give each its own --state") from None
        yield


def free_bytes(path: Path) -> float:
    """The room on a file's disk, or infinity where the file system does not say."""
    try:
        if sys.platform == "win32":
            import shutil  # With its compressors, it would add half a megabyte to every agent.

            return shutil.disk_usage(path.parent).free
        disk = os.statvfs(path)
    except OSError:
        return math.inf
    return disk.f_bavail * disk.f_frsize if disk.f_blocks else math.inf


def _lock(descriptor: int) -> None:
    """Fails at once if another process holds the lock. The system frees it when its holder dies."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
