import time

import pytest

from knockon.analysis.derive import derive
from knockon.core.events import Event, Sample
from testbed.server import event, serving


async def test_events_come_newest_first_a_page_at_a_time(tmp_path):
    async with serving(tmp_path) as api:
        await api.post("events", [event(f"web{age % 2}", f"e{age}", ago=age) for age in range(5)])
        await api.wait_for_items("events", 5)
        pages = [await api.get("events", limit=2, offset=offset) for offset in (0, 2, 4, 6)]
        assert [[each["event"] for each in page["items"]] for page in pages] == [
            ["e0", "e1"],
            ["e2", "e3"],
            ["e4"],
            [],
        ]
        assert [page["next_offset"] for page in pages] == [2, 4, None, None]
        assert (await api.get("events", host="web1", since="30d"))["total"] == 2
        assert (await api.member("web0").get("events"))["total"] == 3
        assert (await api.member("web0").get("events", host="web1"))["total"] == 0
        assert (await api.member("db*").get("events"))["total"] == 0


@pytest.mark.limit("`GET events` without a host")
async def test_the_whole_fleets_events_are_listed_a_day_at_a_time(tmp_path):
    start = 1_700_000_000
    async with serving(tmp_path) as api:
        api.node.store.append_events([Event(start + second, "db1", "slow") for second in range(-9, 86_409)])
        for span in ({"since": start, "until": start + 86_400}, {"until": start + 86_400}):
            assert (await api.get("events", **span))["total"] == 86_400
        await api.get("events?since=1d")
        assert "name a `host`" in await api.refused(
            400, "GET", f"events?since={start}&until={start + 86_402}"
        )


async def test_a_project_keeps_the_history_of_a_retired_host(tmp_path):
    async with serving(tmp_path) as api:
        web = api.member("web*")
        await web.post("events", [event("web1", "slow")])
        await web.wait_for_items("events")
        await web.call("DELETE", "hosts/web1")
        assert len(await web.items("events")) == 1


@pytest.mark.limit("steps in a host's chart")
async def test_a_chart_has_up_to_2000_steps(tmp_path):
    start = 1_700_000_000
    async with serving(tmp_path) as api:
        api.node.store.append_samples([Sample(start + second, "db1", {"cpu": 1}) for second in range(8000)])
        path = f"hosts/db1/samples?since={start}&until={start + 8000}&points="
        assert len((await api.get(f"{path}2000"))["times"]) == 2000
        assert "<= 2000 - at `$.points`" in await api.refused(400, "GET", f"{path}2001")


async def test_a_spike_survives_the_thinning_of_a_hosts_samples(tmp_path):
    start = int(time.time()) - 1000
    samples = [Sample(start + second, "db1", {"cpu": 100 if second == 250 else 0}) for second in range(1000)]
    async with serving(tmp_path) as api:
        await api.node.admin.submit([], [*samples, Sample(start, "db2", {"mem": 5})])
        path = f"hosts/db1/samples?since={start}&until={start + 1000}&points=10"
        chart = await api.wait_until(path, lambda chart: chart["times"])
        assert chart["attributes"] == {"cpu": {"mean": [0, 0, 1, *[0] * 7], "max": [0, 0, 100, *[0] * 7]}}
        assert (await api.get("hosts/db9/samples"))["times"] == []
        await api.member("web*").refused(404, "GET", path)


async def test_a_hosts_chart_shows_a_project_no_value_taken_over_other_hosts(tmp_path):
    now = time.time() - 10
    async with serving(tmp_path) as api:
        await api.node.admin.submit([], [Sample(now, "db1", {"cpu": 10}), Sample(now, "web1", {"cpu": 90})])
        await api.wait_until("hosts/db1/samples", lambda chart: chart["times"])
        derive(api.node.store, "usual", "avg(cpu)", "site")
        derive(api.node.store, "excess", "cpu - usual")
        derive(api.node.store, "idle", "100 - cpu")
        assert set((await api.get("hosts/db1/samples"))["attributes"]) == {"cpu", "excess", "idle", "usual"}
        assert set((await api.member("db*").get("hosts/db1/samples"))["attributes"]) == {"cpu", "idle"}
