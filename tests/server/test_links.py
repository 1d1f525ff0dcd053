import asyncio
import time
from contextlib import asynccontextmanager

import aiohttp
import pytest

from knockon.aggregator.daemon import run_admin
from knockon.aggregator.settings import AdminSettings
from knockon.core.alerts import rule_id
from knockon.core.events import Event, Item
from knockon.core.link import MAX_LINK_MESSAGE_BYTES, Entries, Hello, Position, Status, decode_downward
from knockon.core.rules import Rule
from knockon.core.settings import convert_settings
from knockon.core.wire import Occurrence, encode
from testbed.server import DB_THEN_WEB, TOKEN, agent_on, serving, skip_ahead
from testbed.support import free_port

QUIET = Status(time=1, hosts=[], listening_since=1, caught_up=True, upload_lag_s=0, refused=0, problems=[])


@asynccontextmanager
async def admin_node(folder, name, server):
    (folder / "token").write_text(TOKEN)
    table = {"name": name, "server": server, "token_file": str(folder / "token"), "mqtt_port": free_port()}
    table |= {"store": str(folder / "store"), "state": str(folder / name), "upload_every": 0.1}
    stop = asyncio.Event()
    task = asyncio.create_task(run_admin(convert_settings(table, AdminSettings, "the test"), stop))
    try:
        yield f"mqtt://127.0.0.1:{table['mqtt_port']}"
    finally:
        stop.set()
        await task


def link(api, token=TOKEN):
    headers = {"Authorization": f"Bearer {token}"}
    return api.session.ws_connect(
        f"{api.url}/api/v1/link", headers=headers, max_msg_size=MAX_LINK_MESSAGE_BYTES
    )


