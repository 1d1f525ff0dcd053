import asyncio
import json
import os
import time

import pytest

from knockon.core.events import Sample
from knockon.core.requests import MonitoringRequest
from testbed.server import TOKEN, agent_on, serving
from testbed.support import free_port, run_knockon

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


async def test_a_request_without_sense_is_refused(tmp_path):
    async with serving(tmp_path) as api:
        assert "needs an attribute" in await api.refused(400, "POST", "requests", {})
        assert "interval" in await api.refused(400, "POST", "requests", BUSY | {"interval": 0})


async def test_a_project_of_more_hosts_than_a_request_holds_must_name_some_and_the_state_still_opens(
    tmp_path,
):
    async with serving(tmp_path) as api:
        member = api.member(*(f"web{number}" for number in range(1001)))
        assert "name up to 1,000" in await member.refused(400, "POST", "requests", BUSY)
        await member.post("requests", BUSY | {"hosts": ["web1000"]})
    async with serving(tmp_path) as api:
        assert len(await api.items("requests")) == 1


async def test_a_stored_request_of_more_hosts_than_a_new_one_may_have_still_opens(tmp_path):
    hosts = [f"web{number}" for number in range(1001)]
    async with serving(tmp_path) as api:
        await api.node.requests.add(
            MonitoringRequest(id="r", hosts=tuple(hosts), attributes=("cpu",)), "ana", 0
        )
    async with serving(tmp_path) as api:
        assert (await api.get("requests/r"))["hosts"] == hosts


@pytest.mark.heavy
@pytest.mark.limit("active monitoring requests")
async def test_the_requests_of_all_projects_together_leave_room_in_the_link(tmp_path):
    large = {"attributes": [f"{number:0256}" for number in range(1000)]}
    async with serving(tmp_path) as api:
        members = [api.member(f"site{number}-*") for number in range(17)]
        for number in range(129):
            last = await members[number // 8].post("requests", large)
        assert "32 MiB" in await members[-1].refused(409, "POST", "requests", large)
        await api.call("DELETE", f"requests/{last['id']}")
        await members[-1].post("requests", large)


@pytest.mark.limit("active monitoring requests")
async def test_each_project_and_the_rest_of_the_fleet_has_its_own_room_for_requests(tmp_path):
    large = {"attributes": [f"{number:0256}" for number in range(1000)]}
    async with serving(tmp_path) as api:
        web, db = api.member("web*"), api.member("db*")
        await asyncio.gather(*(web.post("requests", BUSY) for _ in range(200)))
        assert "200 requests are active" in await web.refused(409, "POST", "requests", BUSY)
        for _ in range(8):
            await db.post("requests", large)
        assert "2 MiB" in await db.refused(409, "POST", "requests", large)
        await api.post("requests", large)
        async with agent_on(api.node.broker_url, tmp_path, "db1"):
            await db.wait_until("requests", lambda page: all(each["taken_by"] for each in page["items"]))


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


@pytest.mark.heavy
@pytest.mark.limit("ended requests and jobs kept")
async def test_only_the_latest_ended_requests_are_kept_and_none_pushes_out_another_projects(tmp_path):
    async with serving(tmp_path) as api:
        for number, maker in enumerate([api.member("web*"), *[api] * 201]):
            request = await maker.post("requests", {"attributes": [str(number)]})
            await api.call("DELETE", f"requests/{request['id']}")
        await api.post("requests", {"attributes": ["202"]})
        kept = [int(request["attributes"][0]) for request in await api.items("requests", limit=1000)]
        assert kept == [*range(202, 1, -1), 0]


@pytest.mark.limit("hosts, attributes or thresholds in a request")
@pytest.mark.parametrize(
    ("name", "part"),
    [("hosts", "db*"), ("attributes", "cpu"), ("thresholds", {"attribute": "cpu", "above": 9})],
)
async def test_a_request_may_have_a_thousand_of_each_part(tmp_path, name, part):
    async with serving(tmp_path) as api:
        await api.post("requests", {"attributes": ["mem"], name: [part] * 1000})
        refusal = await api.refused(400, "POST", "requests", {"attributes": ["mem"], name: [part] * 1001})
    assert f"<= 1000 - at `$.{name}`" in refusal


async def test_a_preview_names_the_hosts_and_attributes_that_look_misspelt(tmp_path):
    async with serving(tmp_path) as api:
        await api.node.admin.submit(
            [], [Sample(time.time(), host, {f"{host}_load": 1}) for host in ("db1", "web1")]
        )
        await api.wait_until("hosts/web1/samples", lambda samples: samples["attributes"])
        body = {"hosts": ["web1", "wbe1"], "thresholds": [{"attribute": "web1_lod", "above": 2}]}
        answer = await api.post("requests/preview", body)
        assert "1 host" in answer["understood"][0] and "opens no incident" in answer["understood"][1]
        assert [each.partition("; ")[2] for each in answer["doubts"]] == [
            "did you mean 'web1'?",
            "did you mean 'web1_load'?",
        ]
        assert "db1_load" not in str(
            await api.member("web*").post("requests/preview", {"attributes": ["db1_lod"]})
        )
        assert await api.items("requests") == []
