"""An admin node's limits, at their real size."""

import asyncio
import threading
import time
from contextlib import aclosing

import pytest

from knockon.agent.thresholds import DEFAULT_THRESHOLDS
from knockon.aggregator.node import AdminNode
from knockon.core import wire
from knockon.core.events import Event
from knockon.core.link import MAX_LINK_MESSAGE_BYTES, Status
from knockon.core.requests import MonitoringRequest, Orders
from knockon.core.thresholds import Threshold
from knockon.database import DatabaseError
from knockon.store import Store
from testbed.daemons import Daemons, eventually, stored_records
from tests.aggregator.support import admin_settings, batch, client_of, deliver, open_site

MIB = 2**20


@pytest.fixture
def mosquitto(tmp_path):
    with Daemons(tmp_path) as daemons:
        yield daemons.mosquitto()[1]


def padded(message, size):
    """A key that no reader knows brings it to that size."""
    return wire.encode(message | {"x": bytes(size - len(wire.encode(message | {"x": bytes(2**16)})) + 2**16)})


def batch_of(size, seq=1, name="large"):
    """One event. A reader skips fields past the last that it knows."""

    def body(padding):
        return wire.encode([[1, name, "warning", None, False, None, {}, {}, bytes(padding)]])

    return wire.Batch("events", 7, seq, body(size - len(body(2**16)) + 2**16))


@pytest.mark.limit("an event's or host's name, from an agent", "an event's time, from an agent or `emit`")
async def test_a_name_or_a_time_past_its_limit_is_refused_and_spoils_no_other_batch(tmp_path):
    events = [
        (0, "é" * 256),
        (1, "é" * 257),
        (-1, "early"),
        (wire.LAST_TIME + 1, "late"),
        (wire.LAST_TIME, "last"),
    ]
    batches = [wire.Batch("events", 7, seq, wire.encode([event])) for seq, event in enumerate(events, 1)]
    async with open_site(tmp_path) as site, client_of(site) as client:
        await client.publish(wire.UP + "h" * 257, wire.encode(wire.Parcel(1, 0, batches)))
        ack = await deliver(client, *batches, host="h" * 256)
        assert (len(ack.refused), site.metric("refused_total")["malformed"]) == (3, 4)
    assert "length <= 256" in ack.refused[0]
    assert stored_records(tmp_path / "store") == {("h" * 256, "é" * 256): 1, ("h" * 256, "last"): 1}


@pytest.mark.limit("an MQTT message")
async def test_a_message_or_its_batches_past_their_size_are_refused_and_counted(tmp_path):
    async with open_site(tmp_path) as site, client_of(site) as client:
        for number, (size, batches_size) in enumerate(
            [(4 * MIB + 1, MIB), (4 * MIB, MIB + 1), (4 * MIB, MIB)]
        ):
            parcel = {"id": number, "sent": 0, "batches": [batch_of(batches_size)]}
            await client.publish(wire.UP + "db1", padded(parcel, size))
        assert wire.decode_answer((await anext(client.messages)).payload) == wire.Ack(2)
        assert (site.metric("refused_total")["oversized"], site.metric("events_total")) == (2, 1)


@pytest.mark.limit("the requests for one host")
async def test_requests_too_large_for_a_message_are_not_sent_and_hold_up_no_event(tmp_path):
    def orders(mib):
        thresholds = tuple(Threshold(attribute=f"{n:01000}", above=1) for n in range(1000))
        return Orders(
            requests=tuple(MonitoringRequest(id=f"r{n}", thresholds=thresholds) for n in range(mib))
        )

    async with open_site(tmp_path) as site, site.agent(heartbeat=0.2) as agent:
        site.node.order(orders(4))
        await eventually(lambda: site.heartbeat("requests") == ("r0", "r1", "r2", "r3"))
        site.node.order(orders(5))
        assert "more than 4 MiB" in (await eventually(site.node.problems))[0]
        agent.report([wire.Occurrence(1, "a")])
        await eventually(lambda: site.events)
        assert site.metric("refused_total").total() == 0
        site.node.order(Orders())
        await eventually(lambda: site.heartbeat("requests") == () and not site.node.problems())


