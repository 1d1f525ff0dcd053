import math
import re
import struct
import time

import pytest

from knockon.core.requests import MonitoringRequest
from knockon.core.thresholds import Firing, Threshold
from knockon.server.series_watch import FiringSeries, SeriesWatch
from knockon.sources.prometheus.remote_write import read_series
from knockon.sources.prometheus.settings import PrometheusSettings
from knockon.sources.shapes import iter_events
from knockon.store import Store
from testbed.prometheus import snappy, written
from testbed.server import access_in, linear_model, serving

STALE = struct.unpack("<d", struct.pack("<Q", 0x7FF0000000000002))[0]
HIGH_LOAD = {"thresholds": [{"attribute": "node_load1", "above": 4, "severity": "critical"}]}


async def test_only_series_that_a_request_or_a_model_names_are_kept(tmp_path):
    async with serving(tmp_path) as api:
        await api.post("requests", {"attributes": ["disk_free", "*"], "hosts": ["db*"]})
        await api.call("PUT", "models/load", linear_model(field="queue"))
        await api.call("PUT", "models/load/binding", {"above": 90})
        body = written("disk_free", 5, mount="/var") + written("disk", 1) + written("queue", 2, math.inf)
        await api.post("write", snappy(body + written("disk_free", 6, instance="web1:9100")))
        chart = await api.wait_until("hosts/db1/samples", lambda chart: chart["times"])
        assert sorted(chart["attributes"]) == ["disk_free_var", "queue"]
        assert [host["name"] for host in await api.items("hosts")] == ["db1"]


async def test_a_threshold_holds_through_a_stale_marker_a_retry_and_a_restart(tmp_path):
    start = time.time() - 60
    async with serving(tmp_path) as api:
        request = await api.post("requests", HIGH_LOAD)
        for _ in range(2):
            await api.post("write", snappy(written("node_load1", 1, 9, STALE, at=start)))
        (incident,) = await api.wait_for_items("incidents")
        assert (incident["cause"]["event"], incident["cause"]["active"]) == ("node_load1_high", True)
        assert (await api.get(f"requests/{request['id']}"))["taken_by"] == ["db1"]
    async with serving(tmp_path) as api:
        await api.post("write", snappy(written("node_load1", 9, 1, at=start + 30)))
        stored = await api.wait_until("events", lambda page: page["items"] and page["items"][0]["end"])
        assert stored["total"] == 1


async def test_two_exporters_of_one_host_stay_apart_in_events_and_samples_across_a_restart(tmp_path):
    def both(at):
        return [written("up", 1, at=at), written("up", 0, at=at, instance="db1:9187", job="pg")]

    start = time.time() - 60
    async with serving(tmp_path) as api:
        await api.post("requests", {"thresholds": [{"attribute": "up", "below": 1, "severity": "critical"}]})
        for second in range(3):
            await api.post("write", snappy(b"".join(both(start + second))))
    async with serving(tmp_path) as api:
        await api.post("write", snappy(b"".join(reversed(both(start + 10)))))
    store = Store(tmp_path / "store")
    (event,) = iter_events(store.events())
    assert (event.event, event.end, event.labels) == ("up_low", None, {"instance": "db1:9187", "job": "pg"})
    samples = store.samples().to_pydict()
    assert (samples["up"], samples["up_db1_9187_pg"]) == ([1] * 4, [0] * 4)


async def test_the_event_of_a_series_that_is_gone_for_good_expires(tmp_path):
    async with serving(tmp_path) as api:
        await api.post("requests", HIGH_LOAD)
        await api.post("write", snappy(written("node_load1", 9, pod="cart-1")))
        watch, requests = api.node.series, api.node.requests.active
        assert watch.follow(requests, (), time.time() + 24 * 3600) == []
        (end,) = watch.follow(requests, (), time.time() + 26 * 3600)
        assert (end.host, end.event, end.expired) == ("cart-1", "node_load1_high", True)


async def test_cancelling_a_request_ends_its_events(tmp_path):
    async with serving(tmp_path) as api:
        request = await api.post("requests", HIGH_LOAD)
        await api.post("write", snappy(written("node_load1", 9)))
        await api.call("DELETE", f"requests/{request['id']}")
        await api.wait_until("events", lambda page: page["items"] and page["items"][0]["end"])


async def test_other_projects_hosts_and_version_2_are_turned_away(tmp_path):
    async with serving(tmp_path) as api:
        await api.post("requests", HIGH_LOAD)
        body = snappy(b"".join(written("node_load1", 9, instance=host) for host in ("db1", "web1")))
        version_2 = {"Content-Type": "application/x-protobuf;proto=io.prometheus.write.v2.Request"}
        await api.refused(415, "POST", "write", body, headers=version_2)
        await api.member("web*", role="sender").refused(403, "POST", "write", body)
        assert [each["hosts"] for each in await api.items("incidents")] == [["web1"]]


@pytest.mark.heavy
@pytest.mark.limit("remote-write series that are kept")
async def test_each_project_keeps_200000_series_and_1000_a_host(tmp_path):
    async def send(host, count):
        body = b"".join(written("node_load1", 1, instance=host, cpu=str(number)) for number in range(count))
        await api.post("write", snappy(body))

    async def dropped():
        return float(re.search(rb"^knockon_series_dropped_total (.*)", await api.get("/metrics"), re.M)[1])

    async with serving(tmp_path) as api:
        api.member("web*")
        await api.post("requests", HIGH_LOAD)
        await send("web0", 1001)
        assert await dropped() == 1
        for number in range(1, 200):
            await send(f"web{number}", 1000)
        assert await dropped() == 1
        for host in ("web200", "web199", "db1"):
            await send(host, 10)
        assert await dropped() == 11
        for host, count in (("db1", 10), ("web0", 1000), ("web200", 0)):
            await api.wait_until(
                f"hosts/{host}/samples", lambda chart, n=count: len(chart["attributes"]) == n
            )


@pytest.mark.parametrize(
    ("host", "attribute", "labels"),
    [
        ("db1", "load", {}),
        ("db1", "load_cart_1", {"pod": "cart-1"}),
        ("db1", "load_a", {"replica": "a"}),
        ("https://shop/up", "load", {"instance": "https://shop/up"}),
    ],
)
def test_a_threshold_that_fired_before_series_kept_their_labels_ends_as_the_same_event(
    tmp_path, host, attribute, labels
):
    threshold = Threshold(attribute=attribute, above=4, severity="critical")
    request = MonitoringRequest(
        id="r1", thresholds=(Threshold(attribute="load", above=4, severity="critical"),)
    )
    with access_in(tmp_path) as access:
        saved = FiringSeries(host, "load", [Firing(threshold, attribute, 1000)])
        watch = SeriesWatch(PrometheusSettings(), access.projects, [saved])
        assert watch.follow([request], (), 2000) == []

        def events_of(value, at):
            series = read_series(snappy(written("load", value, at=at, **labels)), watch.may_want)
            return watch.observe(watch.select(series, at))

        assert events_of(9, at=2000) == []
        (end,), (again,) = events_of(1, at=2001), events_of(9, at=2002)
    assert (end.time, end.end, end.host, end.labels) == (1000, 2001, host, {})
    assert (again.event, again.labels["job"]) == ("load_high", "node")
