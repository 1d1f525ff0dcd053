"""The super node's side of its links to admin nodes: the embedded one, and those at other sites."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from knockon.aggregator.node import AdminNode
from knockon.core.daemon import Trouble, race
from knockon.core.errors import Conflict
from knockon.core.link import MAX_LINK_MESSAGE_BYTES, Entries, Hello, Position, Status, cut_to_fit
from knockon.core.requests import Orders
from knockon.core.wire import encode
from knockon.server.changes import Changes
from knockon.server.fleet import Inventory, SiteRecord
from knockon.server.pipeline import Pipeline

Messages = AsyncIterator[Hello | Entries | Status]
Send = Callable[[Position | Orders], Awaitable[None]]

log = logging.getLogger(__name__)


class SiteLinks:
    """Passes each admin node's records to the pipeline, and gives it the current `orders`."""

    def __init__(
        self, fleet: Inventory, pipeline: Pipeline, changes: Changes, orders: Callable[[], Orders]
    ) -> None:
        self._fleet, self._pipeline, self._changes, self._orders = fleet, pipeline, changes, orders
        self._closing = asyncio.Event()
        self.trouble = Trouble("orders to further sites")

    async def follow_embedded(self, admin: AdminNode) -> None:
        async def send(message: Position | Orders) -> None:
            if isinstance(message, Position):
                admin.confirm(message.position)
            else:
                admin.order(message)

        site = self._fleet.embedded_site(admin.hello)
        await self._follow(site, admin.follow(site.position), send)

    async def follow_remote(
        self, hello: Hello, messages: Messages, send_bytes: Callable[[bytes], Awaitable[None]]
    ) -> None:
        """Return when the messages end, or at `close`."""

        async def send(message: Position | Orders) -> None:
            await send_bytes(await self._packed(message) if isinstance(message, Orders) else encode(message))

        fleet = self._fleet
        if any(fleet.sites[name].journal == hello.journal for name in fleet.connected):
            raise Conflict("this journal is connected already")  # It retries, and a dead link fails its ping.
        site = fleet.site_for(hello)
        log.info("admin node %r connected", site.name)
        await race(self._follow(site, messages, send), self._closing.wait())

    def close(self) -> None:
        self._closing.set()

    async def _packed(self, orders: Orders) -> bytes:
        """An admin node hangs up on a message that is too large, and its site would go unscored."""
        if len(whole := encode(orders)) < MAX_LINK_MESSAGE_BYTES:
            self.trouble.clear()
            return whole
        self.trouble.report(
            f"requests and the rules' items pass {MAX_LINK_MESSAGE_BYTES >> 20} MiB, so some are left out"
        )
        return encode(await asyncio.to_thread(cut_to_fit, orders))

    async def _follow(self, site: SiteRecord, messages: Messages, send: Send) -> None:
        self._fleet.connected.add(site.name)
        try:
            # From the checkpoint, not from the last entry scored: the admin node forgets what lies before it.
            await send(Position(self._pipeline.safe_positions.get(site.journal, 0)))
            await race(self._give_orders(send), self._receive(site, messages, send))
        finally:
            self._fleet.connected.discard(site.name)

    async def _give_orders(self, send: Send) -> None:
        while True:
            version = self._changes.version
            await send(self._orders())
            await self._changes.wait(version, ["requests", "rules"])

    async def _receive(self, site: SiteRecord, messages: Messages, send: Send) -> None:
        confirmed = 0
        async for message in messages:
            if isinstance(message, Entries):
                await self._pipeline.take(site, message)
            elif isinstance(message, Status):
                self._fleet.hear_status(site, message, time.time())
                if (safe := self._pipeline.safe_positions.get(site.journal, 0)) != confirmed:
                    await send(Position(confirmed := safe))
            await asyncio.sleep(0)  # A backlog arrives without a pause.
