"""Against the real Prometheus, Alertmanager and promtool."""

import asyncio
import json
import subprocess
import time
from contextlib import contextmanager

from knockon.core.times import format_time
from tests.daemons import Daemons
from tests.server.support import TOKEN, serving, wait_until_up, webhook
from tests.support import free_port, program

AUTHORIZATION = {"authorization": {"credentials": TOKEN}}


@contextmanager
def started(folder, name, config, *options):
    """YAML takes JSON as it is."""
    (folder / "config.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        program(name),
        f"--config.file={folder}/config.yml",
        f"--web.listen-address={address}",
        *options,
    ]
    with Daemons(folder) as daemons:
        yield daemons.run(name, command), f"http://{address}"


async def test_alertmanagers_alerts_are_stored_once_and_knockons_own_never_return(tmp_path):
    async with serving(tmp_path) as api:
        hook = {"url": f"{api.url}/api/v1/alertmanager", "http_config": AUTHORIZATION}
        route = {"receiver": "knockon", "group_wait": "0s", "group_interval": "1s", "repeat_interval": "1s"}
        config = {"route": route, "receivers": [{"name": "knockon", "webhook_configs": [hook]}]}
        options = (f"--storage.path={tmp_path}/data", "--cluster.listen-address=")
        with started(tmp_path, "prometheus-alertmanager", config, *options) as (daemon, url):
            await wait_until_up(api.session, f"{url}/-/ready", daemon)
            labels = {"alertname": "DiskFull", "instance": "db1:9100", "severity": "critical"}
            firing = {"labels": labels, "startsAt": format_time(time.time() - 5)}
            own = {"labels": {"alertname": "Echo", "instance": "db1", "origin": "knockon"}}
            await api.session.post(f"{url}/api/v2/alerts", json=[firing, own])
            (incident,) = await api.wait_for_items("incidents")
            assert (incident["hosts"], incident["severity"], incident["cause"]["active"]) == (
                ["db1"],
                "critical",
                True,
            )
            await api.wait_until("/metrics", lambda text: b"knockon_admin_repeats_total 0.0" not in text)
            await api.session.post(
                f"{url}/api/v2/alerts", json=[firing | {"endsAt": format_time(time.time())}]
            )
            stored = await api.wait_until("events", lambda page: page["items"] and page["items"][0]["end"])
            assert [each["event"] for each in stored["items"]] == ["DiskFull"]
            assert not (await api.get(f"incidents/{incident['id']}"))["cause"]["active"]


async def test_other_labels_can_name_the_host_and_the_event(tmp_path):
    async with serving(tmp_path, prometheus={"host_label": "node", "event_label": "check"}) as api:
        alert = {"status": "firing", "startsAt": format_time(time.time()), "endsAt": "0001-01-01T00:00:00Z"}
        alerts = [
            alert | {"labels": {"node": "db1", "check": "ping"}},
            alert | {"labels": {"alertname": "Watchdog"}},
        ]
        await api.post("alertmanager", {"version": "4", "alerts": alerts})
        stored = {each["event"]: each["host"] for each in await api.wait_for_items("events", 2)}
        assert stored["ping"] == "db1" and stored["Watchdog"]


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
