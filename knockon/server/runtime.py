"""Tuning the server's process: short pauses for the event loop, and memory that is given back."""

import asyncio
import ctypes
import gc
import platform
import sys

from knockon.core.imports import RefuseModules

FREEZE_EVERY_S = 5
FREEZES_A_FULL_COLLECTION = 360
_NEW_OBJECTS = 20_000  # between collections; at Python's 700, they slow scoring by a tenth or more
_THREAD_TURN_S = 0.001  # the loop waits this long after each system call; Python's default is 5 ms
_M_ARENA_MAX = -8  # as in mallopt(3)

# pyarrow loads each of these if it can, and does without it otherwise. Together they take 40 MiB.
_UNUSED_MODULES = ("pandas", "pyarrow._azurefs", "pyarrow._gcsfs")


def prepare_process() -> None:
    """Call it before the rest of the server is imported."""
    sys.meta_path.insert(0, RefuseModules(*_UNUSED_MODULES))
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each thread's heap keeps its largest checkpoint or upload for good.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


async def tune_runtime() -> None:
    """A collection visits every object that is not frozen, so whatever survives one is frozen.

    Reference counts still free a frozen object. One in a cycle waits for the rare full collection.
    """
    import pyarrow as pa  # only after `prepare_process`

    sys.setswitchinterval(_THREAD_TURN_S)
    gc.set_threshold(_NEW_OBJECTS)
    # With one allocator for Arrow, SQLite and Python, one call returns what any of them has freed.
    pa.set_memory_pool(pool := pa.system_memory_pool())
    while True:
        gc.unfreeze()
        for _ in range(FREEZES_A_FULL_COLLECTION):
            gc.collect()
            gc.freeze()
            pool.release_unused()
            await asyncio.sleep(FREEZE_EVERY_S)
