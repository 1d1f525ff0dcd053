import asyncio
import json
import subprocess
import time
from datetime import UTC, datetime, timedelta

import pytest

from knockon.core.events import Event
from testbed.server import event, eventually, serving, webhook
from testbed.support import program


def later(hours):
    return (datetime.now(UTC) + timedelta(hours=hours)).isoformat()


def is_silenced(api, host, **labels):
    return bool(api.node.notifier.silencer.silenced_by(Event(0, host, "x", labels=labels), time.time()))


async def test_a_silence_by_label_shows_what_it_would_match_and_then_holds_just_that_back(tmp_path):
    async with (
        webhook() as (hook, received),
        serving(tmp_path, notify={"receivers": [hook], "group_wait": 0}) as api,
    ):
        staging = {"duration": "1h", "matchers": ["env = staging"]}
        mild = event("db1", "Slow", severity="warning", labels={"env": "staging"}, lasting=True)
        await api.post("events", [mild])
        await api.wait_for_items("incidents")
        preview = await api.post("silences/preview", staging)
        assert (preview["silence"]["matchers"], preview["events"][0]["host"]) == (['env="staging"'], "db1")
        assert await api.items("silences") == []
        await api.post("silences", staging)
        await api.post(
            "events", [event(f"web-{env}", "Down", labels={"env": env}) for env in ("staging", "prod")]
        )
        await eventually(lambda: received)
        assert [each["data"]["labels"] for each in received] == [{"env": "prod"}]


async def test_maintenance_can_start_later_and_repeat(tmp_path):
    async with serving(tmp_path) as api:
        once = await api.post("silences", {"starts_at": later(1), "duration": "2h", "hosts": ["db1:9100"]})
        assert (once["state"], once["hosts"], is_silenced(api, "db1")) == (
            "pending",
            ["db1:9100", "db1"],
            False,
        )
        weekly = await api.post("silences", {"repeat": "sun 2:00-4:00 Europe/Berlin", "starts_at": later(24)})
        assert (weekly["repeat"], weekly["until"]) == ("Sundays 02:00 to 04:00, Europe/Berlin", None)
        assert {datetime.fromisoformat(start).weekday() for start, _ in weekly["windows"]} == {6}
        await api.call("DELETE", f"silences/{weekly['id']}")
        assert await api.items("silences") == [once]
        assert [each["id"] for each in await api.items("silences", state="expired")] == [weekly["id"]]
        await api.refused(404, "DELETE", f"silences/{weekly['id']}")


async def test_a_silence_that_is_unclear_is_refused(tmp_path):
    async with serving(tmp_path) as api:
        for body, message in [
            ({}, "needs a `duration`"),
            ({"duration": "1h", "ends_at": later(1)}, "not both"),
            ({"ends_at": later(-1)}, "future"),
            ({"duration": "1h", "starts_at": "2027-01-01T02:00:00"}, "timezone"),
            ({"duration": "1h", "matchers": [" "]}, "every alert"),
            ({"duration": "1h", "matchers": ["env!=prod"]}, "every alert"),
            ({"duration": "1h", "matchers": ["a=1 b=2"]}, "comma"),
            ({"repeat": "weekly"}, "days and times"),
            ({"repeat": "", "duration": "1h"}, "repeat"),
        ]:
            assert message in await api.refused(400, "POST", "silences", body)


@pytest.mark.limit("a silence's matchers")
async def test_a_silence_has_up_to_100_matchers_of_10_000_characters_in_all(tmp_path):
    async with serving(tmp_path) as api:
        for most, message in ((["a=1"] * 100, "100 `matchers`"), (["a=" + "x" * 9998], "10,000 characters")):
            await api.post("silences", {"duration": "1h", "matchers": most})
            body = {"duration": "1h", "matchers": [*most, "b=1"]}
            assert message in await api.refused(400, "POST", "silences", body)


async def test_a_members_silence_and_its_preview_stay_within_their_project(tmp_path):
    async with serving(tmp_path) as api:
        pay, db = api.member(matchers=["team=pay"]), api.member(matchers=["team=db"])
        alerts = [
            event(f"{team}1", "x", labels={"team": team, "env": "prod"}, lasting=True)
            for team in ("pay", "db")
        ]
        await api.post("events", alerts)
        await api.wait_for_items("incidents")
        body = {"duration": "1h", "matchers": ["env=prod"]}
        assert [each["host"] for each in (await pay.post("silences/preview", body))["events"]] == ["pay1"]
        silence = await pay.post("silences", body)
        assert [is_silenced(api, "h", env="prod", team=team) for team in ("pay", "db")] == [True, False]
        assert (await pay.items("silences"), await db.items("silences")) == ([silence], [])
        await db.call("DELETE", status=404, path=f"/api/v2/silence/{silence['id']}")


async def test_amtool_adds_lists_changes_and_expires_silences(tmp_path):
    async with serving(tmp_path) as api:

        async def amtool(*words):
            url = api.url.replace("://", f"://amtool:{api.token}@")
            command = [program("amtool"), f"--alertmanager.url={url}", *words]
            result = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
            return result.stdout.strip()

        added = await amtool(
            "silence", "add", "team=pay", "env!~stag.*", "-d", "2h", "-c", "why", "-a", "ana"
        )
        assert [is_silenced(api, "h", team="pay", env=env) for env in ("prod", "staging")] == [True, False]
        own = await api.post("silences", {"hosts": ["db*"], "duration": "1h"})
        await api.post("silences", {"events": ["Backup"], "repeat": "daily 02:00 to 03:00"})
        assert await amtool("silence", "query", "-q", "team=pay") == added
        listing = await amtool("silence", "query")
        assert all(word in listing for word in ('env!~"stag.*"', "ana", 'host=~"db.*"', 'alertname="Backup"'))

        for silence_id in (added, own["id"]):
            await amtool("silence", "update", silence_id, "-d", "5h", "-c", "longer")
        assert [each["comment"] for each in await api.items("silences")] == ["longer", "longer", ""]
        assert is_silenced(api, "DB1")

        await amtool("silence", "expire", added)
        [expired] = json.loads(await amtool("silence", "query", "--expired", "-o", "json"))
        assert (expired["id"], expired["status"], is_silenced(api, "h", team="pay")) == (
            added,
            {"state": "expired"},
            False,
        )
        (exported := tmp_path / "silences.json").write_text(
            json.dumps([expired | {"id": "foreign", "endsAt": later(1)}])
        )
        await amtool("silence", "import", exported)
        assert is_silenced(api, "h", team="pay")
        assert "disabled" in await amtool("cluster", "show")
