import time
from urllib.parse import quote

import pytest

from knockon.core.events import Event
from knockon.core.link import Hello, HostStatus, Status
from knockon.core.wire import Gap, Heartbeat, Occurrence
from knockon.scoring import LiveScorer
from knockon.server.fleet import Inventory, Registry
from knockon.store import Store
from testbed.server import DB_THEN_WEB, access_in, agent_on, event, serving


def status(now, *hosts, listening_since=0.1):
    return Status(
        time=now,
        hosts=list(hosts),
        listening_since=listening_since,
        caught_up=True,
        upload_lag_s=0,
        refused=0,
        problems=[],
    )


@pytest.fixture
def fleet(tmp_path):
    with access_in(tmp_path) as access:
        yield Inventory(Registry(), LiveScorer(), access.projects)


@pytest.fixture
def site(fleet):
    site = fleet.site_for(Hello("berlin", "journal-1"))
    fleet.connected.add(site.name)
    return site


def test_a_host_is_silent_only_while_its_admin_node_could_have_heard_it(fleet, site):
    fleet.hear_status(site, status(100, HostStatus("db1", 100, 0, Heartbeat(interval_s=10))), 100)
    host = fleet.hosts["db1"]
    assert fleet.health(host, 150) == "up"
    for now in range(110, 301, 10):
        fleet.hear_status(site, status(now), now)
    assert fleet.health(host, 300) == "silent"
    fleet.hear_status(site, status(301, listening_since=None), 301)
    assert fleet.health(host, 301) == "unknown"


def test_an_old_heartbeat_that_is_listed_again_does_not_revive_a_host(fleet, site):
    old = HostStatus("db1", 5100, 45, Heartbeat(interval_s=10, gap=Gap(1, 2, samples=7)))
    fleet.hear_status(site, status(5100, old), 100)  # The admin node's clock is 5,000 s ahead.
    for now in range(110, 901, 10):
        fleet.hear_status(site, status(5000 + now, old), now)
    agent = fleet.hosts["db1"].agent
    assert (fleet.health(fleet.hosts["db1"], 900), agent.clock_is_off, agent.gap.samples) == (
        "silent",
        True,
        7,
    )


def test_a_retired_host_returns_with_a_new_heartbeat_and_not_with_an_old_one(fleet, site):
    last = HostStatus("db1", 100, 0, Heartbeat(interval_s=10))
    fleet.hear_status(site, status(100, last), 100)
    fleet.retire_host("db1", 200)
    fleet.hear_status(site, status(300, last), 300)
    assert not fleet.hosts
    fleet.hear_status(site, status(400, HostStatus("db1", 400, 0, last.heartbeat)), 400)
    assert list(fleet.hosts) == ["db1"]


def test_a_state_restored_on_another_machine_forgets_its_former_embedded_node(fleet, site):
    fleet.embedded_site(Hello("old", "journal-2"))
    fleet.embedded_site(Hello("new", "journal-3"))
    assert sorted(fleet.sites) == ["berlin", "new"]


def test_two_admin_nodes_of_one_name_stay_apart_and_a_rebuilt_one_takes_its_place(fleet, site):
    site.position = 7
    assert fleet.site_for(Hello("berlin", "journal-2")).name == "berlin-journa"
    fleet.connected.clear()
    assert fleet.site_for(Hello("berlin", "journal-1")).position == 7
    assert fleet.site_for(Hello("berlin", "journal-3")).position == 0
    assert len(fleet.sites) == 2


