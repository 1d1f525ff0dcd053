"""Delivery to one receiver. Each has a sender of its own, so a dead one delays no other."""

import asyncio
import logging
import math
import time
from collections.abc import Callable

from msgspec.structs import replace

from knockon.core.alerts import stable_id
from knockon.core.daemon import Trouble, back_off, wait_at_most
from knockon.core.times import DAY_S
from knockon.database import DatabaseError
from knockon.notify.notices import Message
from knockon.notify.outbox import DeliveryAttempt, Outbox, Waiting
from knockon.notify.receiver_threads import Threads
from knockon.notify.receivers.base import Channel, DeliveryError, PartlyDelivered, Receiver, open_channel
from knockon.notify.wording.alerts import trial_notice

GIVE_UP_AFTER_S = 3 * DAY_S
_LONGEST_RETRY_S = 300  # for one message, which may be at fault itself
_LONGEST_PAUSE_S = 5  # for the whole receiver, unless it asks for more
_LONGEST_IDLE_S = 10
_REFRESH_RETRY_S = 10
_PROBLEM_AFTER_S = 300  # of failures that may pass

log = logging.getLogger(__name__)


class Sender:
    """Sends what the outbox holds for a receiver, until it is `retired`."""

    def __init__(self, threads: Threads, outbox: Outbox) -> None:
        self.threads, self._outbox = threads, outbox
        self.status = outbox.load_status(threads.receiver)
        self.wake = asyncio.Event()
        self.retired = False
        self._failures = 0
        self._next_refresh = 0.0
        self._problem_from = math.inf
        self._trouble = Trouble(f"notifying {self.status.name}")
        self._outbox_trouble = Trouble(f"using the outbox for {self.status.name}")

    def note_queued(self, count: int) -> None:
        self.status = replace(self.status, waiting=self.status.waiting + count)
        self.wake.set()

    def problem(self) -> str | None:
        """Why its messages do not arrive, once one has been given up or they have failed for a while."""
        if self.status.last_error and self._problem_from <= time.time():
            return f"{self.status.name} is not getting its notifications: {self.status.last_error}"
        return None

    async def run(self) -> None:
        async with open_channel(self._outbox.require_active) as channel:
            while not self.retired:
                self.wake.clear()
                try:
                    idle_s = min(await self._refresh_if_due(channel), _LONGEST_IDLE_S)
                    waiting = self._outbox.next_message(self.status.name)
                    self._outbox_trouble.clear()
                    if waiting and waiting.next_try <= time.time():
                        await asyncio.sleep(await self._deliver(channel, waiting))
                    else:
                        due_s = waiting.next_try - time.time() if waiting else idle_s
                        await wait_at_most(min(idle_s, due_s), self.wake)
                except DatabaseError as error:  # Such as when another server may have taken over.
                    self._outbox_trouble.report(error)
                    await asyncio.sleep(1)

    async def test(self) -> None:
        """Send a test past the queue. If it arrives, a receiver that had asked to stop is used again."""
        message = trial_message(self.threads.settings.dashboard_url)
        self._outbox.require_active()
        try:
            await send_trial(self.threads.receiver, message)
        except DeliveryError as error:
            await self._record(message, DeliveryAttempt("failed", time.time(), 1, str(error)), queued=False)
            raise
        self.status = replace(self.status, stopped=False)
        await self._record(message, DeliveryAttempt("delivered", time.time(), 1), queued=False)

    async def _deliver(self, channel: Channel, waiting: Waiting) -> float:
        """Try once, and return how long to leave the receiver alone."""
        receiver, message, count = self.threads.receiver, waiting.message, waiting.attempts + 1
        if self.status.stopped:
            reason = "not sent: the receiver asked to be sent nothing more"
            await self._record(message, DeliveryAttempt("failed", time.time(), count, reason))
            return 0
        try:
            handle = await _send(receiver, channel, waiting)
        except DeliveryError as error:
            self._trouble.report(error)
            self._failures += 1
            self.status = replace(self.status, stopped=error.stop)
            attempt = _after_failure(message, count, error)
            if attempt.state == "failed":
                self.threads.repeat_soon(message.notice.id, attempt.time)
            patience_s = 0 if attempt.state == "failed" else _PROBLEM_AFTER_S
            self._problem_from = min(self._problem_from, attempt.time + patience_s)
            await self._record(message, attempt)
            pauses = error.retry and not (attempt.rest or message.recipients)
            pause_s = back_off(self._failures, 0.1, _LONGEST_PAUSE_S) if pauses else 0
            return max(pause_s, error.wait_s, receiver.spacing_s)
        self._trouble.clear()
        self._failures, self._problem_from = 0, math.inf
        await self._record(message, DeliveryAttempt("delivered", time.time(), count, handle=handle))
        return receiver.spacing_s

    async def _refresh_if_due(self, channel: Channel) -> float:
        """Returns the seconds until the next time."""
        if not (every_s := self.threads.receiver.refresh_every_s):
            return math.inf
        if time.monotonic() >= self._next_refresh:
            await self._refresh(channel)
            pause_s = min(every_s, _REFRESH_RETRY_S) if self.status.last_error else every_s
            self._next_refresh = time.monotonic() + pause_s
        return self._next_refresh - time.monotonic()

    async def _refresh(self, channel: Channel) -> None:
        receiver, threads = self.threads.receiver, self.threads.open
        handles = self._outbox.handles(receiver.name)
        # A thread that has yet to open again still has the handle of its last time.
        firing = [
            (each.notice, handles[key]) for key, each in threads.items() if each.told and key in handles
        ]
        try:
            await receiver.refresh(channel, firing)
            self._trouble.clear()
            self.status = replace(self.status, last_error=None, last_delivery=time.time())
        except DeliveryError as error:
            self._trouble.report(error)
            self.status = replace(self.status, last_error=str(error))
        await self._persist(lambda: self._outbox.save_status(receiver, self.status))

    async def _record(self, message: Message, attempt: DeliveryAttempt, queued: bool = True) -> None:
        def save() -> None:
            status, delivered = self.status, attempt.state == "delivered"
            status = replace(
                status,
                waiting=status.waiting - (queued and attempt.state != "waiting") + bool(attempt.rest),
                delivered=status.delivered + delivered,
                failed=status.failed + (attempt.state == "failed"),
                last_delivery=attempt.time if delivered else status.last_delivery,
                last_error=attempt.error,
            )
            self._outbox.save_attempt(message, attempt, self.threads.receiver, status)
            self.status = status

        if queued:
            await self._persist(save)
        else:
            save()

    async def _persist(self, write: Callable[[], None]) -> None:
        """Wait out a full disk: going on without noting what was sent would send it again and again."""
        while True:
            try:
                return write()
            except DatabaseError as error:
                self._outbox_trouble.report(error)
                await asyncio.sleep(1)


