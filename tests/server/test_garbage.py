import asyncio
import gc
import weakref

from knockon.server import garbage


class Cycle:
    def __init__(self):
        self.itself = self


async def test_a_survivor_is_passed_over_until_the_next_full_collection(monkeypatch):
    monkeypatch.setattr(garbage, "FREEZE_EVERY_S", 0)
    monkeypatch.setattr(garbage, "FREEZES_A_FULL_COLLECTION", 2)
    cycle = Cycle()
    alive, collecting = weakref.ref(cycle), asyncio.create_task(garbage.keep_collections_short())
    try:
        await asyncio.sleep(0)
        del cycle
        await asyncio.sleep(0)
        assert alive()
        await asyncio.sleep(0)
        assert not alive()
    finally:
        collecting.cancel()
        gc.unfreeze()
