"""Starting and stopping a super node, alone or as one of several that share a database."""

import asyncio
import logging
import secrets
import signal
import socket
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from msgspec import structs

from knockon.aggregator.journal_tables import JOURNAL_SCHEMA
from knockon.aggregator.node import AdminNode
from knockon.core.daemon import in_background, race
from knockon.core.errors import InputError, KnockonError
from knockon.core.folders import own_folder
from knockon.database import Database, Schema
from knockon.server.access import ACCESS_SCHEMA
from knockon.server.databases import SCHEMAS, file_of, open_in_folder
from knockon.server.election import Active, Election
from knockon.server.node import Node
from knockon.server.runtime import tune_runtime
from knockon.server.settings import ServerSettings
from knockon.server.web.app import build_app
from knockon.server.web.clients import ClientAddresses
from knockon.server.web.listener import Listener
from knockon.server.web.standby import standby_app
from knockon.store import Store, StoreError

if TYPE_CHECKING:
    from knockon.database.lease import Lease

_STORE_WAIT_S = 5
_REST_AFTER_FAILING_S = 0.5  # so that a standby gets its turn first
_HAND_OVER_WITHIN_S = 1.5  # of a stop; what is not saved by then is scored again by the next server

log = logging.getLogger(__name__)


async def serve(
    read_settings: Callable[[], ServerSettings], admin_token: str | None, stop: asyncio.Event
) -> None:
    """`knockon serve`: run until `stop` is set, and read the notification settings again on SIGHUP."""
    server = Server(read_settings(), admin_token)
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, server.reload, read_settings)
    async with server:
        await server.run(stop)


@asynccontextmanager
async def run_server(settings: ServerSettings, admin_token: str | None = None) -> AsyncIterator[Node]:
    """A super node that is active and answering on entry. Port 0 takes any free one."""
    async with Server(settings, admin_token) as server:
        await server.stand_by()
        async with server.active() as node:
            yield node


