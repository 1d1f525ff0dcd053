"""The dashboard of a server whose broker is Mosquitto and whose store is on S3."""

import time

from knockon.core.wire import Occurrence
from testbed.daemons import Daemons
from testbed.server import agent_on, eventually, serving
from tests.store.conftest import on_s3, s3_environment  # noqa: F401


async def test_an_agents_alert_and_samples_reach_every_page(tmp_path, on_s3):  # noqa: F811
    async def shows(path, text):
        return text.encode() in await api.get(path)

    with Daemons(tmp_path) as daemons:
        _, broker = daemons.mosquitto()
        async with (
            serving(tmp_path, store=on_s3, broker=broker) as api,
            agent_on(
                broker, tmp_path, "db1", interval=0.2, collectors=["memory"], labels={"team": "pay"}
            ) as agent,
        ):
            await api.post("requests", {"attributes": ["mem"], "interval": 0.2})
            agent.report([Occurrence(time.time(), "disk_full", "critical", labels={"team": "pay"})])
            (incident,) = await api.wait_for_items("incidents", matchers="team=pay")
            for path in ("/", "/incidents?q=db1", f"/incidents/{incident['id']}", "/fleet"):
                await eventually(lambda: shows(path, "db1 disk_full"))  # noqa: B023
            await eventually(lambda: shows("/requests", "1 of 1 host"))
            await eventually(lambda: shows("/hosts/db1", 'id="chart-mem"'))
            await eventually(lambda: shows("/hosts/db1", "1 time, last"))
            assert [(await api.get("hosts", matchers=f"team={team}"))["total"] for team in ("pay", "x")] == [
                1,
                0,
            ]
            stored = await api.post("query", {"sql": "SELECT event, labels['team'] FROM events"})
            assert stored["rows"] == [["disk_full", "pay"]]
            assert (await api.get("overview"))["problems"] == []
