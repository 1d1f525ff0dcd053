"""The alertmanager receiver, with the real programs."""

import json
import time
from contextlib import suppress
from urllib.request import urlopen

import pytest
import yaml
from msgspec.structs import replace

from knockon.core.alerts import ORIGIN, ORIGIN_LABEL
from knockon.core.events import Event
from knockon.notify import Silence
from knockon.notify.receivers import alertmanager as module
from testbed.daemons import Daemons, eventually
from testbed.server import serving, webhook
from testbed.support import free_port, program, wait_for
from tests.notify.desk import event, grown, incident
from tests.notify.servers import drained, running


@pytest.fixture
def daemons(tmp_path):
    with Daemons(tmp_path) as daemons:
        yield daemons


class Alertmanager:
    def __init__(self, daemons, config=None):
        self.url, folder = f"http://127.0.0.1:{free_port()}", daemons.folder
        config = config or {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}
        (folder / "am.yml").write_text(yaml.safe_dump(config))
        options = [f"--config.file={folder / 'am.yml'}", f"--storage.path={folder / 'am'}"]
        options += [f"--web.listen-address={self.url.removeprefix('http://')}", "--cluster.listen-address="]
        self.daemon = daemons.run("am", [program("prometheus-alertmanager"), *options])
        self.receiver = {"type": "alertmanager", "name": "am", "url": self.url}
        wait_for(lambda: self.alerts() is not None)

    def alerts(self):
        with suppress(OSError), urlopen(f"{self.url}/api/v2/alerts") as response:
            return json.load(response)


async def test_an_incident_fires_once_gets_worse_survives_alertmanagers_restart_and_resolves(
    tmp_path, daemons, monkeypatch
):
    alertmanager = Alertmanager(daemons)
    monkeypatch.setattr(module, "_RESEND_EVERY_S", 0.2)
    mild = incident('db"1 io\\wait ü', severity="warning", at=time.time() + 100)
    worse = replace(
        mild, events=[*mild.events, Event(mild.time, "web3", "5xx", "critical")], severity="critical"
    )
    receiver = alertmanager.receiver
    async with running(
        tmp_path, receiver, routes=[{"receivers": ["am"], "min_severity": "warning"}]
    ) as notifier:
        for count, alert in enumerate([mild, worse], 1):
            notifier.submit([alert], time.time())
            await drained(notifier, count)
            [firing] = alertmanager.alerts()
            assert firing["labels"] == {
                "alertname": "KnockonIncident",
                ORIGIN_LABEL: ORIGIN,
                "knockon_id": mild.id,
                "severity": alert.severity,
                "instance": 'db"1',
                "event": "io\\wait ü",
            }
        assert firing["generatorURL"] == f"http://knockon.test/incidents/{mild.id}"
        alertmanager.daemon.kill()
        alertmanager.daemon.start()
        assert [each["labels"] for each in await eventually(alertmanager.alerts)] == [firing["labels"]]
        notifier.submit([replace(worse, resolved_at=1.0)], time.time())
        await eventually(lambda: alertmanager.alerts() == [])
        assert notifier.status()[0].failed == 0

        notifier.silencer.add(Silence(until=time.time() + 600), time.time())
        notifier.submit([replace(worse, reopened=1)], back := time.time())
        await eventually(lambda: notifier.status()[0].last_delivery > back + 0.3)
        assert alertmanager.alerts() == [], "it came back under a silence, and was resent"


async def test_an_incident_is_one_alert_for_each_team_in_it(tmp_path, daemons):
    alertmanager = Alertmanager(daemons)
    cause = replace(event("pg-1 Down", team="db", **{"k8s.pod": "pg-1"}), annotations={"runbook url": "x"})
    first = incident(cause, event("pg-2 Lag", team="db"))
    second = grown(grown(first, "pay-1 Errors", team="pay"), "pay-2 Errors", team="pay")
    async with running(tmp_path, alertmanager.receiver) as notifier:
        for count, alert in enumerate([first, second], 1):
            notifier.submit([alert], time.time())
            await drained(notifier, count)
        db, pay = sorted(alertmanager.alerts(), key=lambda each: each["labels"]["team"])
        assert (db["labels"]["alertname"], db["labels"]["k8s_pod"], db["annotations"]["runbook_url"]) == (
            "Down",
            "pg-1",
            "x",
        )
        assert (pay["labels"]["alertname"], pay["annotations"]["summary"]) == ("Errors", second.title)
        notifier.submit([replace(second, resolved_at=1.0)], time.time())
        await eventually(lambda: alertmanager.alerts() == [])


