import asyncio
import shutil
import time
from urllib.parse import urlsplit

import pytest
from sqlalchemy import text

from knockon.aggregator.node import AdminNode
from knockon.core import wire
from knockon.core.errors import InputError, KnockonError
from knockon.core.events import Event, Sample
from knockon.database import DatabaseError
from knockon.sources.shapes import iter_events
from knockon.store import Store, StoreError
from testbed.daemons import eventually, stored_records
from testbed.support import ROOT
from tests.aggregator.support import admin_settings, batch, client_of, deliver, open_site


async def test_a_batch_sent_again_is_stored_once_even_across_a_restart(tmp_path):
    async with open_site(tmp_path) as site, client_of(site) as client:
        await deliver(client, batch(1, "a"))
        await deliver(client, batch(1, "a"), batch(2, "b"))
    async with open_site(tmp_path) as site, client_of(site) as client:
        await deliver(client, batch(2, "b"), batch(5, "c"))
        await deliver(client, batch(1, "a"), host="db2")
    assert stored_records(tmp_path / "store") == {
        ("db1", "a"): 1,
        ("db1", "b"): 1,
        ("db1", "c"): 1,
        ("db2", "a"): 1,
    }


async def test_bad_messages_are_counted_and_hold_up_nothing(tmp_path):
    async with open_site(tmp_path) as site, client_of(site) as client:
        for payload in (b"", b"\xc1junk"):
            await client.publish(wire.UP + "db1", payload)
        assert await deliver(client, batch(1, "fine")) == wire.Ack(1)
        assert site.metric("refused_total") == {"malformed": 2, "oversized": 0, "overloaded": 0, "alert": 0}


async def test_the_embedded_broker_hangs_up_on_a_huge_packet_or_on_nonsense(tmp_path):
    connect = b"\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01a"
    async with open_site(tmp_path) as site, client_of(site) as client:
        for data in (connect + b"\x30\xff\xff\xff\x7f\x00\x01t", b"\xff" * 99):
            reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(site.node.broker_url).port)
            writer.write(data)
            await reader.read()
            writer.close()
        assert site.metric("refused_total")["oversized"] == 1
        assert await deliver(client, batch(1, "fine")) == wire.Ack(1)


async def test_a_host_whose_clock_is_far_off_is_flagged(tmp_path):
    async with open_site(tmp_path) as site, client_of(site) as client:
        await deliver(client, host="right", heartbeat=wire.Heartbeat(interval_s=60))
        await deliver(client, host="wrong", heartbeat=wire.Heartbeat(interval_s=60), sent=time.time() - 3600)
        await eventually(lambda: len(site.hosts) == 2)
    assert {host: status.clock_is_off for host, status in site.hosts.items()} == {
        "right": False,
        "wrong": True,
    }


async def test_an_event_submitted_again_is_journaled_once_and_its_end_too(tmp_path):
    start, end = Event(1, "https://a/b", "down", lasting=True), Event(1, "https://a/b", "down", end=9)
    async with open_site(tmp_path) as site:
        samples = [
            Sample(1, "db1", {"CPU %": 5, "mem": 1}),
            Sample(2, "db1", {"cpu": 6, "mem": float("nan")}),
        ]
        assert await site.node.submit([start, start], samples) == 1
        with pytest.raises(InputError, match="between 1970 and 2100"):
            await site.node.submit([end, Event(float("nan"), "db1", "bad")])
    async with open_site(tmp_path) as site:
        assert await site.node.submit([start, end, end]) == 1
        await eventually(lambda: site.events == [start, end])
        assert site.samples == [Sample(1, "db1", {"cpu": 5, "mem": 1}), Sample(2, "db1", {"cpu": 6})]


async def test_a_commit_that_landed_but_seemed_to_fail_is_not_repeated(tmp_path, monkeypatch):
    append = Store.append_events

    def append_and_lose_the_answer(*arguments, **options):
        append(*arguments, **options)
        monkeypatch.undo()
        raise StoreError("timed out")

    monkeypatch.setattr(Store, "append_events", append_and_lose_the_answer)
    async with open_site(tmp_path) as site:
        await site.node.submit([Event(1, "db1", "first")])
        await eventually(lambda: site.metric("upload_failures_total"))
        await site.node.submit([Event(2, "db1", "second")])
    assert stored_records(tmp_path / "store") == {("db1", "first"): 1, ("db1", "second"): 1}


