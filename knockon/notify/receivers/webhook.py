"""Signed webhooks, to the Standard Webhooks specification."""

import hmac
import time
from base64 import b64decode, b64encode
from typing import ClassVar

import msgspec
from aiohttp import ClientResponse

from knockon.core.alerts import AlertKind
from knockon.core.errors import InputError
from knockon.core.times import format_time
from knockon.notify.notices import Message
from knockon.notify.receivers.base import Channel, DeliveryError, RateCap
from knockon.notify.receivers.http import HttpReceiver

_PREFIX = "whsec_"
_LEAST_KEY_BYTES = 24


class Webhook(HttpReceiver, frozen=True, kw_only=True):
    default_alerts: ClassVar[tuple[AlertKind, ...]] = ("incident", "absence", "warning")
    keeps_threads_apart: ClassVar[bool] = True
    retries_any_status: ClassVar[bool] = True

    secret: str
    rate_cap: RateCap = 10_000

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.secret.startswith(_PREFIX) or len(self._key()) < _LEAST_KEY_BYTES:
            raise InputError(
                f"a webhook's `secret` is {_PREFIX} and at least {_LEAST_KEY_BYTES} bytes in base64; "
                f"make one with: echo {_PREFIX}$(openssl rand -base64 32)"
            )

    async def send(self, channel: Channel, message: Message, handle: str | None) -> None:
        notice = message.notice
        data = {
            "id": notice.id,
            "kind": notice.kind,
            "state": notice.state,
            "severity": notice.severity,
            "time": format_time(notice.time),
            "title": notice.title,
            "text": message.text,
            "link": notice.link,
            **notice.details,
        }
        body = msgspec.json.encode(
            {"type": f"{notice.kind}.{message.step}", "timestamp": format_time(message.created), "data": data}
        )
        timestamp = str(int(time.time()))
        signature = hmac.digest(self._key(), f"{message.id}.{timestamp}.".encode() + body, "sha256")
        headers = {
            "webhook-id": message.id,
            "webhook-timestamp": timestamp,
            "webhook-signature": f"v1,{b64encode(signature).decode()}",
        }
        await self.post(channel, body, headers)

    def refusal(self, response: ClientResponse, answer: bytes) -> DeliveryError:
        if response.status == 410:
            return DeliveryError("HTTP 410: it asks to be sent nothing more", retry=False, stop=True)
        return super().refusal(response, answer)

    def _key(self) -> bytes:
        text = self.secret.removeprefix(_PREFIX)
        try:
            return b64decode(text + "=" * (-len(text) % 4), validate=True)
        except ValueError:
            return b""