async def test_a_teams_alert_that_is_long_over_ends_while_the_incident_goes_on(tmp_path, daemons):
    alertmanager = Alertmanager(daemons)
    db, pay = event("pg-1 Down", team="db"), event("pay-1 Errors", team="pay")
    lingering = event("pg-1 Slow", "warning", team="db")

    def firing():
        return sorted(each["labels"]["team"] for each in alertmanager.alerts())

    async with running(tmp_path, alertmanager.receiver) as notifier:
        notifier.submit([incident(db, pay, lingering)], time.time())
        await eventually(lambda: firing() == ["db", "pay"])
        notifier.submit([incident(replace(db, end=time.time() - 700), pay, lingering)], time.time())
        await eventually(lambda: firing() == ["pay"])


async def test_each_team_keeps_one_alert_when_incidents_that_have_paged_merge(tmp_path, daemons):
    alertmanager = Alertmanager(daemons)
    kept = incident(event("pg-1 Down", team="db"))
    gone = incident(event("pay-1 Errors", team="pay"), event("pg-2 Lag", team="db"))
    whole = incident(*kept.events, *gone.events)

    def firing():
        return sorted(
            (each["labels"]["team"], each["labels"]["knockon_id"]) for each in alertmanager.alerts()
        )

    async with running(tmp_path, alertmanager.receiver) as notifier:
        notifier.submit([kept, gone], time.time())
        await drained(notifier, 2)
        notifier.submit([replace(gone, resolved_at=1.0, merged_into=kept.id), whole], time.time())
        await drained(notifier, 4)
        assert firing() == [("db", kept.id), ("pay", gone.id)]
        notifier.submit([replace(whole, resolved_at=1.0)], time.time())
        await eventually(lambda: firing() == [])


async def test_prometheus_pages_through_knockon_and_a_teams_own_routing_tree(tmp_path, daemons):
    async with webhook() as (hook, received):
        tree = {
            "receiver": "default",
            "group_by": ["alertname"],
            "group_wait": "0s",
            "routes": [
                {"matchers": ["team=db", "alertname=PostgresDown", "severity=page"], "receiver": "db"}
            ],
        }
        receivers = [{"name": name, "webhook_configs": [{"url": hook["url"]}]} for name in ("default", "db")]
        alertmanager = Alertmanager(daemons, {"route": tree, "receivers": receivers})
        async with serving(tmp_path, notify={"receivers": [alertmanager.receiver], "group_wait": 0}) as api:
            rule = {
                "alert": "PostgresDown",
                "expr": "vector(1)",
                "labels": {"team": "db", "severity": "page", "instance": "pg-1:9187"},
                "annotations": {"runbook_url": "https://wiki.test/pg"},
            }
            (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "db", "rules": [rule]}]}))
            target = {"static_configs": [{"targets": [api.url.removeprefix("http://")]}]}
            config = {
                "global": {"evaluation_interval": "200ms"},
                "rule_files": ["rules.yml"],
                "alerting": {"alertmanagers": [target | {"authorization": {"credentials": api.token}}]},
            }
            (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
            options = [
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=data",
                "--rules.alert.resend-delay=200ms",
            ]
            options.append(f"--web.listen-address=127.0.0.1:{free_port()}")
            daemons.run("prometheus", [program("prometheus"), *options], cwd=tmp_path)
            [page] = await eventually(lambda: received)
    [alert] = page["alerts"]
    assert page["receiver"] == "db" and alert["labels"].items() >= rule["labels"].items()
    assert alert["annotations"]["runbook_url"] == "https://wiki.test/pg"
    assert alert["annotations"]["description"].startswith("Suspect: pg-1")
