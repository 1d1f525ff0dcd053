import asyncio
import time

import psutil
import pytest

from knockon.server.forking import encode_in_a_fork
from tests.server.support import event, serving


async def test_what_changes_meanwhile_is_not_encoded():
    state = bytearray(b"before" * 100_000)
    asyncio.get_running_loop().call_soon(state.clear)
    assert await encode_in_a_fork(lambda: bytes(state)) == b"before" * 100_000
    assert not state


async def test_a_child_that_fails_hangs_or_is_cancelled_gives_no_bytes_and_is_gone(monkeypatch):
    children = psutil.Process().children()
    with pytest.raises(ChildProcessError):
        await encode_in_a_fork(lambda: 1 / 0)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(encode_in_a_fork(lambda: time.sleep(600)), 0.05)
    monkeypatch.setattr("knockon.server.forking.CHILD_WAIT_S", 0.05)
    with pytest.raises(ChildProcessError, match="took over"):
        await encode_in_a_fork(lambda: time.sleep(600))
    assert set(psutil.Process().children()) <= set(children)


async def test_a_state_that_was_saved_by_a_fork_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr("knockon.server.pipeline.FORK_ABOVE_BYTES", -1)
    async with serving(tmp_path) as api:
        await api.post("events", [event("db1", "down")])
        (incident,) = await api.wait_for_items("incidents")
        await api.post(f"incidents/{incident['id']}/acknowledge")
    async with serving(tmp_path) as api:
        assert (await api.get(f"incidents/{incident['id']}"))["acknowledged_by"]
