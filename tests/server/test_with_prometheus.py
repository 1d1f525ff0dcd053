"""Against the real Prometheus, Alertmanager and promtool."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import quote

import pytest

from knockon.reading import read_events
from knockon.sources.options import ReadOptions
from knockon.sources.shapes import iter_events
from knockon.store import Store
from testbed.daemons import Daemons
from testbed.prometheus import snappy, written
from testbed.server import TOKEN, event, serving, wait_until_up, webhook
from testbed.support import free_port, program

AUTHORIZATION = {"authorization": {"credentials": TOKEN}}


@contextmanager
def started(folder, name, config, *options, address=None):
    """YAML takes JSON as it is."""
    (folder / f"{name}.yml").write_text(json.dumps(config))
    address = address or f"127.0.0.1:{free_port()}"
    command = [
        program(name),
        f"--config.file={folder}/{name}.yml",
        f"--web.listen-address={address}",
        *options,
    ]
    with Daemons(folder) as daemons:
        yield daemons.run(name, command), f"http://{address}"


@asynccontextmanager
async def alertmanager_before(api, folder):
    hook = {"url": f"{api.url}/api/v1/alertmanager", "http_config": AUTHORIZATION}
    route = {"receiver": "knockon", "group_wait": "0s", "group_interval": "1s", "repeat_interval": "1s"}
    config = {"route": route, "receivers": [{"name": "knockon", "webhook_configs": [hook]}]}
    options = (f"--storage.path={folder}/alertmanager", "--cluster.listen-address=")
    with started(folder, "prometheus-alertmanager", config, *options) as (daemon, url):
        await wait_until_up(api.session, f"{url}/-/ready", daemon)
        yield url


@asynccontextmanager
async def prometheus_at(address, api, folder, alertmanager_url):
    """Gives a function that sets the mount points which are full. Their alerts fire after a second."""

    async def fill(*mounts):
        body = snappy(b"".join(written("full", mount in mounts, mountpoint=mount) for mount in ("/", "/var")))
        await api.session.post(f"{url}/api/v1/write", data=body, raise_for_status=True)

    full = {"alert": "DiskFull", "expr": "full > 0", "for": "1s", "labels": {"severity": "critical"}}
    rules = [full | {"annotations": {"summary": "It is full"}}, {"alert": "Watchdog", "expr": "vector(1)"}]
    (folder / "rules.yml").write_text(json.dumps({"groups": [{"name": "disks", "rules": rules}]}))
    target = {"static_configs": [{"targets": [alertmanager_url.removeprefix("http://")]}], **AUTHORIZATION}
    config = {
        "global": {"evaluation_interval": "500ms", "external_labels": {"env": "prod", "replica": "a"}},
        "rule_files": ["rules.yml"],
        "alerting": {"alertmanagers": [target]},
    }
    options = (
        f"--storage.tsdb.path={folder}/tsdb",
        "--web.enable-remote-write-receiver",
        "--rules.alert.resend-delay=1s",
    )
    with started(folder, "prometheus", config, *options, address=address) as (daemon, url):
        await wait_until_up(api.session, f"{url}/-/ready", daemon)
        yield fill


async def ends_by_mount(api, until):
    def ends(page):
        return {each["labels"].get("mountpoint"): each["end"] and each["expired"] for each in page["items"]}

    return await api.wait_until("events", lambda page: ends(page) == until)


async def test_prometheus_pointed_straight_at_knockon(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    async with serving(tmp_path, prometheus={"url": f"http://{address}"}) as api:
        async with prometheus_at(address, api, tmp_path, api.url) as fill:
            await fill("/", "/var")
            await ends_by_mount(api, {"/": None, "/var": None, None: None})
            await fill("/")
            await ends_by_mount(api, {"/": None, "/var": False, None: None})
            history = await asyncio.to_thread(read_events, f"http://{address}", ReadOptions(since="1h"))
        await ends_by_mount(api, {"/": True, "/var": False, None: True})
        incidents = await api.items("incidents")
    assert {each["cause"]["event"] for each in incidents} == {"DiskFull"}
    live = {each.labels.get("mountpoint"): each for each in iter_events(Store(tmp_path / "store").events())}
    var = live["/var"]
    assert var.labels == {
        "env": "prod",
        "instance": "db1:9100",
        "job": "node",
        "mountpoint": "/var",
        "severity": "critical",
    }
    assert (var.host, var.annotations["summary"], live[None].severity) == ("db1", "It is full", "info")
    assert var.time - var.onset >= 0.99
    # The history names the same occurrence, so importing it would add nothing.
    (recalled,) = (each for each in iter_events(history) if each.key == var.key)
    assert recalled.onset == pytest.approx(var.onset, abs=1)


async def test_through_alertmanager_an_alert_that_ends_while_silenced_ends_here_too(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    async with (
        serving(tmp_path, prometheus={"url": f"http://{address}", "check_every": 0.2}) as api,
        alertmanager_before(api, tmp_path) as alertmanager,
        prometheus_at(address, api, tmp_path, alertmanager) as fill,
    ):
        own = {"labels": {"alertname": "Echo", "mountpoint": "/echo", "origin": "knockon"}}
        await api.session.post(f"{alertmanager}/api/v2/alerts", json=[own], raise_for_status=True)
        await fill("/", "/var")
        await ends_by_mount(api, {"/": None, "/var": None, None: None})
        await api.wait_until("/metrics", lambda text: b"knockon_admin_repeats_total 0.0" not in text)
        await amtool(alertmanager, "silence", "add", "mountpoint=/var", "--comment=cleaning", "--author=ana")
        await fill()
        page = await api.wait_until(
            "events", lambda page: sum(bool(each["end"]) for each in page["items"]) == 2
        )
        assert page["total"] == 3
        assert next(each for each in page["items"] if each["labels"].get("mountpoint") == "/var")["expired"]


async def amtool(url, *arguments):
    command = [program("amtool"), f"--alertmanager.url={url}", *arguments]
    result = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


async def test_amtool_adds_and_lists_alerts(tmp_path):
    async def listed(*arguments):
        found = json.loads(await amtool(url, "alert", "query", "--output=json", *arguments))
        return sorted(each["labels"]["alertname"] for each in found)

    async with serving(tmp_path) as api:
        url = api.url.replace("//", f"//ana:{quote(TOKEN)}@")
        await amtool(url, "alert", "add", "DiskFull", "instance=db1:9100", "--annotation=summary=Full")
        await amtool(url, "alert", "add", "Slow", "service=cart", "team=pay")
        await api.post("events", [event("web1", "cpu_high", lasting=True)])
        await api.wait_until("/api/v2/alerts", lambda alerts: len(alerts) == 3)
        assert await listed() == ["DiskFull", "Slow", "cpu_high"]
        assert await listed("team=pay") == ["Slow"]
        await amtool(url, "silence", "add", "team=pay", "--comment=known", "--author=ana")
        assert (await listed(), await listed("--silenced")) == (["DiskFull", "cpu_high"], ["Slow"])


async def test_prometheus_scrapes_the_node_and_writes_a_series_back_to_it(tmp_path):
    async with serving(tmp_path) as api:
        await api.post(
            "requests", {"thresholds": [{"attribute": "knockon_rules", "below": 1, "severity": "warning"}]}
        )
        target = {"targets": [api.url.removeprefix("http://")]}
        write = {"url": f"{api.url}/api/v1/write", "queue_config": {"batch_send_deadline": "100ms"}}
        config = {
            "global": {"scrape_interval": "500ms"},
            "scrape_configs": [{"job_name": "knockon", "static_configs": [target], **AUTHORIZATION}],
            "remote_write": [write | AUTHORIZATION],
        }
        with started(tmp_path, "prometheus", config, f"--storage.tsdb.path={tmp_path}/data"):
            (incident,) = await api.wait_for_items("incidents")
            assert (incident["cause"]["host"], incident["cause"]["event"]) == (
                "127.0.0.1",
                "knockon_rules_low",
            )
            chart = await api.wait_until("hosts/127.0.0.1/samples", lambda chart: chart["times"])
            assert list(chart["attributes"]) == ["knockon_rules"]


async def test_promtool_accepts_the_metrics(tmp_path):
    async with (
        webhook() as (receiver, _),
        serving(tmp_path, name='a "site"', notify={"receivers": [receiver]}) as api,
    ):
        text = await api.wait_until("/metrics", lambda text: b"knockon_site_upload_lag_seconds{" in text)
        await api.member("web*").refused(403, "GET", "/metrics")
    check = [program("promtool"), "check", "metrics"]
    result = await asyncio.to_thread(subprocess.run, check, input=text, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    assert b'knockon_outbox_waiting{receiver="ops"} 0.0' in text
