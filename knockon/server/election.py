"""Waiting to become the active one of the servers that share a database."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from knockon.core.daemon import Trouble, in_background
from knockon.database import DatabaseError

if TYPE_CHECKING:
    from knockon.database.lease import Lease

_TRY_EVERY_S = 0.25

log = logging.getLogger(__name__)


class Active(Struct, frozen=True):
    """How standbys reach the active server."""

    url: str
    relay_secret: str  # with which a standby vouches for a client's address
    certificate: bytes | None = None  # its SHA-256, since it need not name the host in `url`


class Election:
    def __init__(self, database_url: str) -> None:
        self._database_url = database_url
        self._changed = asyncio.Event()
        self._trouble = Trouble("waiting for the database")
        self.relay_trouble = Trouble("passing requests to the active server")
        self.active: Active | None = None  # another server
        self.can_take_over = False

    async def win(self, own: Active) -> "Lease":
        """Return once this server is the active one, however long that takes."""
        while True:
            try:
                return await self._stand_by(own)
            except DatabaseError as error:
                self._trouble.report(error)
            finally:
                self.can_take_over = False
                self._follow(None)
            await asyncio.sleep(_TRY_EVERY_S)

    async def wait_until_replaced(self, active: Active) -> None:
        while self.active == active:
            await self._changed.wait()

    async def _stand_by(self, own: Active) -> "Lease":
        from knockon.database.lease import Lease  # A server on SQLite loads no driver for PostgreSQL.

        lease = await in_background(partial(Lease, self._database_url))
        try:
            while not await in_background(partial(lease.acquire, msgspec.json.encode(own))):
                announcement = await in_background(lease.announcement)
                with suppress(msgspec.DecodeError):  # Such as none, while `knockon database copy` runs.
                    self._follow(msgspec.json.decode(announcement or b"", type=Active))
                self.can_take_over = True
                self._trouble.clear()
                await asyncio.sleep(_TRY_EVERY_S)
        except BaseException:
            lease.close()
            raise
        self._trouble.clear()
        return lease

    def _follow(self, active: Active | None) -> None:
        if active != self.active:
            self.active = active
            self._changed.set()
            self._changed.clear()
            if active:
                log.info("standing by for the active server at %s", active.url)
