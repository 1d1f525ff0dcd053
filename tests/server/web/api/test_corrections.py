import json
import re
import time

from testbed.server import event, serving

SHOP = {"team": "shop", "service": "cart"}


async def outage(api):
    """A database's disk fills, and a service's pods suffer."""
    disk = {"labels": {"team": "data", "mount": "/pgdata"}, "annotations": {"summary": "pg-1 is full"}}
    events = [event("pg-1", "DiskFull", 20, lasting=True, onset=time.time() - 50, **disk)]
    events += [event(f"cart-{n}", "Errors", 15 - n, lasting=True, labels=SHOP) for n in range(3)]
    await api.post("events", events)
    page = await api.wait_until(
        "incidents", lambda page: sum(each["event_count"] for each in page["items"]) == 4
    )
    path = f"incidents/{page['items'][0]['id']}"
    for other in page["items"][1:]:
        await api.post(f"{path}/merge", {"incident": other["id"]})
    return path


async def test_an_incident_has_suspects_and_events_in_order_of_onset(tmp_path):
    async with serving(tmp_path) as api:
        incident = await api.get(path := await outage(api))
        suspect, first = incident["suspects"][0], incident["events"][0]
        assert (incident["kind"], suspect["name"], incident["cause"]["host"]) == ("incident", "pg-1", "pg-1")
        assert 0 < suspect["probability"] <= 1 and suspect["why"] and "pages" in incident
        assert first["onset"] == incident["time"] < first["time"] and first["labels"]["mount"] == "/pgdata"
        assert len(await api.items(f"{path}/events", matchers="team=shop", q="CART-1")) == 1


async def test_a_cause_is_recognised_with_a_port_or_in_another_case(tmp_path):
    async with serving(tmp_path) as api:
        path = await outage(api)
        for typed, meant in {"pg-1:9100": "pg-1", "Cart": "cart", "Job:42": "Job:42"}.items():
            assert (await api.call("PUT", f"{path}/cause", {"name": typed}))["confirmed"] == meant


async def test_a_split_a_cause_and_a_note_outlive_a_restart_and_a_merge_undoes_the_split(tmp_path):
    async with serving(tmp_path) as api:
        path = await outage(api)
        assert "'mail' is not in" in await api.refused(400, "POST", f"{path}/split", {"things": ["mail"]})
        assert "not all" in await api.refused(400, "POST", f"{path}/split", {"things": ["cart", "pg-1"]})
        parted = await api.post(f"{path}/split", {"things": ["cart"]})
        assert parted["hosts"] == ["cart-0", "cart-1", "cart-2"]
        assert "pg-1" not in str(await api.member("cart*").get(f"incidents/{parted['id']}"))
        assert "cart" not in str(await api.member("pg*").get(path))
        await api.call("PUT", f"incidents/{parted['id']}/cause", {"name": "cart-2"})
        for unfit in (" ", "x" * 100_000):
            await api.refused(400, "POST", f"{path}/notes", {"text": unfit})
        await api.post(f"{path}/notes", {"text": "Freed some space."})
    async with serving(tmp_path) as api:
        kept = await api.get(path)
        assert (kept["hosts"], kept["notes"][0]["text"]) == (["pg-1"], "Freed some space.")
        assert (await api.get(f"incidents/{parted['id']}"))["suspects"][0]["name"] == "cart-2"
        assert (await api.post(f"{path}/merge", {"incident": parted["id"]}))["event_count"] == 4
        assert (await api.get(f"incidents/{parted['id']}"))["id"] == kept["id"]
        await api.refused(409, "POST", f"{path}/merge", {"incident": parted["id"]})


async def test_a_resolved_incident_takes_a_cause_and_notes_and_is_found_by_them(tmp_path):
    async with serving(tmp_path) as api:
        await api.post(f"{(path := await outage(api))}/acknowledge")
        assert (await api.post(f"{path}/resolve"))["resolved_by"] == "token:KNOCKON_TOKEN"
        await api.refused(409, "POST", f"{path}/split", {"things": ["cart"]})
    async with serving(tmp_path) as api:
        assert (await api.call("PUT", f"{path}/cause", {"name": "san-3"}))["confirmed"] == "san-3"
        for text in ("A stuck Snapshot.", "Removed it."):
            await api.post(f"{path}/notes", {"text": text})
    async with serving(tmp_path) as api:
        (found,) = await api.items("incidents", state="resolved", q="snapshot san-3 errors", since="1h")
        assert len(found["notes"]) == 2
        for query in ({"q": "backup"}, {"until": "1h"}, {"matchers": "team=mail"}):
            assert await api.items("incidents", **query) == []
        assert (await api.get("incidents?matchers=team=shop&matchers=mount=/pgdata"))["total"] == 0
        assert "`since`" in await api.refused(400, "GET", "incidents?since=once")
        times = await api.get("response-times", state="resolved")
        assert 20 < times["to_acknowledge"]["median_s"] <= times["to_resolve"]["median_s"] < 300


async def test_members_learn_nothing_of_the_rest_from_the_api_a_search_or_sql(tmp_path):
    async with serving(tmp_path) as api:
        await api.post(f"{(path := await outage(api))}/notes", {"text": "pg-1 again"})
        await api.post("silences", {"alert": path.partition("/")[2], "duration": "1h"})
        members = api.member("cart*"), api.member(matchers=["team=shop"])
        await api.wait_for_items("events", 4)
        for state in ("open", "resolved"):
            for member in members:
                own = await member.get(path)
                assert (own["partial"], own["event_count"], own["notes"]) == (True, 3, [])
                assert bool(own["silenced_until"]) == (state == "open")
                sql = "FROM incidents JOIN incident_events ON id = incident"
                rows = (await member.post("query", {"sql": sql}))["rows"]
                seen = [
                    rows,
                    own,
                    *[await member.get(each) for each in ("incidents", "events", f"{path}/events")],
                ]
                assert len(rows) == 3 and not {"pg-1", "DiskFull", "pgdata"} & set(words(seen))
                for query in ({"q": "pg-1"}, {"matchers": "team=data"}, {"host": "pg-1"}):
                    assert await member.items("incidents", **query) == []
                await member.refused(403, "PUT", f"{path}/cause", {"name": "cart"})
            if state == "open":
                await api.post(f"{path}/resolve")


def words(answer):
    return re.findall(r"[\w-]+", json.dumps(answer))


async def test_the_topology_in_the_settings_counts_as_evidence(tmp_path, file):
    topology = file("name,depends_on\ncart,pg-1\n")
    async with serving(tmp_path, live={"topology": str(topology)}) as api:
        first = (await api.get(await outage(api)))["suspects"][0]
        assert first["name"] == "pg-1" and "depend" in " ".join(first["why"])


async def test_after_a_split_a_note_stays_with_those_who_could_read_it_before(tmp_path):
    async def notes(reader):
        return [each["text"] for each in (await reader.get(path))["notes"]]

    async with serving(tmp_path) as api:
        shop, both = api.member("cart*"), api.member("cart*", "pg*")
        await api.post(f"{(path := await outage(api))}/notes", {"text": "pg-1 is full"})
        await api.post(f"{path}/split", {"things": ["pg-1"]})
        await api.post(f"{path}/notes", {"text": "Carts only"})
        await api.post(f"{path}/split", {"things": ["cart-2"]})
        assert await notes(api) == await notes(both) == ["pg-1 is full", "Carts only"]
        assert await notes(shop) == ["Carts only"]
        await api.post(f"{path}/resolve")
        assert "pg-1" not in str([await shop.get(each) for each in (path, f"/{path}", f"{path}/postmortem")])
