"""A regular request to a watchdog, which alerts when they stop: that is how a dead knockon is noticed."""

import time
from typing import ClassVar

import msgspec

from knockon.core.alerts import AlertKind
from knockon.core.errors import InputError
from knockon.core.times import Duration, format_time
from knockon.notify.notices import Message, Notice
from knockon.notify.receivers.base import Channel
from knockon.notify.receivers.http import HttpReceiver


class HeartbeatReceiver(HttpReceiver, frozen=True, kw_only=True, tag="heartbeat"):
    default_alerts: ClassVar[tuple[AlertKind, ...]] = ()
    takes_alerts: ClassVar[bool] = False

    every: Duration = Duration(60)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.every:
            raise InputError("a heartbeat's `every` must be above 0")

    @property
    def refresh_every_s(self) -> float:
        return self.every

    async def send(self, channel: Channel, message: Message, handle: str | None) -> None:
        await self.refresh(channel, [])

    async def refresh(self, channel: Channel, firing: list[tuple[Notice, str]]) -> None:
        await self.post(
            channel, msgspec.json.encode({"type": "heartbeat", "timestamp": format_time(time.time())})
        )
