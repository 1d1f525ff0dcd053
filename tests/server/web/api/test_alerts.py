import json
import time

import pytest

from knockon.core.alerts import Absence
from knockon.core.events import Item
from knockon.notify import Silence
from knockon.scoring import Update
from testbed.server import DB_THEN_WEB, event, eventually, serving, webhook


async def outage(api):
    await api.post("rules", DB_THEN_WEB)
    await api.post("events", [event("db1", "io_wait", ago=5, lasting=True)])
    await api.wait_for_items("warnings", state="open")
    await api.post("events", [event("web1", "http_5xx", severity="warning")])
    await api.wait_for_items("warnings", state="resolved")
    (incident,) = await api.items("incidents")
    return incident


async def test_a_warning_reaches_the_webhook_and_the_effect_joins_its_cause(tmp_path):
    async with webhook() as (receiver, received), serving(tmp_path, notify={"receivers": [receiver]}) as api:
        incident = await outage(api)
        await eventually(lambda: received)
        assert received[0]["data"]["kind"] == "warning"
        (warning,) = await api.items("warnings")
        (rule,) = await api.items("rules")
        assert (warning["outcome"], rule["record"]["came_true"]) == ("came_true", 1)
        assert (incident["cause"]["event"], incident["hosts"]) == ("io_wait", ["db1", "web1"])
        assert [evidence["rule"] for evidence in incident["evidence"]] == [rule["id"]]
        await api.wait_until("receivers", lambda page: page["items"][0]["delivered"])
        assert (await api.get("deliveries"))["total"] >= 1
        await api.post("receivers/ops/test")


async def test_an_incident_is_acknowledged_then_resolved_and_stays_in_the_history(tmp_path):
    async with serving(tmp_path) as api:
        path = f"incidents/{(await outage(api))['id']}"
        assert (await api.post(f"{path}/acknowledge"))["acknowledged_by"] == "token:KNOCKON_TOKEN"
        assert (await api.post(f"{path}/resolve"))["state"] == "resolved"
        await api.refused(409, "POST", f"{path}/acknowledge")
    async with serving(tmp_path) as api:
        assert (await api.get(path))["event_count"] == 2
        assert await api.items("incidents", state="open") == []
        assert len(await api.items("incidents", host="web1")) == 1
        assert await api.items("incidents", host="web2") == []


async def test_a_project_sees_its_part_of_an_incident_and_nothing_of_the_rest(tmp_path):
    async with serving(tmp_path) as api:
        path = f"incidents/{(await outage(api))['id']}"
        web, mail = api.member("web*"), api.member("mail*")
        await web.refused(403, "POST", f"{path}/acknowledge")
        for _ in ("while open", "once resolved"):
            lists = ("incidents", "warnings", "absences", "rules", "hosts", "sites", "overview", "rule-set")
            seen = json.dumps([await web.get(each) for each in (path, *lists)])
            assert "web1" in seen and "db1" not in seen and "io_wait" not in seen
            own_part = await web.get(path)
            assert (own_part["partial"], own_part["severity"]) == (True, "warning")
            assert await mail.items("incidents") == await mail.items("warnings") == []
            await mail.refused(404, "GET", path)
            if own_part["state"] == "open":
                await api.post(f"{path}/resolve")


async def test_pages_run_from_the_open_incidents_on_into_the_resolved_ones(tmp_path):
    async with serving(tmp_path) as api:
        await api.post(
            "events", [event(f"web{age}", f"down{age}", ago=age, lasting=True) for age in range(5)]
        )
        for incident in (await api.wait_for_items("incidents", 5))[:2]:
            await api.post(f"incidents/{incident['id']}/resolve")
        pages = [await api.get("incidents", limit=2, offset=offset) for offset in (0, 2, 4)]
        assert [each["hosts"][0][-1] for page in pages for each in page["items"]] == list("23401")
        assert [(page["total"], page["next_offset"]) for page in pages] == [(5, 2), (5, 4), (5, None)]


async def test_a_silence_holds_a_notification_until_it_is_deleted(tmp_path):
    async with (
        webhook() as (receiver, received),
        serving(tmp_path, notify={"receivers": [receiver], "group_wait": 0}) as api,
    ):
        web = api.member("web*")
        await web.refused(403, "POST", "silences", {"duration": "1h", "hosts": ["*"]})
        silence = await web.post("silences", {"duration": "1h"})
        await api.member("db*").refused(404, "DELETE", f"silences/{silence['id']}")
        await api.post("events", [event("web1", "down", lasting=True), event("db1", "full", lasting=True)])
        await eventually(lambda: received)
        assert ["db1" in each["data"]["title"] for each in received] == [True]
        await api.call("DELETE", f"silences/{silence['id']}")
        await eventually(lambda: len(received) == 2)
        assert "web1" in received[1]["data"]["title"]


@pytest.mark.limit("a silence")
async def test_a_silence_lasts_up_to_a_leap_year_and_has_a_short_comment(tmp_path):
    longest = {"duration": "366d", "comment": "x" * 1000}
    async with serving(tmp_path) as api:
        assert "366 days" in await api.refused(400, "POST", "silences", longest | {"duration": "366d1s"})
        assert "comment" in await api.refused(400, "POST", "silences", longest | {"comment": "x" * 1001})
        assert [await api.post("silences", longest)] == await api.items("silences")


@pytest.mark.limit("silences in force")
async def test_each_project_and_the_rest_of_the_fleet_may_have_1000_silences(tmp_path):
    async with serving(tmp_path) as api:
        web, db, now = api.member("web*"), api.member("db*"), time.time()
        for number in range(999):
            api.node.notifier.silencer.add(Silence(until=now + 3600, hosts=(f"web{number}",)), now)
        await web.post("silences", {"duration": "1h"})
        assert "1,000 silences already" in await web.refused(400, "POST", "silences", {"duration": "1h"})
        for other in (db, api):
            await other.post("silences", {"duration": "1h"})
        assert (await api.get("silences"))["total"] == 1002


async def test_the_fleet_page_marks_a_host_however_many_graver_incidents_are_open(tmp_path):
    async with serving(tmp_path) as api:
        storm = [event(f"db{number}", f"down{number}", labels={"env": str(number)}) for number in range(1001)]
        await api.post("events", [*storm, event("web1", "slow", severity="warning", labels={"env": "x"})])
        await api.wait_until("overview", lambda overview: overview["incidents"] == 1002)
        assert b"web1: in an open incident" in await api.get("/fleet?q=web")


async def test_a_members_silence_does_not_cover_an_admin_node_that_is_named_like_their_hosts(tmp_path):
    async with (
        webhook() as (receiver, received),
        serving(tmp_path, notify={"receivers": [receiver], "group_wait": 0}) as api,
    ):
        await api.member("web*").post("silences", {"duration": "1h"})
        away = Absence(time.time(), Item(host="web-site", event="admin node"), "site", "it cannot be heard")
        api.node.pipeline.publish(Update(raised=[away]))
        await eventually(lambda: received)
        assert received[0]["type"] == "absence.opened"
