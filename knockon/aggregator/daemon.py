"""An admin node in a process of its own: with its link to a super node, `/healthz` and `/metrics`."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from aiohttp import web

from knockon.aggregator.link import SuperNodeLink
from knockon.aggregator.node import AdminNode
from knockon.aggregator.settings import AdminSettings, parse_listen
from knockon.core.daemon import race
from knockon.core.metrics import CONTENT_TYPE, Metric, render_metrics


async def run_admin(settings: AdminSettings, stop: asyncio.Event) -> None:
    link = SuperNodeLink(settings) if settings.servers else None
    async with AdminNode(settings, followed=link is not None) as node:
        work: list[Coroutine[Any, Any, object]] = [stop.wait(), node.watch()]
        if link:
            work.append(link.keep(node))
        if settings.listen:
            work.append(_serve_health(settings.listen, node, link))
        await race(*work)


async def _serve_health(address: str, node: AdminNode, link: SuperNodeLink | None) -> None:
    async def health(request: web.Request) -> web.Response:
        # A store or a super node that is away loses nothing, and a restart would not bring it back.
        problems = node.problems() + ([link.trouble.message] if link and link.trouble.message else [])
        body = {"accepting": node.is_accepting, "problems": problems}
        return web.json_response(body, status=200 if node.is_accepting else 503)

    async def metrics(request: web.Request) -> web.Response:
        linked = (
            [Metric("knockon_admin_linked", "gauge", "Whether the super node answers.", link.is_up)]
            if link
            else []
        )
        text = render_metrics(node.metrics() + linked)
        return web.Response(body=text.encode(), headers={"Content-Type": CONTENT_TYPE})

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, *parse_listen(address)).start()
        await asyncio.Future()
    finally:
        await runner.cleanup()
