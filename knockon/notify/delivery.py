"""Delivery to one receiver. Each has a courier of its own, so a dead one delays no other."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from typing import TypeVar

from aiohttp import ClientSession

from knockon.core.daemon import Trouble, back_off, wait_at_most
from knockon.notify.notices import Message
from knockon.notify.outbox import Outbox
from knockon.notify.receivers import DeliveryError
from knockon.notify.receivers.http import open_session
from knockon.notify.threads import Threads

GIVE_UP_AFTER_S = 3 * 86400
_LONGEST_RETRY_S = 300  # for one message, which may be at fault itself
_LONGEST_PAUSE_S = 5  # for the whole receiver, unless it asks for more
_IDLE_S = 0.25

T = TypeVar("T")


class Courier:
    def __init__(self, threads: Threads, outbox: Outbox) -> None:
        self.wake = asyncio.Event()
        self._threads, self._receiver, self._outbox = threads, threads.receiver, outbox
        self._name, self._fingerprint = self._receiver.name, self._receiver.fingerprint
        self._failures = 0
        self._trouble = Trouble(f"notifying {self._name}")
        self._outbox_trouble = Trouble(f"using the outbox for {self._name}")

    async def run(self) -> None:
        next_refresh = 0.0
        async with open_session() as session:
            while True:
                self.wake.clear()
                await self._persist(self._threads.release, time.time())
                if (every_s := self._receiver.refresh_every_s) and time.monotonic() >= next_refresh:
                    worked = await self._refresh(session)
                    next_refresh = time.monotonic() + (every_s if worked else min(every_s, 10))
                if waiting := await self._persist(self._outbox.next_message, self._name, time.time()):
                    await asyncio.sleep(await self._deliver(session, *waiting))
                else:
                    await wait_at_most(_IDLE_S, self.wake)

    async def _deliver(
        self, session: ClientSession, message: Message, attempts: int, handle: str | None
    ) -> float:
        """Try once, and return how long to leave the receiver alone."""
        outbox, name = self._outbox, self._name
        if await self._persist(outbox.is_stopped, name, self._fingerprint):
            reason = "not sent: the receiver asked to be sent nothing more"
            await self._persist(outbox.note_failure, name, message, reason, time.time(), None)
            return 0
        try:
            handle = await self._receiver.send(session, message, handle)
        except DeliveryError as error:
            self._trouble.report(error)
            self._failures += 1
            now = time.time()
            worth_retrying = error.retry and now < message.created + GIVE_UP_AFTER_S
            retry_at = now + back_off(attempts, 1, _LONGEST_RETRY_S) if worth_retrying else None
            if error.stop:
                await self._persist(outbox.set_stopped, name, self._fingerprint)
            await self._persist(outbox.note_failure, name, message, str(error), now, retry_at)
            pause_s = back_off(self._failures, 0.1, _LONGEST_PAUSE_S) if error.retry else 0
            return max(pause_s, error.wait_s, self._receiver.spacing_s)
        self._trouble.clear()
        self._failures = 0
        await self._persist(outbox.note_delivery, name, message, handle, time.time())
        return self._receiver.spacing_s

    async def _refresh(self, session: ClientSession) -> bool:
        try:
            await self._receiver.refresh(session, await self._persist(self._outbox.firing, self._name))
            self._trouble.clear()
            problem = None
        except DeliveryError as error:
            self._trouble.report(error)
            problem = str(error)
        await self._persist(self._outbox.note_contact, self._name, time.time(), problem)
        return problem is None

    async def _persist(self, step: Callable[..., T], *args: object) -> T:
        """Wait out a full disk: going on without the outbox would send messages again and again."""
        while True:
            try:
                result = step(*args)
            except sqlite3.OperationalError as error:
                self._outbox_trouble.report(error)
                await asyncio.sleep(1)
            else:
                self._outbox_trouble.clear()
                return result