async def test_two_sites_take_one_request_and_nothing_is_missed_while_the_super_node_is_down(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    async with (
        admin_node(tmp_path, "berlin", f"http://{address}") as berlin,
        admin_node(tmp_path, "paris", f"http://{address}") as paris,
        agent_on(berlin, tmp_path, "db1") as db1,
        agent_on(paris, tmp_path, "web1") as web1,
    ):
        async with serving(tmp_path, listen=address) as api:
            request = await api.post("requests", {"attributes": ["cpu"]})
            await api.wait_until(
                f"requests/{request['id']}", lambda each: each["taken_by"] == ["db1", "web1"]
            )
            assert [host["site"] for host in await api.items("hosts")] == ["berlin", "paris"]
            db1.report([Occurrence(time.time(), "before", "critical")])
            await api.wait_for_items("incidents")
        web1.report([Occurrence(time.time(), "meanwhile", "critical")])
        async with serving(tmp_path, listen=address) as api:
            incidents = await api.wait_for_items("incidents", 2)
            assert [(each["cause"]["event"], each["event_count"]) for each in incidents] == [
                ("meanwhile", 1),
                ("before", 1),
            ]
            assert len(await api.wait_for_items("events", 2)) == 2


async def test_a_position_is_confirmed_only_once_it_is_saved(tmp_path):
    async def next_position(socket):
        while not isinstance(message := decode_downward(await socket.receive_bytes()), Position):
            pass
        return message.position

    async with serving(tmp_path) as api:
        async with link(api) as socket:
            await socket.send_bytes(encode(Hello("berlin", "journal")))
            assert await next_position(socket) == 0
            await socket.send_bytes(encode(Entries(41, [Event(time.time(), "db1", "down")], [])))
            await api.wait_for_items("incidents")
            await api.node.pipeline.checkpoint()
            await socket.send_bytes(encode(QUIET))
            assert await next_position(socket) == 41
        await api.wait_until("sites", lambda page: not page["items"][0]["connected"])
    async with serving(tmp_path) as api:
        async with link(api) as socket:
            await socket.send_bytes(encode(Hello("berlin", "journal")))
            assert await next_position(socket) == 41
        await api.wait_until("sites", lambda page: not page["items"][0]["connected"])
        await api.call("DELETE", "sites/berlin")
        assert [site["name"] for site in await api.items("sites")] == ["home"]


async def test_a_malformed_message_or_a_revoked_token_closes_that_link_alone(tmp_path):
    async def closed(socket):
        async for _ in socket:
            pass
        return socket.close_code == aiohttp.WSCloseCode.POLICY_VIOLATION

    async with serving(tmp_path) as api:
        never = [Event(float("nan"), "db1", "down"), Event(1, "db1", "down", onset=-1e300)]
        for number, message in enumerate([b"\xc1", *(encode(Entries(1, [each], [])) for each in never)]):
            async with link(api) as socket:
                await socket.send_bytes(encode(Hello("berlin", f"journal{number}")))
                await socket.send_bytes(message)
                assert await closed(socket)
        token, secret = api.node.access.tokens.create("paris", "site")
        async with link(api, secret) as socket:
            await socket.send_bytes(encode(Hello("paris", "journal")))
            api.node.access.tokens.revoke(token.id)
            await socket.send_bytes(encode(QUIET))
            assert await closed(socket)
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            await link(api, api.node.access.tokens.create("alertmanager", "sender")[1])
        await api.call("PUT", "projects/shop", {"hosts": ["web*"]})
        confined = {"name": "paris", "role": "site", "projects": ["shop"]}
        assert "whole fleet" in await api.refused(400, "POST", "tokens", confined)
        assert await api.get("/healthz") == {"status": "ok"}


@pytest.mark.heavy
@pytest.mark.limit("admin nodes")
async def test_the_1001st_admin_node_is_turned_away_and_a_known_one_never_is(tmp_path):
    async def answer(name, journal):
        async with link(api) as socket:
            await socket.send_bytes(encode(Hello(name, journal)))
            return await socket.receive()

    async with serving(tmp_path) as api:
        for number in range(999):
            assert (await answer(f"site{number}", f"journal{number}")).data == encode(Position(0))
        for name in ("another", "home"):
            assert "1,000 admin nodes already" in (await answer(name, "new")).extra
        assert (await answer("renamed", "journal0")).data == encode(Position(0))
        assert (await api.get("sites"))["total"] == 1000


@pytest.mark.limit("an admin node's silence before its hello")
async def test_a_link_that_says_nothing_for_30_s_is_closed(tmp_path):
    async with serving(tmp_path) as api, link(api) as slow, link(api) as mute:
        await skip_ahead(25)
        await slow.send_bytes(encode(Hello("berlin", "journal")))
        assert await slow.receive_bytes() == encode(Position(0))
        await skip_ahead(5)
        assert "within 30 s" in (await mute.receive(timeout=4)).extra


@pytest.mark.heavy
@pytest.mark.limit("orders to a further site")
@pytest.mark.parametrize("rule_count", [63, 65])
async def test_orders_that_would_not_fit_the_link_lose_items_but_not_requests(tmp_path, rule_count):
    items = [Item(host="db1", event=f"{number:02}".ljust(2**20, "e")) for number in range(rule_count)]
    rules = [
        Rule(antecedent=(item,), consequent=Item(host="db1", event="down"), confidence=1) for item in items
    ]
    async with serving(tmp_path) as api:
        request = await api.post("requests", {"attributes": ["cpu"]})
        api.node.rulebook.written.update({rule_id(rule): rule for rule in rules})
        await api.post("rules", DB_THEN_WEB)
        async with link(api) as socket:
            await socket.send_bytes(encode(Hello("berlin", "journal")))
            await socket.receive_bytes()
            orders = decode_downward(await socket.receive_bytes())
        assert [each.id for each in orders.requests] == [request["id"]]
        assert len(orders.wanted) == 63 + 3 and Item(host="web1", event="http_5xx") in orders.wanted
        assert any("64 MiB" in problem for problem in api.node.problems()) == (rule_count > 63)