def trial_message(dashboard_url: str | None) -> Message:
    notice = trial_notice(time.time(), dashboard_url)
    return Message(f"msg_{notice.id}", "opened", notice.time, notice)


async def send_trial(receiver: Receiver, message: Message) -> None:
    """Send a test, and resolve it where it would otherwise stay open. Raises DeliveryError."""
    async with open_channel(lambda: None) as channel:
        handle = await receiver.send(channel, message, None)
        if receiver.pages_until_resolved:
            notice = replace(message.notice, state="resolved")
            await receiver.send(
                channel, Message(f"{message.id}_end", "resolved", message.created, notice), handle
            )


async def _send(receiver: Receiver, channel: Channel, waiting: Waiting) -> str | None:
    handle = None if waiting.message.step == "opened" else waiting.handle
    try:
        return await receiver.send(channel, waiting.message, handle)
    except (DeliveryError, DatabaseError):
        raise
    except Exception as error:  # A restart would meet the same message again, and send none behind it.
        log.exception("cannot send %s to %s", waiting.message.id, receiver.name)
        raise DeliveryError("a fault in knockon; the server's log has the cause", retry=True) from error


def _after_failure(message: Message, count: int, error: DeliveryError) -> DeliveryAttempt:
    now = time.time()
    if not error.retry or now >= message.created + GIVE_UP_AFTER_S:
        return DeliveryAttempt("failed", now, count, str(error))
    next_try = now + back_off(count - 1, 1, _LONGEST_RETRY_S)
    if isinstance(error, PartlyDelivered):
        rest_id = f"{message.id.partition('-')[0]}-{stable_id(error.deferred)}"
        rest = replace(message, id=rest_id, recipients=error.deferred)
        return DeliveryAttempt("delivered", now, count, str(error), next_try, error.handle, rest)
    return DeliveryAttempt("waiting", now, count, str(error), next_try)
