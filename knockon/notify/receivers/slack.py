"""Slack, through an incoming webhook or, for real threads, a bot token."""

import html
import re
from typing import Any, ClassVar
from urllib.parse import quote

import msgspec

from knockon.core.alerts import AlertKind
from knockon.core.errors import InputError
from knockon.notify.notices import Message, shorten
from knockon.notify.receivers.base import Channel, DeliveryError
from knockon.notify.receivers.http import HttpReceiver

_POST_MESSAGE = "https://slack.com/api/chat.postMessage"
_HEADER_CHARACTERS, _SECTION_CHARACTERS = 150, 3000
_MAX_SECTIONS = 8
_PASSING_ERRORS = (
    "ratelimited",
    "rate_limited",
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
)


class _SlackAnswer(msgspec.Struct):
    ok: bool
    error: str = ""
    ts: str | None = None


class Slack(HttpReceiver, frozen=True, kw_only=True):
    default_alerts: ClassVar[tuple[AlertKind, ...]] = ("incident", "absence", "warning")
    for_people: ClassVar[bool] = True
    spacing_s: ClassVar[float] = 1

    url: str = _POST_MESSAGE
    token: str | None = None
    channel: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.token) != bool(self.channel) or (self.url == _POST_MESSAGE and not self.token):
            raise InputError(
                "Slack needs either an incoming webhook's `url`, or a bot's `token` and a `channel`"
            )

    async def send(self, channel: Channel, message: Message, handle: str | None) -> str | None:
        body = _body(message)
        if not self.token:
            await self.post(channel, msgspec.json.encode(body))
            return None  # An incoming webhook does not say which message it made.
        body["channel"] = self.channel
        if handle:
            body["thread_ts"] = handle
            if message.worse or message.step == "repeated":  # A reply alone is not seen in the channel.
                body["reply_broadcast"] = True
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json; charset=utf-8"}
        try:
            answer = msgspec.json.decode(
                await self.post(channel, msgspec.json.encode(body), headers), type=_SlackAnswer
            )
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise DeliveryError("the answer is not Slack's; a `token` needs no `url`", retry=False) from error
        if not answer.ok:
            raise DeliveryError(
                f"Slack says {shorten(answer.error, 200)}", retry=answer.error in _PASSING_ERRORS
            )
        return handle or answer.ts


def _body(message: Message) -> dict[str, Any]:
    blocks: list[dict[str, Any]] = [
        {"type": "header", "text": _plain(_escaped(message.headline, _HEADER_CHARACTERS))},
        *({"type": "section", "text": _plain(text)} for text in _sections(message.notice.lines)),
    ]
    links = (_link(caption, url) for caption, url in message.notice.all_links.items())
    if elements := [link for link in links if len(link["text"]) <= _SECTION_CHARACTERS]:
        blocks.append({"type": "context", "elements": elements})
    fallback = _escaped(message.headline, _SECTION_CHARACTERS)
    return {"text": fallback, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def _sections(lines: list[str]) -> list[str]:
    """The lines, escaped, in as few sections as they fit in."""
    sections: list[str] = []
    for line in (_escaped(line, _SECTION_CHARACTERS) for line in lines):
        if sections and len(sections[-1]) + len(line) < _SECTION_CHARACTERS:
            sections[-1] += f"\n{line}"
        else:
            sections.append(line)
    return sections[:_MAX_SECTIONS]


def _link(caption: str, url: str) -> dict[str, Any]:
    address = html.escape(quote(url, safe="%/:?#[]@!$&'()*+,;="), quote=False)
    return {"type": "mrkdwn", "text": f"<{address}|{caption}>", "verbatim": True}


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": text, "emoji": False}


def _escaped(text: str, limit: int) -> str:
    """
    >>> _escaped("a<!channel>", 100), _escaped("a<!channel>", 4)
    ('a&lt;!channel&gt;', 'a…')
    """
    return re.sub(r"&\w*…$", "…", shorten(html.escape(text, quote=False), limit))
