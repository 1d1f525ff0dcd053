"""What every receiver offers."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated, ClassVar, NamedTuple

import aiohttp
from msgspec import Meta

from knockon.core.alerts import AlertKind, stable_id
from knockon.core.errors import KnockonError
from knockon.core.settings import Settings
from knockon.notify.notices import Message, Notice, one_line

TIMEOUT_S = 15

RateCap = Annotated[int, Meta(ge=1)]


class DeliveryError(KnockonError):
    """The message names no secret, such as a URL's path, since it is logged and shown."""

    def __init__(self, reason: str, *, retry: bool, wait_s: float = 0, stop: bool = False) -> None:
        super().__init__(one_line(reason))
        self.retry = retry
        self.wait_s = wait_s  # as the service asked
        self.stop = stop  # it wants nothing more


class PartlyDelivered(DeliveryError):
    """Some recipients have the message, and the `deferred` ones are to be tried again."""

    def __init__(self, reason: str, deferred: tuple[str, ...], handle: str) -> None:
        super().__init__(reason, retry=True)
        self.deferred, self.handle = deferred, handle


class Channel(NamedTuple):
    """What a receiver sends with. `require_active` raises once another server may have taken over."""

    session: aiohttp.ClientSession
    require_active: Callable[[], None]


@asynccontextmanager
async def open_channel(require_active: Callable[[], None]) -> AsyncIterator[Channel]:
    """Its HTTP session checks that this server is still the active one as late as it can: once connected."""

    async def check(*_: object) -> None:
        require_active()

    trace = aiohttp.TraceConfig()
    trace.on_request_start.append(check)
    trace.on_request_headers_sent.append(check)
    async with aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(total=TIMEOUT_S),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "knockon"},
        trace_configs=[trace],
    ) as session:
        yield Channel(session, require_active)


class Receiver(Settings, frozen=True, kw_only=True, tag_field="type", tag=str.lower):
    default_alerts: ClassVar[tuple[AlertKind, ...]] = ("incident", "absence")
    takes_alerts: ClassVar[bool] = True
    keeps_threads_apart: ClassVar[bool] = False  # a program follows each incident by its id, even in a merge
    takes_repeats: ClassVar[bool] = True
    for_people: ClassVar[bool] = False  # who get a warning as a line in its incident's thread
    pages_until_resolved: ClassVar[bool] = False
    spacing_s: ClassVar[float] = 0  # the least time between two messages

    name: Annotated[str, Meta(min_length=1)]
    rate_cap: RateCap = 10  # new threads in ten minutes; the rest are summarised

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def fingerprint(self) -> str:
        return stable_id(self)

    @property
    def refresh_every_s(self) -> float | None:
        return None

    @property
    def split_labels(self) -> tuple[str, ...] | None:
        """The labels by which its notices are to be split into `parts`, if it needs those."""
        return None

    async def send(self, channel: Channel, message: Message, handle: str | None) -> str | None:
        """Deliver, or raise DeliveryError. What this returns is the `handle` of the thread's next message."""
        raise NotImplementedError

    def hand_over(self, merged: str, survivor: str) -> tuple[str, str]:
        """The handles of two threads once their incidents have merged. The first is then resolved."""
        return merged, survivor

    async def refresh(self, channel: Channel, firing: list[tuple[Notice, str]]) -> None:
        """Called every `refresh_every_s`, with the open threads and their handles."""
