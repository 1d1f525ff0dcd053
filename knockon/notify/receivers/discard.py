"""A receiver for what nobody is meant to hear of. What is routed to it does not count as unrouted."""

from typing import ClassVar

from knockon.core.alerts import AlertKind
from knockon.notify.notices import Message
from knockon.notify.receivers.base import Channel, Receiver


class Discard(Receiver, frozen=True, kw_only=True):
    default_alerts: ClassVar[tuple[AlertKind, ...]] = ()
    takes_alerts: ClassVar[bool] = False

    async def send(self, channel: Channel, message: Message, handle: str | None) -> None:
        pass
