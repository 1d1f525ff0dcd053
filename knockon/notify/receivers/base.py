"""What every receiver offers."""

from typing import Annotated, ClassVar

from aiohttp import ClientSession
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


class Receiver(Settings, frozen=True, kw_only=True, tag_field="type", tag=str.lower):
    default_alerts: ClassVar[tuple[AlertKind, ...]] = ("incident", "absence")
    needs_outcomes: ClassVar[bool] = True  # of warnings: a program does, and a person does not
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

    async def send(self, session: ClientSession, message: Message, handle: str | None) -> str | None:
        """Deliver, or raise DeliveryError. What this returns is the `handle` of the thread's next message."""
        raise NotImplementedError

    async def refresh(self, session: ClientSession, firing: list[tuple[Notice, str]]) -> None:
        """Called every `refresh_every_s`, with the open threads and their handles."""


def shorten(text: str, limit: int) -> str:
    """
    >>> shorten("abcdef", 4), shorten("abcd", 4)
    ('abc…', 'abcd')
    """
    return text if len(text) <= limit else text[: limit - 1] + "…"
