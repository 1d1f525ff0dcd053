import asyncio
import os
import re
import shutil
import subprocess
from dataclasses import replace

from testbed.server import DB_THEN_WEB, event, linear_model, serving
from testbed.support import ROOT, program

OLD_STATE = ROOT / "tests" / "formats" / "server-v1"


async def fill(api):
    await api.call("PUT", "rule-set", {"rules": [DB_THEN_WEB]})
    await api.post("requests", {"attributes": ["cpu"]})
    await api.call("PUT", "models/load", linear_model())
    await api.call("PUT", "models/load/binding", {"above": 90})
    await api.post("silences", {"duration": "1h"})
    await api.post("events", [event("db1", "io_wait", lasting=True)])
    await api.wait_for_items("warnings")


async def test_a_backup_of_a_running_node_restores_as_the_manual_says(tmp_path):
    manual = (ROOT / "docs" / "server.md").read_text()
    back_up, restore = [
        each for each in re.findall(r"```text\n(.*?)```", manual, re.DOTALL) if "state.tar.gz" in each
    ]

    async def shell(script, folder, **variables):
        env = os.environ | variables
        await asyncio.to_thread(subprocess.run, ["sh", "-ec", script], cwd=folder, env=env, check=True)

    program("curl")
    async with serving(tmp_path) as api:
        await fill(api)
        member = api.member("db*")
        await shell(back_up, tmp_path, KNOCKON_SERVER=api.url, KNOCKON_TOKEN=api.token)
        await api.post("events", [event("db1", "too_late_for_the_backup")])
    shutil.rmtree(tmp_path / "state")
    shutil.rmtree(tmp_path / "store")
    await shell(restore, tmp_path)
    async with serving(tmp_path, database=None) as api:
        await replace(api, token=member.token).get("hosts/db1")
        for path in ("rules", "requests", "silences", "incidents", "warnings"):
            assert len(await api.items(path)) == 1
        assert (await api.get("models/load"))["error"] is None
        await api.post("events", [event("web1", "http_5xx")])
        assert [each["event"] for each in await api.wait_for_items("events", 2)] == ["http_5xx", "io_wait"]


async def test_a_state_of_version_1_opens_whole(tmp_path):
    shutil.copytree(OLD_STATE, tmp_path / "state")
    async with serving(tmp_path, database=None) as api:
        rules = {(rule["written"], rule["record"]["muted"]) for rule in await api.items("rules")}
        assert rules == {(False, False), (True, True)}
        assert [each["state"] for each in await api.items("incidents")] == ["open", "resolved"]
        assert (await api.get("hosts/db1"))["thresholds"]
        assert (await api.get("models/load"))["binding"]["above"] == 90
        assert [job["state"] for job in await api.items("jobs")] == ["cancelled"]
        assert [request["state"] for request in await api.items("requests")] == ["active"]
        assert [series.host for series in api.node.series.firing()] == ["web1"]
