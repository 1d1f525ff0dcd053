import asyncio
import time

import psutil
import pytest

from knockon.server.forking import encode_in_a_fork
from tests.server.support import event, eventually, serving, skip_ahead


async def test_what_changes_meanwhile_is_not_encoded():
    state = bytearray(b"before" * 100_000)
    asyncio.get_running_loop().call_soon(state.clear)
    assert await encode_in_a_fork(lambda: bytes(state)) == b"before" * 100_000
    assert not state


async def test_a_child_that_fails_or_is_cancelled_gives_no_bytes_and_is_gone():
    children = psutil.Process().children()
    with pytest.raises(ChildProcessError):
        await encode_in_a_fork(lambda: 1 / 0)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(encode_in_a_fork(lambda: time.sleep(600)), 0.05)
    assert set(psutil.Process().children()) <= set(children)


@pytest.mark.limit("encoding a checkpoint")
async def test_a_checkpoint_that_hangs_for_60_s_is_given_up_and_soon_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr("knockon.server.pipeline.FORK_ABOVE_BYTES", -1)
    children = set(psutil.Process().children())
    async with serving(tmp_path) as api:
        with monkeypatch.context() as fault:
            fault.setattr(api.node.scorer, "snapshot", lambda: time.sleep(600))
            await skip_ahead(10)
            (child,) = await eventually(lambda: set(psutil.Process().children()) - children)
        await skip_ahead(50)
        assert child.is_running() and await api.get("/healthz") == {"status": "ok"}
        await skip_ahead(10)
        await eventually(api.node.problems, seconds=5)
        assert await api.call("GET", "/healthz", status=503) == {"status": "failing"}
        assert "took over 60 s" in api.node.problems()[0] and not child.is_running()
        for wait in (120, 10):
            await skip_ahead(wait)
        await eventually(lambda: not api.node.problems(), seconds=60)


async def test_a_state_that_was_saved_by_a_fork_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr("knockon.server.pipeline.FORK_ABOVE_BYTES", -1)
    async with serving(tmp_path) as api:
        await api.post("events", [event("db1", "down")])
        (incident,) = await api.wait_for_items("incidents")
        await api.post(f"incidents/{incident['id']}/acknowledge")
    async with serving(tmp_path) as api:
        assert (await api.get(f"incidents/{incident['id']}"))["acknowledged_by"]