async def test_a_journal_restored_from_a_backup_neither_repeats_nor_skips(tmp_path, monkeypatch):
    async def submit(name):
        async with open_site(tmp_path) as site:
            await site.node.submit([Event(1, "db1", name)])

    await submit("in the backup")
    shutil.copytree(tmp_path / "admin", tmp_path / "backup")
    await submit("after the backup")
    shutil.copytree(tmp_path / "backup", tmp_path / "admin", dirs_exist_ok=True)
    monkeypatch.setattr(time, "time_ns", lambda: 0)  # and on a machine whose clock is not set yet
    await submit("after the restore")
    assert list(stored_records(tmp_path / "store").values()) == [1, 1, 1]


async def test_entries_wait_for_the_super_node_and_then_give_their_disk_back(tmp_path):
    async with open_site(tmp_path, upload_every=0.1) as site:
        await site.node.submit(samples=[Sample(n, "db1", {"a" * 99: n}) for n in range(10_000)])
        await eventually(lambda: site.metric("upload_lag_seconds") == 0)
        await asyncio.sleep(0.3)
        assert site.metric("journal_bytes") > 2**20
        site.node.confirm(2**62)
        await eventually(lambda: site.metric("journal_bytes") < 2**16)


async def test_a_full_journal_refuses_until_the_store_has_taken_some(tmp_path):
    many = [Sample(n, "db1", {"a" * 99: n}) for n in range(10_000)]
    async with open_site(tmp_path, journal_mib=1, upload_every=3600) as site:
        await site.node.submit(samples=many)
        with pytest.raises(DatabaseError, match="journal_mib"):
            await site.node.submit([Event(1, "db1", "a")])
        assert not site.node.is_accepting
    async with open_site(tmp_path, journal_mib=1, upload_every=0.1) as site:
        await eventually(lambda: site.metric("journal_bytes") < 2**20)
        assert await site.node.submit([Event(1, "db1", "a")]) == 1


async def test_a_journal_that_works_again_says_so_though_nobody_tries_it(tmp_path):
    async with open_site(tmp_path, upload_every=0.1) as site:
        await eventually(lambda: site.node.is_accepting)
        await site.node._journal.call(lambda journal: journal._db.execute(text("PRAGMA query_only = ON")))
        with pytest.raises(DatabaseError):
            await site.node.submit([Event(1, "db1", "a")])
        assert not site.node.is_accepting
        await site.node._journal.call(lambda journal: journal._db.execute(text("PRAGMA query_only = OFF")))
        await eventually(lambda: site.node.is_accepting)


async def test_the_store_is_compacted_by_itself(tmp_path):
    store = Store(tmp_path / "store", create=True)
    for n in range(10):
        store.append_events([Event(n, "db1", "a")])
    async with open_site(tmp_path, maintain_every=0.2):
        await eventually(lambda: len(store.tables["events"].snapshot().files) == 1)


async def test_a_second_admin_node_on_one_broker_leaves(tmp_path):
    async with open_site(tmp_path) as site:
        await eventually(lambda: site.node.is_accepting)
        async with AdminNode(
            admin_settings(tmp_path, state=tmp_path / "2", broker=site.node.broker_url)
        ) as second:
            with pytest.raises(KnockonError, match="another admin node"):
                await second.watch()
        assert site.node.is_accepting


async def test_a_journal_of_version_1_opens_whole(tmp_path):
    shutil.copytree(ROOT / "tests/formats/journal-v1", tmp_path / "admin")
    async with open_site(tmp_path) as site, client_of(site) as client:
        await deliver(client, batch(1, "from an agent"))
        assert await site.node.submit([Event(2, "web1", "submitted")]) == 0
        async with site.agent("db2"):
            await eventually(lambda: site.heartbeat("requests", "db2") == ("r1",))
        assert site.heartbeat("stopping", "db1")
    store = Store(tmp_path / "store")
    assert stored_records(store.location) == {("db1", "from an agent"): 1, ("web1", "submitted"): 1}
    assert store.samples()["cpu"].to_pylist() == [99]
    assert store.latest_heartbeats()[0].held == {"rare": 1}


async def test_an_agents_labels_and_onsets_reach_the_super_node_and_the_store(tmp_path):
    labelled = Event(9, "db1", "full", onset=4, labels={"mount": "/"}, annotations={"summary": "It is full"})
    too_many = Event(9, "db1", "wide", labels={str(n): "v" for n in range(300)})
    bodies = [wire.encode([wire.Occurrence.of(event)]) for event in (labelled, too_many)]
    bodies.append(wire.encode([(8, "from an old agent", "warning", None, False)]))
    async with open_site(tmp_path) as site, client_of(site) as client:
        ack = await deliver(client, *(wire.Batch("events", 7, n, body) for n, body in enumerate(bodies, 1)))
        await eventually(lambda: site.events)
    assert "300 labels" in ack.refused[0]
    assert site.events == [labelled, Event(8, "db1", "from an old agent")]
    assert list(iter_events(Store(tmp_path / "store").events())) == site.events[::-1]
