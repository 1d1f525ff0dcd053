import json
import subprocess
import time
from contextlib import suppress
from urllib.request import urlopen

import pytest
from msgspec.structs import replace

from knockon.core.alerts import ORIGIN, ORIGIN_LABEL
from knockon.core.events import Event
from knockon.notify.receivers import alertmanager as module
from tests.daemons import eventually
from tests.notify.desk import incident
from tests.notify.servers import drained, running
from tests.support import free_port, program, wait_for


class Alertmanager:
    def __init__(self, folder):
        self.url = f"http://127.0.0.1:{free_port()}"
        (folder / "am.yml").write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")
        self._command = [
            program("prometheus-alertmanager"),
            f"--config.file={folder / 'am.yml'}",
            f"--storage.path={folder / 'am'}",
            f"--web.listen-address={self.url.removeprefix('http://')}",
            "--cluster.listen-address=",
        ]

    def start(self):
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        wait_for(lambda: self.alerts() is not None)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def alerts(self):
        with suppress(OSError), urlopen(f"{self.url}/api/v2/alerts") as response:
            return json.load(response)


@pytest.fixture
def alertmanager(tmp_path):
    server = Alertmanager(tmp_path)
    server.start()
    yield server
    server.stop()


async def test_an_incident_fires_once_gets_worse_survives_alertmanagers_restart_and_resolves(
    tmp_path, alertmanager, monkeypatch
):
    monkeypatch.setattr(module, "_RESEND_EVERY_S", 0.2)
    mild = incident('db"1 io\\wait ü', severity="warning", at=time.time() + 100)
    worse = replace(
        mild, events=[*mild.events, Event(mild.time, "web3", "5xx", "critical")], severity="critical"
    )
    receiver = {"type": "alertmanager", "name": "am", "url": alertmanager.url}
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
        alertmanager.stop()
        alertmanager.start()
        assert [each["labels"] for each in await eventually(alertmanager.alerts)] == [firing["labels"]]
        notifier.submit([replace(worse, resolved_at=1.0)], time.time())
        await eventually(lambda: alertmanager.alerts() == [])
        assert notifier.status()[0].failed == 0
