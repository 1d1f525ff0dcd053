"""A real agent under a real admin node."""

import asyncio
import os
import time
from itertools import pairwise

import pytest
from msgspec import structs

from knockon.agent.settings import CommandSettings, FileSettings
from knockon.core import wire
from knockon.core.errors import KnockonError
from knockon.core.events import Event, Item
from knockon.core.requests import MonitoringRequest, Orders
from knockon.core.settings import convert_settings
from knockon.core.thresholds import Threshold
from knockon.core.wire import Assignment, Occurrence
from knockon.store import Store
from testbed.daemons import eventually
from testbed.support import ROOT, call_knockon
from tests.aggregator.support import client_of, open_site


@pytest.fixture
async def site(tmp_path):
    async with open_site(tmp_path) as site:
        yield site


@pytest.fixture
def gauges(tmp_path):
    """Settings that read `heat` and `noise` from files."""
    for name in ("heat", "noise"):
        (tmp_path / name).write_text("99")
    return {"files": tuple(FileSettings(name=name, path=tmp_path / name) for name in ("heat", "noise"))}


async def test_an_event_that_outlasts_a_restart_and_its_labels_starts_and_ends_once(site, gauges, tmp_path):
    settings = gauges | {"thresholds": (Threshold(attribute="heat", above=90, hold=0.2),)}
    async with site.agent(**settings, labels={"team": "old"}):
        await eventually(lambda: site.events)
    await eventually(lambda: site.heartbeat("stopping"))
    async with site.agent(**settings, labels={"team": "new"}):
        seen = len(site.samples)
        await eventually(lambda: len(site.samples) > seen + 2)
        (tmp_path / "heat").write_text("10")
        await eventually(lambda: len(site.events) > 1)
        (tmp_path / "heat").write_text("99")
        await eventually(lambda: len(site.events) > 2)
    start, end, again = site.events
    assert (start.host, start.event, start.severity, start.lasting) == ("db1", "heat_high", "warning", True)
    assert end.key == start.key and start.onset < start.time < end.end
    assert (start.labels, again.labels) == ({"team": "old"}, {"team": "new"})


async def test_a_parcel_from_the_first_release_is_taken_whole(site):
    async with client_of(site) as client:
        await client.publish(wire.UP + "db1", (ROOT / "tests/formats/parcel-v1/parcel.msgpack").read_bytes())
        assert wire.decode_answer((await anext(client.messages)).payload) == wire.Ack(41)
    await eventually(lambda: site.events and site.samples and site.heartbeat("holdings"))
    start = Event(1798761600, "db1", "cpu_saturated", "critical", lasting=True)
    assert site.events == [start, structs.replace(start, end=1798761660, lasting=False)]
    assert [each.values for each in site.samples] == [{"cpu": 99}]


async def test_a_threshold_on_a_mistyped_attribute_is_pointed_out(site, gauges, caplog):
    async with site.agent(**gauges, thresholds=(Threshold(attribute="haet", above=90),)):
        await eventually(lambda: "no attribute matches the threshold on 'haet'" in caplog.text)


@pytest.mark.limit("attributes in a sample", "a sampling interval")
@pytest.mark.parametrize("count", [1000, 1001])
async def test_a_sample_keeps_its_first_thousand_attributes(site, tmp_path, caplog, count):
    (tmp_path / "many").write_text("".join(f"a{n} 1\n" for n in range(count)))
    async with site.agent(interval=0.1, files=(FileSettings(name="many", path=tmp_path / "many"),)):
        await eventually(lambda: len(site.samples) > 2)
    assert list(site.samples[-1].values) == [f"many_a{n}" for n in range(1000)]
    assert ("only the first 1,000 are kept" in caplog.text) == (count > 1000)


@pytest.mark.limit("hosts, attributes or thresholds in a request")
@pytest.mark.heavy
async def test_a_request_with_a_thousand_of_each_part_is_followed(site, tmp_path):
    (tmp_path / "many").write_text("".join(f"a{n}_x 1\n" for n in range(1000)))
    parts = {
        "hosts": [f"db{n}*" for n in range(1000)],
        "attributes": [f"many_a{n}_*" for n in range(1000)],
        "thresholds": [{"attribute": f"many_a{n}_*", "above": 0, "severity": "warning"} for n in range(1000)],
    }
    site.node.order(Orders(requests=(convert_settings({"id": "r", **parts}, MonitoringRequest, "request"),)))
    async with site.agent(samples="requested", files=(FileSettings(name="many", path=tmp_path / "many"),)):
        await eventually(lambda: len(site.events) == 1000 and len(site.samples) > 10)
        site.node.order(Orders())
        await eventually(lambda: len(site.events) == 2000)
    assert len(site.samples[-1].values) == 1000


async def test_a_plugins_verdicts_become_events_and_unknown_is_no_recovery(site, tmp_path):
    def open_events():
        latest = {each.event: each for each in site.events}
        return {name: each.severity for name, each in latest.items() if each.lasting}

    critical = {"raid_warning": "warning", "raid_critical": "critical"}
    (script := tmp_path / "check").write_text("exit 0")
    async with site.agent(commands=(CommandSettings(name="raid", run=("sh", str(script)), every=0),)):
        for status, expected in [(2, critical), (3, critical | {"raid_unknown": "warning"}), (0, {})]:
            (tmp_path / "next").write_text(f"exit {status}")
            (tmp_path / "next").replace(script)
            await eventually(lambda expected=expected: open_events() == expected)


