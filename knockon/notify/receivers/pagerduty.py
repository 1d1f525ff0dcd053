"""PagerDuty's Events API v2.

An alert there keeps the summary that it was first given, and a later trigger under its key only adds to its
log. So a new suspect also goes as a change event, which the incident shows without paging anybody again.
A rise in severity has to page, as does a lapsed acknowledgement, so each replaces the key.
"""

from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta
from yarl import URL

from knockon.core.times import format_time
from knockon.notify.notices import Message, shorten
from knockon.notify.receivers.base import Channel, DeliveryError
from knockon.notify.receivers.http import HttpReceiver

_SUMMARY_CHARACTERS, _FIELD_CHARACTERS = 1024, 255
_DETAILS_CHARACTERS = 50_000  # well inside the 512 KB of a body, in any script
_MAX_LABELS = 100
_ACTIONS = {"acknowledged": "acknowledge", "resolved": "resolve"}
_ALERTS_PATH, _CHANGES_PATH = "/v2/enqueue", "/v2/change/enqueue"


class PagerDuty(HttpReceiver, frozen=True, kw_only=True):
    """A thread's handle is its present key."""

    for_people: ClassVar[bool] = True
    pages_until_resolved: ClassVar[bool] = True

    url: str = f"https://events.pagerduty.com{_ALERTS_PATH}"
    routing_key: Annotated[str, Meta(min_length=1)]

    async def send(self, channel: Channel, message: Message, handle: str | None) -> str:
        notice = message.notice
        old_key = key = handle or f"knockon-{message.opened_for or notice.id}"
        if action := _ACTIONS.get(message.step):
            await self._send(channel, {"event_action": action, "dedup_key": key})
            return key
        if message.worse:
            key = f"knockon-{notice.id}-{notice.severity}"
            key += "-again" * (key == old_key)
        await self._send(channel, {"event_action": "trigger", "dedup_key": key, **_trigger(message)})
        if key != old_key:
            await self._send(channel, {"event_action": "resolve", "dedup_key": old_key})
        elif message.new_suspect and self.url.endswith(_ALERTS_PATH):
            try:
                await self._send(
                    channel, _change(message), URL(self.url.removesuffix(_ALERTS_PATH) + _CHANGES_PATH)
                )
            except DeliveryError as error:  # Not every service that speaks this API takes changes.
                if error.retry:
                    raise
        return key

    async def _send(self, channel: Channel, body: dict[str, Any], url: URL | None = None) -> None:
        await self.post(channel, msgspec.json.encode({"routing_key": self.routing_key, **body}), url=url)


def _trigger(message: Message) -> dict[str, Any]:
    notice = message.notice
    payload = _payload(message, notice.title, notice.time) | {
        "severity": notice.severity,
        "class": shorten(notice.subject.event, _FIELD_CHARACTERS),
    }
    client = {"client": "knockon"} | ({"client_url": notice.link} if notice.link else {})
    return {"payload": payload, "links": _links(message), **client}


def _change(message: Message) -> dict[str, Any]:
    summary = f"The suspect is now {message.notice.suspect}: {message.notice.title}"
    return {"payload": _payload(message, summary, message.created), "links": _links(message)}


def _payload(message: Message, summary: str, time: float) -> dict[str, Any]:
    notice = message.notice
    details: dict[str, Any] = {notice.kind: shorten(message.text, _DETAILS_CHARACTERS)}
    if labels := list(notice.labels.items())[:_MAX_LABELS]:
        details["labels"] = {shorten(name, 100): shorten(value, _FIELD_CHARACTERS) for name, value in labels}
    return {
        "summary": shorten(summary, _SUMMARY_CHARACTERS),
        "source": shorten(notice.subject.host or "knockon", _FIELD_CHARACTERS),
        "timestamp": format_time(time),
        "custom_details": details,
    }


def _links(message: Message) -> list[dict[str, str]]:
    return [{"href": url, "text": caption} for caption, url in message.notice.all_links.items()]