@pytest.mark.limit("hosts in the fleet's list")
async def test_a_projects_100001st_host_pushes_out_its_quietest_that_have_no_agent(tmp_path):
    async with serving(tmp_path) as api:
        web, fleet = api.member("web*"), api.node.fleet
        now, site = time.time(), fleet.site_for(Hello("berlin", "journal-1"))
        fleet.hear_status(site, status(now, HostStatus("web-agent", now, 0, Heartbeat(interval_s=10))), now)
        fleet.add_stored(["db1", *(f"web{number}" for number in range(100_005))])
        assert (await web.get("hosts"))["total"] == 100_000
        await api.post("events", [event("web-new", "down")])
        await api.wait_for_items("hosts", q="web-new")
        assert [(await each.get("hosts"))["total"] for each in (web, api)] == [90_001, 90_002]
        assert "web-agent" in fleet.hosts


async def test_an_agent_shows_with_what_it_holds_and_a_recall_stores_that(tmp_path):
    async with serving(tmp_path) as api:
        async with agent_on(api.node.broker_url, tmp_path, "db1") as agent:
            agent.report([Occurrence(time.time(), "rare", "info")])
            await api.wait_for_items("hosts")
            host = await api.wait_until("hosts/db1", lambda host: host["held_events"])
            assert (host["health"], host["site"], await api.items("events")) == ("up", "home", [])
            assert await api.post("recall") == {"still_holding": []}
            assert [each["event"] for each in await api.items("events")] == ["rare"]
        await api.wait_until("hosts/db1", lambda host: host["health"] == "stopped")
        (site,) = await api.items("sites")
        assert (site["embedded"], site["hosts"]) == (True, {"stopped": 1})
        await api.refused(409, "DELETE", "sites/home")


async def test_a_live_rule_makes_an_agent_send_the_rare_item_that_it_names(tmp_path):
    async with serving(tmp_path) as api, agent_on(api.node.broker_url, tmp_path, "db1") as agent:
        agent.report([Occurrence(time.time(), "io_wait", "info")])
        await api.post("rules", DB_THEN_WEB)
        assert (await api.wait_for_items("warnings"))[0]["because"][0]["event"] == "io_wait"


async def test_a_retired_host_stays_gone_though_the_store_names_it(tmp_path):
    odd = "https://example.org/{a b}?%2F"
    Store(tmp_path / "store", create=True).append_events([Event(1000, "imported", "slow")])
    async with serving(tmp_path) as api:
        await api.post("events", [event(odd, "down", lasting=True)])
        assert [host["health"] for host in await api.wait_for_items("hosts", 2)] == ["no_agent"] * 2
        await api.member("db*").refused(404, "DELETE", "hosts/imported")
        await api.call("DELETE", f"hosts/{quote(odd, safe='')}")
        (incident,) = await api.items("incidents")
        assert not incident["cause"]["active"]
    Store(tmp_path / "store").append_events([Event(1000, "later", "slow")])
    async with serving(tmp_path) as api:
        assert [host["name"] for host in await api.wait_for_items("hosts", 2)] == ["imported", "later"]


async def test_retiring_an_admin_node_ends_its_hosts_events_in_the_store_too(tmp_path):
    async with serving(tmp_path) as api:
        await api.post("events", [event("db1", "down", lasting=True)])
        await api.wait_for_items("incidents")
        api.node.fleet.hosts["db1"].site = api.node.fleet.site_for(Hello("berlin", "journal-1")).name
        await api.call("DELETE", "sites/berlin")
        assert (await api.items("incidents"))[0]["ended"]
        await api.wait_until("events", lambda page: page["items"] and page["items"][0]["expired"])
        assert await api.items("hosts") == []
        assert b"it was retired" in await api.get("/hosts/db1")


async def test_an_alert_that_is_sent_again_after_its_host_was_retired_fires_again(tmp_path):
    alerts = [{"labels": {"alertname": "Down", "instance": "db1:9100", "severity": "critical"}}]
    async with serving(tmp_path) as api:
        await api.post("/api/v2/alerts", alerts)
        await api.wait_for_items("incidents")
        await api.call("DELETE", "hosts/db1")
        await api.post("/api/v2/alerts", alerts)
        await api.wait_until("incidents", lambda page: any(each["firing"] for each in page["items"]))
