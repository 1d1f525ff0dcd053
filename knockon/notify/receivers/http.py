"""What the receivers that speak HTTP share."""

import os
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import ClassVar

import aiohttp
from yarl import URL

from knockon.core.errors import InputError
from knockon.notify.notices import shorten
from knockon.notify.receivers.base import TIMEOUT_S, Channel, DeliveryError, Receiver

MAX_ANSWER_BYTES = 2**20
MAX_RETRY_AFTER_S = 3600


def check_url(url: str, setting: str) -> None:
    try:
        parsed = URL(url)
    except ValueError:
        parsed = URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise InputError(f"`{setting}` must be an address that starts with http:// or https://")


class HttpReceiver(Receiver, frozen=True, kw_only=True):
    retries_any_status: ClassVar[bool] = False

    url: str
    proxy: str | None = None

    def __post_init__(self) -> None:
        check_url(self.url, "url")
        if self.proxy is not None:
            check_url(self.proxy, "proxy")

    async def post(
        self, channel: Channel, body: bytes, headers: Mapping[str, str] = {}, url: URL | None = None
    ) -> bytes:
        """Send JSON and return the answer. A redirect is a failure: it would carry secrets elsewhere."""
        headers = {"Content-Type": "application/json", **headers}
        try:
            async with channel.session.post(
                url or self.url, data=body, headers=headers, proxy=self.proxy, allow_redirects=False
            ) as response:
                answer = b""
                while len(answer) < MAX_ANSWER_BYTES and (chunk := await response.content.readany()):
                    answer += chunk
        except TimeoutError as error:
            raise DeliveryError(f"no answer in {TIMEOUT_S} s", retry=True) from error
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise DeliveryError(f"cannot reach {URL(self.url).host}: {_cause(error)}", retry=True) from error
        if 200 <= response.status < 300:
            return answer
        raise self.refusal(response, answer)

    def refusal(self, response: aiohttp.ClientResponse, answer: bytes) -> DeliveryError:
        """The error for an answer that is no success, which says whether to try again."""
        status, text = response.status, " ".join(answer[:2000].decode(errors="replace").split())
        if len(response.url.path) > 1:  # Error pages like to quote it.
            text = text.replace(response.url.path_qs, "/…").replace(response.url.path, "/…")
        return DeliveryError(
            shorten(f"HTTP {status} {text}".strip(), 200),
            retry=self.retries_any_status or status in (408, 429) or status >= 500,
            wait_s=retry_after_s(response.headers.get("Retry-After", "")),
        )


def retry_after_s(header: str) -> float:
    """The wait that a Retry-After header asks for, in seconds or as a date.

    >>> retry_after_s("30"), retry_after_s("Wed, 21 Oct 2015 07:28:00 GMT"), retry_after_s("nan")
    (30.0, 0, 0)
    """
    try:
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(header)) else float(header)
    except (ValueError, OverflowError):
        return 0
    return min(max(0, seconds), MAX_RETRY_AFTER_S)


def _cause(error: Exception) -> str:
    """Without the URL, which many of aiohttp's messages hold."""
    if isinstance(error, aiohttp.ClientSSLError | aiohttp.ClientConnectorDNSError):
        return str(error.__cause__ or type(error).__name__)
    return os.strerror(error.errno) if isinstance(error, OSError) and error.errno else type(error).__name__
