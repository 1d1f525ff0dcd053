"""Trying a receiver."""

import time

from msgspec.structs import replace

from knockon.notify.notices import Message, trial_notice
from knockon.notify.receivers import Receiver
from knockon.notify.receivers.http import open_session


async def try_receiver(receiver: Receiver, dashboard_url: str | None) -> None:
    """Send a test, and resolve it where it would otherwise stay open. Raises DeliveryError."""
    now = time.time()
    notice = trial_notice(now, dashboard_url)
    async with open_session() as session:
        handle = await receiver.send(session, Message(f"msg_{notice.id}", "opened", now, notice), None)
        if receiver.pages_until_resolved:
            resolved = Message(f"msg_{notice.id}_end", "resolved", now, replace(notice, state="resolved"))
            await receiver.send(session, resolved, handle)
