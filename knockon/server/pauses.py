"""Keeping the event loop's pauses short: for the garbage collector, and for threads that hold the GIL."""

import asyncio
import gc
import sys

FREEZE_EVERY_S = 5
FREEZES_A_FULL_COLLECTION = 360
_THREAD_TURN_S = 0.001  # the loop waits this long after each system call; Python's default is 5 ms


async def keep_pauses_short() -> None:
    """A collection visits every object that is not frozen, so whatever survives one is frozen.

    Reference counts still free a frozen object. One in a cycle waits for the rare full collection.
    """
    sys.setswitchinterval(_THREAD_TURN_S)
    while True:
        gc.unfreeze()
        for _ in range(FREEZES_A_FULL_COLLECTION):
            gc.collect()
            gc.freeze()
            await asyncio.sleep(FREEZE_EVERY_S)
