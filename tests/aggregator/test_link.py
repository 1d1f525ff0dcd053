"""The admin node's end of the WebSocket, against a super node that says only what each test tells it to."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from knockon.aggregator.link import SuperNodeLink
from knockon.core.errors import InputError
from knockon.core.events import Event
from knockon.core.link import LINK_PATH, Entries, Position, decode_upward
from knockon.core.wire import encode
from testbed.daemons import eventually
from testbed.support import free_port
from tests.aggregator.support import admin_settings, open_site


@asynccontextmanager
async def linked(folder, handler):
    (folder / "token").write_text("secret\n")
    app = web.Application()
    app.router.add_get(LINK_PATH, handler)
    async with TestServer(app) as server, open_site(folder) as site:
        servers = (f"http://127.0.0.1:{free_port()}", str(server.make_url("/")))  # The first is down.
        link = SuperNodeLink(admin_settings(folder, server=servers, token_file=folder / "token"))
        task = asyncio.create_task(link.keep(site.node))
        yield site, link
        task.cancel()
        await asyncio.wait([task])


async def test_after_an_outage_the_super_node_gets_all_that_follows_its_own_position(tmp_path):
    position, connections = 0, []

    async def take_two_entries_but_keep_only_the_first(request):
        nonlocal position
        assert request.headers["Authorization"] == "Bearer secret"
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.receive_bytes()
        await socket.send_bytes(encode(Position(position)))
        connections.append(names := [])
        async for frame in socket:
            if isinstance(message := decode_upward(frame.data), Entries):
                names += [event.event for event in message.events]
                position = position or message.position
            if names == ["a", "b"]:
                await socket.send_bytes(b"nonsense, which ends the connection")
        return socket

    async with linked(tmp_path, take_two_entries_but_keep_only_the_first) as (site, _):
        await site.node.submit([Event(1, "db1", "a")])
        await eventually(lambda: position)
        await site.node.submit([Event(2, "db1", "b")])
        await eventually(lambda: len(connections) == 2)
        await site.node.submit([Event(3, "db1", "c")])
        await eventually(lambda: connections == [["a", "b"], ["b", "c"]])


async def test_a_refused_token_is_named_as_the_cause(tmp_path):
    async def refuse(request):
        raise web.HTTPUnauthorized

    async with linked(tmp_path, refuse) as (_, link):
        await eventually(lambda: "refused the token" in (link.trouble.message or ""))


def test_a_link_needs_a_token(tmp_path, monkeypatch):
    monkeypatch.delenv("KNOCKON_TOKEN", raising=False)
    with pytest.raises(InputError, match="KNOCKON_TOKEN"):
        SuperNodeLink(admin_settings(tmp_path, server="http://127.0.0.1:1"))


def test_a_password_in_the_super_nodes_address_is_refused_and_not_repeated(tmp_path):
    with pytest.raises(InputError, match="takes no password") as refusal:
        admin_settings(tmp_path, server="https://site:hunter2@127.0.0.1:1")
    assert "hunter2" not in str(refusal.value)
