import asyncio

import pytest

from knockon.database import DatabaseError
from testbed.server import event, eventually, serving, webhook


@pytest.mark.parametrize("saving_fails", [False, True])
async def test_a_new_incident_pages_once_it_is_saved_or_cannot_be(tmp_path, saving_fails):
    async with (
        webhook() as (receiver, received),
        serving(tmp_path, notify={"group_wait": 0, "receivers": [receiver]}) as api,
    ):
        transact, disk_answers = api.node.state.transact, asyncio.Event()

        async def slowly(*work):
            await disk_answers.wait()
            if saving_fails:
                raise DatabaseError("the disk is full")
            return await transact(*work)

        api.node.state.transact = slowly
        await api.post("events", [event("db1", "down", lasting=True)])
        await eventually(api.node.notifier.open_alerts)
        await asyncio.sleep(0.3)
        queued = api.node.notifier.outbox.delivery_count()
        disk_answers.set()
        assert not queued
        await eventually(lambda: received, 30)
