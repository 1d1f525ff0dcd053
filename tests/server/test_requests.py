import asyncio
import json
import os

from knockon.server import requests
from tests.server.support import TOKEN, agent_on, serving
from tests.support import free_port, run_knockon

BUSY = {"attributes": ["mem"], "interval": "100ms", "thresholds": [{"attribute": "mem", "above": 0}]}


async def test_a_request_outlives_a_restart_and_reaches_a_host_that_joins_later(tmp_path):
    async with serving(tmp_path) as api:
        path = f"requests/{(await api.post('requests', BUSY | {'hosts': ['db*']}))['id']}"
    async with (
        serving(tmp_path) as api,
        agent_on(api.node.broker_url, tmp_path, "db1", collectors=["memory"], filter={"min_count": 1}),
        agent_on(api.node.broker_url, tmp_path, "web1"),
    ):
        assert (await api.wait_until(path, lambda request: request["taken_by"]))["taken_by"] == ["db1"]
        (start,) = await api.wait_for_items("events")
        assert (start["event"], start["severity"]) == ("mem_high", "info")
        assert (await api.get("hosts/db1"))["thresholds"][0]["above"] == 0
        await api.call("DELETE", path)
        await api.wait_until("events", lambda page: page["items"][0]["end"])
        assert (await api.get(path))["state"] == "cancelled"


async def test_a_request_ends_by_itself(tmp_path):
    async with serving(tmp_path) as api:
        request = await api.post("requests", BUSY | {"duration": "100ms"})
        await api.wait_until(f"requests/{request['id']}", lambda request: request["state"] == "ended")
        assert await api.items("requests", state="active") == []


async def test_a_project_asks_only_of_its_own_hosts(tmp_path):
    async with serving(tmp_path) as api:
        everyone, web = await api.post("requests", BUSY), api.member("web?")
        await web.refused(403, "POST", "requests", BUSY | {"hosts": ["web*"]})
        await web.refused(404, "DELETE", f"requests/{everyone['id']}")
        await web.post("requests", BUSY)
        assert [request["hosts"] for request in await web.items("requests")] == [["web?"]]


async def test_requests_past_the_limit_or_without_sense_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(requests, "MAX_ACTIVE_REQUESTS", 1)
    async with serving(tmp_path) as api:
        assert "needs an attribute" in await api.refused(400, "POST", "requests", {})
        assert "interval" in await api.refused(400, "POST", "requests", BUSY | {"interval": 0})
        await api.post("requests", BUSY)
        assert "cancel one" in await api.refused(409, "POST", "requests", BUSY)


async def test_the_command_creates_lists_and_cancels(tmp_path):
    async def request(*args, status=0, token=TOKEN):
        env = os.environ | {"KNOCKON_TOKEN": token, "KNOCKON_SERVER": api.url}
        return await asyncio.to_thread(run_knockon, "request", *args, status=status, env=env)

    async with serving(tmp_path) as api:
        options = ["--host", "db*", "--above", 90, "--recover", 80, "--duration", "1h", "--format", "json"]
        (made,) = json.loads((await request("create", "cpu", *options)).stdout)
        assert made["thresholds"] == [
            {"attribute": "cpu", "above": 90, "recover_below": 80, "hold": 0, "severity": "info"}
        ]
        assert "cpu > 90 (info)" in (await request("list", "--format", "csv")).stdout
        await request("cancel", made["id"])
        assert await api.items("requests", state="active") == []
        assert "no request 'x'" in (await request("cancel", "x", status=2)).stderr
        assert "token is wrong" in (await request("list", status=1, token="guess")).stderr
        elsewhere = f"http://127.0.0.1:{free_port()}"
        assert "no super node answers" in (await request("list", "--server", elsewhere, status=1)).stderr


async def test_only_the_latest_ended_requests_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(requests, "ENDED_REQUESTS_KEPT", 1)
    async with serving(tmp_path) as api:
        for attribute in "abc":
            request = await api.post("requests", {"attributes": [attribute]})
            await api.call("DELETE", f"requests/{request['id']}")
        assert [request["attributes"] for request in await api.items("requests")] == [["c"], ["b"]]
