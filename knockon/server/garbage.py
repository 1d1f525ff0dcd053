"""Keeping the garbage collector's pauses short while the scorer holds many events."""

import asyncio
import gc

FREEZE_EVERY_S = 5
FREEZES_A_FULL_COLLECTION = 360


async def keep_collections_short() -> None:
    """A collection visits every object that is not frozen, so whatever survives one is frozen.

    Reference counts still free a frozen object. One in a cycle waits for the rare full collection.
    """
    while True:
        for _ in range(FREEZES_A_FULL_COLLECTION):
            gc.collect()
            gc.freeze()
            await asyncio.sleep(FREEZE_EVERY_S)
        gc.unfreeze()