class Server:
    """While it is entered, it holds the state folder and the port."""

    def __init__(self, settings: ServerSettings, admin_token: str | None) -> None:
        if not settings.store:
            raise InputError("the server needs a store: give --store a folder or s3://BUCKET/PREFIX")
        self._settings, self._admin_token = settings, admin_token
        self._election = Election(settings.database) if settings.database else None
        self._relay_secret = secrets.token_urlsafe()
        self._clients = ClientAddresses(settings.trusted_proxies, self._relay_secret)
        self._lease: Lease | None = None
        self._node: Node | None = None

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            stack.enter_context(own_folder(self._settings.state))
            self._listener = Listener(self._settings.listen, self._settings.tls)
            stack.push_async_callback(self._listener.close)
            stack.callback(self._let_go)
            await _make_store(self._settings.store)
            self._held = stack.pop_all()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._held.aclose()

    async def run(self, stop: asyncio.Event) -> None:
        """Be the active server whenever it is this one's turn."""
        while True:
            await race(self.stand_by(), stop.wait())
            if stop.is_set():
                return None
            try:
                async with self.active() as node:
                    _greet(node)
                    return await race(stop.wait(), tune_runtime())
            except KnockonError as error:
                if self._election is None or isinstance(error, InputError):
                    raise
                log.warning("this server is no longer the active one: %s", error)
                await asyncio.sleep(_REST_AFTER_FAILING_S)

    def reload(self, read_settings: Callable[[], ServerSettings]) -> None:
        """Take up new notification settings. Bad ones leave the old ones working."""
        try:
            new = read_settings()
            if self._node:
                self._node.notifier.reload(new.notify)
        except (KnockonError, OSError) as error:
            log.error("the settings were not reloaded, and the old ones go on working: %s", error)
            return
        self._settings = structs.replace(self._settings, notify=new.notify)
        others = "" if new == self._settings else "; the other changes need a restart"
        log.info("the notification settings were reloaded%s", others)

    async def stand_by(self) -> None:
        """Return once this server may be the active one. On SQLite, that is at once."""
        if self._election is None:
            return
        await self._answer_as_standby()
        url = (self._settings.peer_url or self._listener.url).rstrip("/")
        pinned = self._listener.fingerprint if url.startswith("https:") else None
        self._lease = await self._election.win(Active(url, self._relay_secret, pinned))

    @asynccontextmanager
    async def active(self) -> AsyncIterator[Node]:
        """Score, notify and answer. If that fails, or the lease ends, the block is cancelled.

        Leaving saves the state, uploads what is journaled and lets another server take over.
        """
        async with AsyncExitStack() as stack:
            stack.callback(self._let_go)
            await self._listener.answer_with(None)  # For this moment, new connections wait.
            self._node = node = await self._restore(stack)
            stack.push_async_callback(_save, node)
            await stack.enter_async_context(_alongside(race(node.run(), _watch(self._lease))))
            stack.push_async_callback(self._stop_answering, node)
            await self._listener.answer_with(build_app(node, self._clients))
            yield node

    async def _restore(self, stack: AsyncExitStack) -> Node:
        settings, lease, databases = self._settings, self._lease, dict[Schema, Database]()
        open_database = lease.open if lease else partial(open_in_folder, settings.state)
        for schema in SCHEMAS:
            databases[schema] = stack.enter_context(
                closing(await in_background(partial(open_database, schema)))
            )
        embedded = settings.embedded_admin()
        if lease and not embedded.broker and _is_taken(embedded.mqtt_port):
            # A paused server on this machine may hold it, and paging matters more than this machine's agent.
            log.warning("port %s is taken, so the embedded broker listens on another", embedded.mqtt_port)
            embedded = structs.replace(embedded, mqtt_port=0)
        admin = await stack.enter_async_context(
            AdminNode(embedded, followed=True, database=databases[JOURNAL_SCHEMA])
        )
        url = (settings.url or self._listener.url).rstrip("/")
        node = Node(
            self._settings, url, admin, self._admin_token, databases, stack.enter_context(ExitStack())
        )
        await node.intake.start()
        await node.models.start(settings.models)
        return node

    async def _stop_answering(self, node: Node) -> None:
        if self._lease:
            asyncio.get_running_loop().call_later(_HAND_OVER_WITHIN_S, in_background, self._lease.hand_over)
        node.links.close()
        await self._answer_as_standby()

    async def _answer_as_standby(self) -> None:
        await self._listener.answer_with(
            standby_app(self._election, self._clients) if self._election else None
        )

    def _let_go(self) -> None:
        if self._lease:
            self._lease.close()
        self._lease = self._node = None


def _greet(node: Node) -> None:
    log.info("knockon is at %s", node.url)
    if path := node.access.first_start_path():
        log.info("make the first administrator with this one-time link: %s%s", node.url, path)
        if node.settings.database and file_of(node.settings.state, ACCESS_SCHEMA).exists():
            log.warning("the state in %s is not in use; see `knockon database copy`", node.settings.state)


async def _make_store(location: str) -> None:
    """One that cannot be a store stops the start. One that is merely away does not: alerts need none."""
    with suppress(StoreError, OSError):
        await asyncio.wait_for(in_background(partial(Store, location, create=True)), _STORE_WAIT_S)


def _is_taken(port: int) -> bool:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return False
    return True


async def _watch(lease: "Lease | None") -> None:
    while lease:
        lease.require()
        await asyncio.sleep(0.1)
    await asyncio.Future()


@asynccontextmanager
async def _alongside(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run the work for as long as the block does. If it fails, the block is cancelled."""
    try:
        async with asyncio.TaskGroup() as group:
            working = group.create_task(work)
            await asyncio.sleep(0)  # A task that is cancelled before it starts would drop `work` unawaited.
            yield
            working.cancel()
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def _save(node: Node) -> None:
    try:
        await node.pipeline.checkpoint()
    except (KnockonError, OSError) as error:
        log.warning("cannot save the state, so the last events will be scored again: %s", error)
