"""The admin node's end of its WebSocket to the super node."""

import asyncio
import os
import ssl
import time
from contextlib import aclosing
from itertools import cycle
from typing import NoReturn

import aiohttp

from knockon.aggregator.node import AdminNode
from knockon.aggregator.settings import AdminSettings
from knockon.core.daemon import Trouble, back_off, race
from knockon.core.errors import InputError
from knockon.core.link import LINK_PATH, MAX_LINK_MESSAGE_BYTES, Position, decode_downward
from knockon.core.requests import Orders
from knockon.core.settings import read_secret
from knockon.core.wire import Malformed, encode

_PING_EVERY_S = 5  # so that a paused server is left within 8 s
_SETTLED_S = 20  # A link that has lasted so long is retried at once.
_FIRST_RETRY_S = 0.1
_LONGEST_RETRY_S = 2
_REFUSALS = {401: "it refused the token", 403: "it refused the token", 503: "no server is active just now"}


class SuperNodeLink:
    """Stays connected to one of `settings.servers`, and tries the next whenever that fails."""

    def __init__(self, settings: AdminSettings) -> None:
        token = (
            read_secret(settings.token_file) if settings.token_file else os.environ.get("KNOCKON_TOKEN", "")
        )
        if not token or not token.isprintable():
            raise InputError("--server needs a token, on one line: set KNOCKON_TOKEN, or `token_file`")
        self._urls = cycle(url.rstrip("/").removesuffix(LINK_PATH) + LINK_PATH for url in settings.servers)
        self._headers = {"Authorization": f"Bearer {token}"}
        try:
            self._tls = ssl.create_default_context(cafile=settings.server_ca_file)
        except OSError as error:
            raise InputError(f"{settings.server_ca_file}: {error}") from error
        self.trouble = Trouble(f"super node {', '.join(settings.servers)}")
        self.is_up = False

    async def keep(self, node: AdminNode) -> NoReturn:
        """Send the node's entries up and take orders for it, reconnecting for ever."""
        failures = 0
        async with aiohttp.ClientSession(
            headers=self._headers, timeout=aiohttp.ClientTimeout(total=_PING_EVERY_S)
        ) as session:
            while True:
                started = time.monotonic()
                try:
                    async with session.ws_connect(
                        next(self._urls),
                        ssl=self._tls,
                        heartbeat=_PING_EVERY_S,
                        max_msg_size=MAX_LINK_MESSAGE_BYTES,
                    ) as socket:
                        await self._converse(socket, node)
                except aiohttp.WSServerHandshakeError as error:
                    cause = _REFUSALS.get(error.status, "it is no super node")
                    self.trouble.report(f"{cause} (HTTP {error.status})")
                except aiohttp.ClientConnectorError as error:
                    self.trouble.report(error.__cause__ or error)
                except (aiohttp.ClientError, OSError, Malformed) as error:
                    self.trouble.report(str(error) or "no answer")
                self.is_up = False
                failures = 0 if time.monotonic() - started > _SETTLED_S else failures + 1
                await asyncio.sleep(back_off(failures, _FIRST_RETRY_S, _LONGEST_RETRY_S))

    async def _converse(self, socket: aiohttp.ClientWebSocketResponse, node: AdminNode) -> None:
        await socket.send_bytes(encode(node.hello))
        while not isinstance(first := await _receive(socket), Position):
            node.order(first)
        self.is_up = True
        self.trouble.clear()
        node.confirm(first.position)
        await race(_send_up(socket, node, first.position), _take_down(socket, node))


async def _send_up(socket: aiohttp.ClientWebSocketResponse, node: AdminNode, position: int) -> None:
    async with aclosing(node.follow(position)) as messages:
        async for message in messages:
            await socket.send_bytes(encode(message))


async def _take_down(socket: aiohttp.ClientWebSocketResponse, node: AdminNode) -> NoReturn:
    while True:
        match await _receive(socket):
            case Position(position):
                node.confirm(position)
            case Orders() as orders:
                node.order(orders)


async def _receive(socket: aiohttp.ClientWebSocketResponse) -> Position | Orders:
    frame = await socket.receive()
    if frame.type is not aiohttp.WSMsgType.BINARY:
        raise ConnectionError(f"it closed the connection {frame.extra or ''}".strip())
    return decode_downward(frame.data)
