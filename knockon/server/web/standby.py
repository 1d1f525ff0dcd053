"""What a standby answers: `/healthz` itself, and all else by passing it to the active server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import aiohttp
from aiohttp import WSMsgType, web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from knockon.core.daemon import race
from knockon.core.errors import Unavailable
from knockon.core.link import MAX_LINK_MESSAGE_BYTES
from knockon.server.election import Active, Election
from knockon.server.web.api.problems import problems
from knockon.server.web.clients import RELAY_HEADER, ClientAddresses

_CONNECT_WAIT_S = 3
_OF_ONE_HOP = ("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect")
_NO_ACTIVE = "no server is active just now; try again"


def standby_app(election: Election, clients: ClientAddresses) -> web.Application:
    relay = _Relay(election, clients)
    app = web.Application(middlewares=[problems], handler_args={"auto_decompress": False})
    app.cleanup_ctx.append(relay.connected)
    app.router.add_get("/healthz", relay.health)
    app.router.add_route("*", "/{path:(?s:.*)}", relay.pass_on)
    return app


class _Relay:
    def __init__(self, election: Election, clients: ClientAddresses) -> None:
        self._election, self._clients = election, clients

    async def connected(self, app: web.Application) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),  # or one user's session would go with the next request
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_WAIT_S),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        ) as self._session:
            yield

    async def health(self, request: web.Request) -> web.Response:
        if self._election.can_take_over:
            return web.json_response({"status": "standby"})
        return web.json_response({"status": "failing"}, status=503)

    async def pass_on(self, request: web.Request) -> web.StreamResponse:
        # For a moment after a take-over, the address that a standby knows may be another standby's.
        if (active := self._election.active) is None or RELAY_HEADER in request.headers:
            raise Unavailable(_NO_ACTIVE, retry_after_s=1)
        answer = web.WebSocketResponse(max_msg_size=MAX_LINK_MESSAGE_BYTES, compress=False)
        if answer.can_prepare(request):
            response: web.StreamResponse = answer
            passing = self._pass_messages(active, request, answer)
        else:
            response = web.StreamResponse()
            passing = self._pass_request(active, request, response)
        try:
            # A paused server would never answer.
            await race(passing, self._election.wait_until_replaced(active))
        except aiohttp.WSServerHandshakeError as refusal:
            return web.Response(status=refusal.status)
        except (aiohttp.ClientError, OSError) as error:
            if not response.prepared:
                self._election.relay_trouble.report(f"{active.url}: {str(error) or 'no answer'}")
        else:
            self._election.relay_trouble.clear()
        if not response.prepared:
            raise Unavailable(_NO_ACTIVE, retry_after_s=1)
        return response

    async def _pass_request(self, active: Active, request: web.Request, response: web.StreamResponse) -> None:
        async with self._session.request(
            request.method,
            _url_at(active, request),
            headers=self._headers(active, request),
            data=request.content if request.body_exists else None,
            allow_redirects=False,
            ssl=_verifying(active),
        ) as answer:
            response.set_status(answer.status)
            response.headers.extend(_end_to_end(answer.headers))
            await response.prepare(request)
            try:
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
            except (aiohttp.ClientError, asyncio.CancelledError):
                if request.transport:  # Half an answer must not look like a whole one.
                    request.transport.abort()
                raise

    async def _pass_messages(self, active: Active, request: web.Request, near: web.WebSocketResponse) -> None:
        async with self._session.ws_connect(
            _url_at(active, request),
            headers=self._headers(active, request),
            max_msg_size=MAX_LINK_MESSAGE_BYTES,
            ssl=_verifying(active),
        ) as far:
            await near.prepare(request)
            await race(_forward(near, far), _forward(far, near))

    def _headers(self, active: Active, request: web.Request) -> CIMultiDict[str]:
        headers = _end_to_end(request.headers)
        headers[RELAY_HEADER] = f"{active.relay_secret} {self._clients.of(request)}"
        return headers


Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


async def _forward(source: Socket, target: Socket) -> None:
    while (frame := await source.receive()).type is WSMsgType.BINARY:
        await target.send_bytes(frame.data)
    if frame.type is WSMsgType.CLOSE:
        with suppress(OSError):
            await target.close(code=frame.data, message=(frame.extra or "").encode())


def _url_at(active: Active, request: web.Request) -> URL:
    return URL(active.url + request.rel_url.raw_path_qs, encoded=True)


def _verifying(active: Active) -> aiohttp.Fingerprint | bool:
    return aiohttp.Fingerprint(active.certificate) if active.certificate else True


def _end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    return CIMultiDict(
        (name, value)
        for name, value in headers.items()
        if name.lower() not in _OF_ONE_HOP and not name.lower().startswith("sec-websocket-")
    )
