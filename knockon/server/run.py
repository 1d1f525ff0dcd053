"""Starting and stopping a super node."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from functools import partial
from ipaddress import ip_address

from aiohttp import web
from aiohttp.log import server_logger

from knockon.aggregator.node import AdminNode
from knockon.aggregator.settings import parse_listen
from knockon.core.daemon import in_background, race
from knockon.core.errors import InputError, KnockonError
from knockon.core.folders import own_folder
from knockon.server.jobs.schedule import mine_on_schedule
from knockon.server.links import follow_embedded
from knockon.server.node import Node
from knockon.server.pauses import keep_pauses_short
from knockon.server.settings import ServerSettings
from knockon.server.web.api.problems import is_our_fault
from knockon.server.web.app import build_app
from knockon.store import Store, StoreError

_STORE_WAIT_S = 5
_SHUTDOWN_WAIT_S = 5
_SERIES_EVERY_S = 300
_STORED_HOSTS_EVERY_S = 600

log = logging.getLogger(__name__)


async def serve(settings: ServerSettings, stop: asyncio.Event) -> None:
    """`knockon serve`."""
    async with run_server(settings, os.environ.get("KNOCKON_TOKEN")) as node:
        log.info("knockon is at %s", node.url)
        if path := node.access.first_start_path():
            log.info("make the first administrator with this one-time link: %s%s", node.url, path)
        await race(stop.wait(), keep_pauses_short())


@asynccontextmanager
async def run_server(settings: ServerSettings, admin_token: str | None = None) -> AsyncIterator[Node]:
    """A super node with its embedded admin node, answering on entry. Port 0 takes any free one.

    Leaving saves the state and uploads what is journaled. If the node fails, the block is cancelled.
    """
    if not settings.store:
        raise InputError("the server needs a store: give --store a folder or s3://BUCKET/PREFIX")
    tls = settings.tls.context() if settings.tls else None
    async with AsyncExitStack() as stack:
        stack.enter_context(own_folder(settings.state))
        listener, url = _listen(settings)
        stack.enter_context(listener)
        await _make_store(settings.store)
        admin = await stack.enter_async_context(AdminNode(settings.embedded_admin(), followed=True))
        node = Node(settings, url, admin, admin_token, stack.enter_context(ExitStack()))
        await node.models.start(settings.models)
        stack.push_async_callback(_save, node)
        await stack.enter_async_context(_working(node))
        server_logger.addFilter(is_our_fault)
        runner = web.AppRunner(build_app(node), access_log=None, shutdown_timeout=_SHUTDOWN_WAIT_S)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        stack.callback(node.closing.set)
        await web.SockSite(runner, listener, ssl_context=tls).start()
        yield node


async def _make_store(location: str) -> None:
    """One that cannot be a store stops the start. One that is merely away does not: alerts need none."""
    with suppress(StoreError, OSError):
        await asyncio.wait_for(in_background(partial(Store, location, create=True)), _STORE_WAIT_S)


def _listen(settings: ServerSettings) -> tuple[socket.socket, str]:
    host, port = parse_listen(settings.listen)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise KnockonError(f"cannot listen on {settings.listen}: {error.strerror}; see --listen") from error
    address, port = listener.getsockname()[:2]
    if not settings.tls and not ip_address(address).is_loopback:
        log.warning(
            "tokens and passwords cross the network unencrypted: set [tls], or put a TLS proxy in front"
        )
    name = (
        socket.gethostname() if ip_address(address).is_unspecified else f"[{host}]" if ":" in host else host
    )
    return listener, (settings.url or f"{'https' if settings.tls else 'http'}://{name}:{port}").rstrip("/")


@asynccontextmanager
async def _working(node: Node) -> AsyncIterator[None]:
    work = [
        node.admin.watch(),
        follow_embedded(node),
        node.pipeline.run(),
        node.notifier.run(),
        node.jobs.run(),
        node.models.watch_files(node.settings.models),
        node.rulebook.publish(lambda rules: node.store.write_rules(rules)),
        _end_requests(node),
        _follow_series(node),
        _learn_stored_hosts(node),
    ]
    if node.settings.mining.every:
        work.append(mine_on_schedule(node.settings, node.jobs, node.fleet, node.rulebook))
    try:
        async with asyncio.TaskGroup() as group:
            working = group.create_task(race(*work))
            await asyncio.sleep(0)  # A task that is cancelled before it starts would drop `work` unawaited.
            yield
            working.cancel()
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def _save(node: Node) -> None:
    try:
        await node.pipeline.checkpoint()
    except (KnockonError, OSError) as error:
        log.warning("cannot save the state, so the next start scores the last events again: %s", error)


async def _end_requests(node: Node) -> None:
    while True:
        await asyncio.sleep(1)
        node.requests.refresh(time.time())


async def _follow_series(node: Node) -> None:
    while True:
        version = node.changes.version
        ends = node.series.follow(node.requests.active, node.models.live.attributes(), time.time())
        node.pipeline.raise_events(ends)
        with suppress(TimeoutError):
            async with asyncio.timeout(_SERIES_EVERY_S):
                await node.changes.wait(version, ["requests", "models"])


async def _learn_stored_hosts(node: Node) -> None:
    while True:
        with suppress(KnockonError, OSError):  # The admin node reports a store that is away.
            node.fleet.add_stored(await in_background(lambda: node.store.sites()))
        await asyncio.sleep(_STORED_HOSTS_EVERY_S)
