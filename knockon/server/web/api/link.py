"""The WebSocket over which an admin node at another site talks to the super node."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from knockon.core.errors import InputError, Refusal, Unauthenticated
from knockon.core.link import MAX_LINK_MESSAGE_BYTES, Entries, Hello, Status, decode_upward
from knockon.core.wire import LAST_TIME
from knockon.server.access import Access
from knockon.server.links import SiteLinks
from knockon.server.web.api.routing import route

HELLO_WAIT_S = 30
_PING_EVERY_S = 20

log = logging.getLogger(__name__)


@route("GET", "link", "site", status=101)
async def open_link(links: SiteLinks, access: Access, request: web.Request) -> web.WebSocketResponse:
    """Open an admin node's WebSocket, which carries the whole fleet's requests and its rules' items."""
    token = request.headers.get("Authorization", "").partition(" ")[2].strip()
    socket = web.WebSocketResponse(
        max_msg_size=MAX_LINK_MESSAGE_BYTES, heartbeat=_PING_EVERY_S, compress=False
    )
    await socket.prepare(request)
    try:
        messages = _received(socket, lambda: access.token_caller(token) is not None)
        hello = None
        with suppress(TimeoutError):
            async with asyncio.timeout(HELLO_WAIT_S):
                hello = await anext(messages, None)
        if not isinstance(hello, Hello):
            raise InputError(f"a link opens with a hello, within {HELLO_WAIT_S} s")
        await links.follow_remote(hello, messages, socket.send_bytes)
        await socket.close(code=WSCloseCode.GOING_AWAY)
    except (InputError, Refusal, TimeoutError, ConnectionError) as error:
        log.warning("the link from %s was closed: %s", request.remote, error)
        # A close frame holds 123 bytes of text.
        await socket.close(code=WSCloseCode.POLICY_VIOLATION, message=ascii(str(error))[1:-1][:120].encode())
    return socket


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
        yield from (event.time, event.began, event.end or 0)
    for sample in entries.samples:
        yield sample.time