@pytest.mark.limit("hosts at one admin node")
@pytest.mark.heavy
async def test_a_node_takes_20_000_hosts_can_tell_a_super_node_of_them_and_refuses_the_next(
    tmp_path, mosquitto
):
    held = tuple(wire.Held(f"a_rare_kind_of_event_{n}", 1, 1, 1e9, 1e9) for n in range(30))
    heartbeat = wire.Heartbeat(
        interval_s=3600, thresholds=DEFAULT_THRESHOLDS, holdings=wire.Holdings(5, 60, 86400, held)
    )
    parcel = wire.encode(wire.Parcel(1, time.time(), [batch(1, "a")], heartbeat))
    async with open_site(tmp_path, broker=mosquitto) as site, client_of(site) as client:
        for number in range(20_001):
            await client.publish(f"{wire.UP}host{number}", parcel)
        await eventually(lambda: len(client.messages) == 20_000, seconds=170)
        assert (site.metric("hosts"), site.metric("refused_total")["overloaded"]) == (20_000, 1)
        told = 0
        async with aclosing(site.node.follow(2**62)) as messages:
            while told < 20_000:
                status = await anext(messages)
                assert isinstance(status, Status) and len(wire.encode(status)) < MAX_LINK_MESSAGE_BYTES
                told += len(status.hosts)
                assert status.caught_up == (told == 20_000)
    assert stored_records(tmp_path / "store") == {(f"host{number}", "a"): 1 for number in range(20_000)}


@pytest.mark.limit("messages waiting for the journal")
@pytest.mark.heavy
async def test_while_the_disk_stalls_256_mib_wait_and_the_rest_is_taken_when_sent_again(tmp_path, mosquitto):
    large, disk_is_back = batch_of(MIB), threading.Event()
    async with open_site(tmp_path, broker=mosquitto) as site, client_of(site) as client:
        stall = asyncio.create_task(site.node._journal.call(lambda _: disk_is_back.wait(170)))
        for number in range(260):
            await client.publish(f"{wire.UP}host{number}", wire.encode(wire.Parcel(1, 0, [large])))
        await eventually(lambda: site.metric("refused_total")["overloaded"] == 4)
        disk_is_back.set()
        await stall
        for _ in range(256):
            await anext(client.messages)
        for number in range(256, 260):
            await deliver(client, large, host=f"host{number}")
    assert stored_records(tmp_path / "store") == {(f"host{number}", "large"): 1 for number in range(260)}


@pytest.mark.limit("an admin node's journal")
@pytest.mark.heavy
async def test_a_journal_of_4_gib_refuses_until_the_store_is_back_and_then_all_is_stored(tmp_path):
    Store(tmp_path / "store", create=True)
    marker, away = tmp_path / "store" / "knockon.json", tmp_path / "away"
    async with AdminNode(admin_settings(tmp_path)) as node:
        await node.submit([Event(0, "db1", "a")])
        await eventually(lambda: stored_records(tmp_path / "store"))
        marker.rename(away)
        accepted, detail = 1, "." * MIB
        with pytest.raises(DatabaseError, match="journal_mib"):
            while True:
                accepted += await node.submit(
                    [Event(accepted + n, "db1", "a", detail=detail) for n in range(8)]
                )
        assert (4080 < accepted < 4110, node.is_accepting) == (True, False)
        away.rename(marker)
        await eventually(lambda: node.is_accepting, seconds=170)
        await eventually(lambda: node._uploader.lag_s == 0, seconds=170)
        accepted += await node.submit([Event(accepted, "db1", "a")])
    assert stored_records(tmp_path / "store") == {("db1", "a"): accepted}
