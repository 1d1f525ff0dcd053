"""A daemon's state folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from knockon.core.errors import KnockonError


def default_state(role: str) -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "knockon" / role


@contextmanager
def own_folder(folder: Path) -> Iterator[None]:
    """Make a state folder, and keep other processes from running on it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KnockonError(f"{folder} is in use by another knockon; give each its own --state") from None
        yield
