"""Tuning the server's process: short pauses for the event loop, and memory that is given back."""

import asyncio
import gc
import sys

import pyarrow as pa

FREEZE_EVERY_S = 5
FREEZES_A_FULL_COLLECTION = 360
_NEW_OBJECTS = 20_000  # between collections; at Python's 700, they slow scoring by a tenth or more
_THREAD_TURN_S = 0.001  # the loop waits this long after each system call; Python's default is 5 ms


async def tune_runtime() -> None:
    """A collection visits every object that is not frozen, so whatever survives one is frozen.

    Reference counts still free a frozen object. One in a cycle waits for the rare full collection.
    """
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