async def test_a_root_that_is_a_full_read_only_image_stops_paging(site, monkeypatch):
    def show_root(flags, real=os.statvfs):
        full = os.statvfs_result((4096, 4096, 100, 0, 0, 10, 0, 0, flags, 255))
        monkeypatch.setattr(os, "statvfs", lambda path: full if path == "/" else real(path))

    def root_events():
        return [each.lasting for each in site.events if each.event == "disk_used_root_full"]

    show_root(flags=0)
    async with site.agent(collectors=("disks",)):
        await eventually(lambda: root_events() == [True])
    show_root(os.ST_RDONLY)
    async with site.agent(collectors=("disks", "memory")):
        await eventually(lambda: sum("mem" in each.values for each in site.samples) > 2)
    assert root_events() == [True, False]
    assert "disk_used_root" not in site.samples[-1].values


async def test_an_emitted_event_does_not_wait_for_the_next_sample_or_heartbeat(site, tmp_path):
    async with site.agent(interval=3600, heartbeat=3600):
        await eventually(lambda: site.hosts)
        result = await asyncio.to_thread(call_knockon, "emit", "deploy", "--state", tmp_path / "db1")
        await eventually(lambda: site.names() == ["deploy"])
    assert result.stderr == ""
    assert "No agent has run" in call_knockon("emit", "deploy", "--state", tmp_path / "mistyped").stderr


async def test_with_samples_off_no_request_puts_one_on_the_wire(site, gauges):
    threshold = Threshold(attribute="heat", above=90, severity="critical", hold=0.3)
    site.node.order(Orders(requests=(MonitoringRequest(id="r", attributes=("*",), thresholds=(threshold,)),)))
    async with site.agent(samples="none", **gauges):
        await eventually(lambda: site.events)
    assert site.metric("samples_total") == 0


async def test_a_request_reaches_only_its_hosts_also_those_that_join_later_and_can_be_cancelled(site, gauges):
    threshold = Threshold(attribute="heat", above=90, severity="warning")
    request = MonitoringRequest(
        id="r", hosts=("db*",), attributes=("he*",), thresholds=(threshold,), interval=0.1
    )
    quiet = gauges | {"samples": "requested", "interval": 3600, "heartbeat": 3600}
    async with site.agent("db1", **quiet), site.agent("web1", **quiet):
        await eventually(lambda: len(site.hosts) == 2)
        site.node.order(Orders(requests=(request,)))
        async with site.agent("db2", **quiet):
            await eventually(lambda: {sample.host for sample in site.samples} == {"db1", "db2"})
            await eventually(lambda: site.heartbeat("requests", "db1") and site.heartbeat("requests", "db2"))
            site.node.order(Orders())
            await eventually(
                lambda: sorted(event.host for event in site.events if event.end) == ["db1", "db2"]
            )
    assert {tuple(sample.values) for sample in site.samples} == {("heat",)}
    assert site.heartbeat("requests", "web1") == ()


async def test_a_request_survives_restarts_of_the_admin_node_with_no_super_node(tmp_path):
    async with open_site(tmp_path) as site:
        site.node.order(Orders(requests=(MonitoringRequest(id="r", attributes=("cpu",)),)))
        async with site.agent("db1"):
            await eventually(lambda: site.heartbeat("requests"))
    async with open_site(tmp_path) as site, site.agent("db2"):
        await eventually(lambda: site.heartbeat("requests", "db2") == ("r",))
        assert site.heartbeat("stopping", "db1")


async def test_a_request_ends_on_time_on_a_host_whose_clock_is_a_day_off(site, gauges):
    threshold = Threshold(attribute="heat", above=90, severity="warning")
    admin_time = time.time() - 86400
    request = MonitoringRequest(id="r", thresholds=(threshold,), until=admin_time + 1.5)
    async with site.agent(**gauges) as agent:
        await eventually(lambda: site.hosts)
        agent._assign(Assignment(sent=admin_time, requests=(request,)))
        await eventually(lambda: [event.end is None for event in site.events] == [True, False])


async def test_held_events_are_counted_in_the_store_and_come_when_named_or_recalled(tmp_path):
    async with open_site(tmp_path, upload_every=0.2) as site, site.agent(heartbeat=0.2) as agent:
        agent.report([Occurrence(5, "named", "info"), Occurrence(6, "other", "info")])
        await eventually(lambda: site.metric("held_events") == 2 and site.metric("upload_lag_seconds") == 0)
        store = Store(tmp_path / "store", create=True)
        await eventually(
            lambda: [each.held for each in store.latest_heartbeats()] == [{"named": 1, "other": 1}]
        )
        assert site.events == []
        orders = Orders(wanted=(Item(event="named"), Item(host="web1", event="other")))
        site.node.order(orders)
        await eventually(lambda: site.names() == ["named"])
        site.node.order(structs.replace(orders, recall="again"))
        await eventually(lambda: site.heartbeat("recalled") == "again")
        assert site.names() == ["named", "other"]
    assert [each.held for each in store.latest_heartbeats()] == [{}]


@pytest.mark.parametrize("jump", [-86400, 86400])
async def test_a_clock_that_jumps_neither_stalls_sampling_nor_bursts(site, gauges, monkeypatch, jump):
    real_time, started = time.time, time.monotonic()
    async with site.agent(**gauges):
        await eventually(lambda: len(site.samples) > 2)
        monkeypatch.setattr(time, "time", lambda: real_time() + jump)
        await eventually(lambda: sum(abs(each.time - real_time()) > 80000 for each in site.samples) > 2)
    assert len(site.samples) <= (time.monotonic() - started) / 0.1 + 2
    assert sum(abs(later.time - earlier.time) > 80000 for earlier, later in pairwise(site.samples)) == 1


async def test_two_agents_cannot_share_a_state_folder(site):
    async with site.agent():
        with pytest.raises(KnockonError, match="in use by another knockon"):
            site.agent()
