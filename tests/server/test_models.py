import time

import pytest

from knockon.core.events import Sample
from knockon.server import models
from testbed.server import linear_model, serving

OVERLOAD = {"above": 90, "event": "overload", "severity": "critical"}


async def report(api, host, cpu):
    await api.node.admin.submit([], [Sample(time.time(), host, {"cpu": cpu})])


async def test_a_models_event_is_stored_and_ends_under_its_successor_after_a_restart(tmp_path):
    async with serving(tmp_path) as api:
        assert (await api.call("PUT", "models/load", linear_model()))["inputs"] == ["cpu"]
        await api.call("PUT", "models/load/binding", OVERLOAD)
        await report(api, "db1", 95)
        await api.wait_for_items("incidents")
        assert "load" in await api.refused(400, "PUT", "models/load", b"<PMML")
        await api.call("PUT", "models/load", linear_model(slope=0.5))
    async with serving(tmp_path) as api:
        (start,) = await api.wait_for_items("events")
        assert (start["event"], start["end"]) == ("overload", None)
        await report(api, "db1", 95)
        await api.wait_until("events", lambda page: page["items"][0]["end"])
        assert len(list((tmp_path / "state" / "models").iterdir())) == 1


async def test_a_configured_model_follows_its_file_but_not_into_a_bad_one(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "WATCH_FILES_EVERY_S", 0.05)
    file = tmp_path / "load.pmml"
    file.write_bytes(linear_model())
    async with serving(tmp_path, model=[OVERLOAD | {"name": "load", "file": str(file)}]) as api:
        await api.refused(409, "DELETE", "models/load")
        file.write_text("half a file")
        await api.wait_until("models/load", lambda model: model["error"])
        await report(api, "db1", 95)
        await api.wait_for_items("incidents")
        file.write_bytes(linear_model(field="mem"))
        await api.wait_until("models/load", lambda model: model["inputs"] == ["mem"] and not model["error"])
    async with serving(tmp_path) as api:
        await api.wait_until("events", lambda page: page["items"] and page["items"][0]["end"])


async def test_a_configured_model_that_cannot_be_read_stops_the_start(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing\.pmml"):
        async with serving(tmp_path, model=[{"name": "load", "file": str(tmp_path / "missing.pmml")}]):
            pass


async def test_a_projects_model_watches_only_its_hosts_and_is_its_own(tmp_path):
    async with serving(tmp_path) as api:
        web, db = api.member("web*"), api.member("db*")
        await web.call("PUT", "models/load", linear_model())
        await web.refused(403, "PUT", "models/load/binding", OVERLOAD | {"hosts": ["db1"]})
        assert "did you mean 'cpu'" in await web.refused(
            400, "PUT", "models/load/binding", {"features": {"cpuu": "x"}}
        )
        await web.call("PUT", "models/load/binding", OVERLOAD)
        await report(api, "db1", 95)
        await report(api, "web1", 95)
        assert [each["hosts"] for each in await api.wait_for_items("incidents")] == [["web1"]]
        assert await db.items("models") == []
        await web.call("DELETE", "models/load")
        assert not (await api.items("incidents"))[0]["cause"]["active"]


async def test_two_projects_may_give_their_models_one_name_and_neither_can_tell(tmp_path):
    async with serving(tmp_path) as api:
        web, db = api.member("web*"), api.member("db*")
        for member, field in ((web, "mem"), (db, "swap"), (db, "cpu")):
            assert (await member.call("PUT", "models/load", linear_model(field=field)))["name"] == "load"
            await member.call("PUT", "models/load/binding", {"above": 90})
    async with serving(tmp_path) as api:
        web, db, both = api.member("web*"), api.member("db*"), api.member("web*", "db*")
        await report(api, "db1", 95)
        assert (await db.wait_for_items("incidents"))[0]["cause"]["event"] == "load"
        first, second = await api.items("models")
        assert (first["name"], first["inputs"], second["inputs"]) == ("load", ["mem"], ["cpu"])
        assert await both.items("models") == [first, second]
        await web.call("DELETE", "models/load")
        await api.refused(404, "DELETE", "models/load")
        assert await db.items("models") == [second | {"name": "load"}]
        assert await api.get(f"models/{second['name']}") == second


@pytest.mark.limit("uploaded models")
async def test_each_project_and_the_rest_of_the_fleet_may_upload_100_models(tmp_path):
    async with serving(tmp_path) as api:
        web, db = api.member("web*"), api.member("db*")
        for number in (*range(100), 0):
            await web.call("PUT", f"models/load{number}", linear_model())
        assert "remove one" in await web.refused(409, "PUT", "models/more", linear_model())
        await db.call("PUT", "models/more", linear_model())
        await api.call("PUT", "models/fleet", linear_model())
        assert (await api.get("models"))["total"] == 102
