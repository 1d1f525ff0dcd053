import asyncio
import gc
import weakref

from knockon.server import runtime


class Cycle:
    def __init__(self):
        self.itself = self


async def test_a_survivor_is_passed_over_until_the_next_full_collection(monkeypatch):
    monkeypatch.setattr(runtime, "FREEZE_EVERY_S", 0)
    monkeypatch.setattr(runtime, "FREEZES_A_FULL_COLLECTION", 2)
    monkeypatch.setattr("sys.setswitchinterval", lambda seconds: None)
    monkeypatch.setattr("pyarrow.set_memory_pool", lambda pool: None)
    cycle = Cycle()
    alive, collecting = weakref.ref(cycle), asyncio.create_task(runtime.tune_runtime())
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
