import time

from knockon.analysis.derive import derive
from knockon.core.events import Sample
from tests.server.support import event, serving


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
        assert "name a `host`" in await api.refused(400, "GET", "events?since=2d")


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
