"""The super node's side of its links to admin nodes: the embedded one, and those on a WebSocket."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from knockon.core.daemon import race
from knockon.core.errors import Conflict, InputError, Refusal, Unauthenticated
from knockon.core.link import (
    MAX_LINK_MESSAGE_BYTES,
    Entries,
    Hello,
    Position,
    Status,
    cut_to_fit,
    decode_upward,
)
from knockon.core.requests import Orders
from knockon.core.wire import LAST_TIME, encode
from knockon.server.fleet import SiteRecord
from knockon.server.node import Node

HELLO_WAIT_S = 30
_PING_EVERY_S = 20

Send = Callable[[Position | Orders], Awaitable[None]]

log = logging.getLogger(__name__)


async def follow_embedded(node: Node) -> None:
    async def send(message: Position | Orders) -> None:
        if isinstance(message, Position):
            node.admin.confirm(message.position)
        else:
            node.admin.order(message)

    site = node.fleet.embedded_site(node.admin.hello)
    await _follow(node, site, node.admin.follow(site.position), send)


async def follow_remote(
    node: Node, request: web.Request, still_allowed: Callable[[], bool]
) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(
        max_msg_size=MAX_LINK_MESSAGE_BYTES, heartbeat=_PING_EVERY_S, compress=False
    )
    await socket.prepare(request)

    async def send(message: Position | Orders) -> None:
        await socket.send_bytes(
            await _packed(node, message) if isinstance(message, Orders) else encode(message)
        )

    try:
        messages = _received(socket, still_allowed)
        hello = None
        with suppress(TimeoutError):
            async with asyncio.timeout(HELLO_WAIT_S):
                hello = await anext(messages, None)
        if not isinstance(hello, Hello):
            raise InputError(f"a link opens with a hello, within {HELLO_WAIT_S} s")
        site = _admit(node, hello)
        log.info("admin node %r connected from %s", site.name, request.remote)
        await race(_follow(node, site, messages, send), node.closing.wait())
        await socket.close(code=WSCloseCode.GOING_AWAY)
    except (InputError, Refusal, TimeoutError, ConnectionError) as error:
        log.warning("the link from %s was closed: %s", request.remote, error)
        # A close frame holds 123 bytes of text.
        await socket.close(code=WSCloseCode.POLICY_VIOLATION, message=ascii(str(error))[1:-1][:120].encode())
    return socket


async def _packed(node: Node, orders: Orders) -> bytes:
    """An admin node hangs up on a message that is too large, and its site would go unscored."""
    if len(whole := encode(orders)) < MAX_LINK_MESSAGE_BYTES:
        node.orders_trouble.clear()
        return whole
    node.orders_trouble.report(
        f"requests and the rules' items pass {MAX_LINK_MESSAGE_BYTES >> 20} MiB, so some are left out"
    )
    return encode(await asyncio.to_thread(cut_to_fit, orders))


def _admit(node: Node, hello: Hello) -> SiteRecord:
    fleet = node.fleet
    if any(fleet.sites[name].journal == hello.journal for name in fleet.connected):
        raise Conflict("this journal is connected already")  # It retries, and a dead link fails its ping.
    return fleet.site_for(hello)


async def _received(
    socket: web.WebSocketResponse, still_allowed: Callable[[], bool]
) -> AsyncIterator[Hello | Entries | Status]:
    async for frame in socket:
        if frame.type is not WSMsgType.BINARY:
            raise InputError(f"expected a binary frame, not {str(frame.data)[:80]}")
        message = decode_upward(frame.data)
        if isinstance(message, Status) and not still_allowed():
            raise Unauthenticated("its token has been revoked or has expired")
        if isinstance(message, Entries) and not all(0 <= each <= LAST_TIME for each in _times(message)):
            raise InputError("an entry's time lies outside the years 1970 to 2100")
        yield message


def _times(entries: Entries) -> Iterator[float]:
    for event in entries.events:
        yield event.time
        yield event.end or 0
    for sample in entries.samples:
        yield sample.time


async def _follow(
    node: Node, site: SiteRecord, messages: AsyncIterator[Hello | Entries | Status], send: Send
) -> None:
    async def receive() -> None:
        confirmed = 0
        async for message in messages:
            if isinstance(message, Entries):
                await node.pipeline.take(site, message)
            elif isinstance(message, Status):
                node.fleet.hear_status(site, message, time.time())
                if (safe := node.pipeline.safe_positions.get(site.journal, 0)) != confirmed:
                    await send(Position(confirmed := safe))
            await asyncio.sleep(0)  # A backlog arrives without a pause.

    async def give_orders() -> None:
        while True:
            version = node.changes.version
            await send(node.orders())
            await node.changes.wait(version, ["requests", "rules"])

    node.fleet.connected.add(site.name)
    try:
        # From the checkpoint, not from the last entry scored: the admin node forgets what lies before it.
        await send(Position(node.pipeline.safe_positions.get(site.journal, 0)))
        await race(give_orders(), receive())
    finally:
        node.fleet.connected.discard(site.name)
