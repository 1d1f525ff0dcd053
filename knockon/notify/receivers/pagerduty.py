"""PagerDuty's Events API v2."""

from typing import Annotated, Any, ClassVar

import msgspec
from aiohttp import ClientSession
from msgspec import Meta

from knockon.core.times import format_time
from knockon.notify.notices import Message
from knockon.notify.receivers.base import shorten
from knockon.notify.receivers.http import HttpReceiver

_SUMMARY_CHARACTERS, _FIELD_CHARACTERS = 1024, 255
_DETAILS_CHARACTERS = 50_000  # well inside the 512 KB of a body, in any script
_ACTIONS = {"opened": "trigger", "updated": "trigger", "acknowledged": "acknowledge", "resolved": "resolve"}


class PagerDuty(HttpReceiver, frozen=True, kw_only=True):
    pages_until_resolved: ClassVar[bool] = True

    url: str = "https://events.pagerduty.com/v2/enqueue"
    routing_key: Annotated[str, Meta(min_length=1)]

    async def send(self, session: ClientSession, message: Message, handle: str | None) -> None:
        notice, action = message.notice, _ACTIONS[message.step]
        body: dict[str, Any] = {
            "routing_key": self.routing_key,
            "event_action": action,
            "dedup_key": f"knockon-{notice.id}",
        }
        if action == "trigger":
            body["client"] = "knockon"
            body["payload"] = {
                "summary": shorten(notice.title, _SUMMARY_CHARACTERS),
                "severity": notice.severity,
                "source": shorten(notice.subject.host or "knockon", _FIELD_CHARACTERS),
                "class": shorten(notice.subject.event, _FIELD_CHARACTERS),
                "timestamp": format_time(notice.time),
                "custom_details": {notice.kind: shorten(message.text, _DETAILS_CHARACTERS)},
            }
            if notice.link:
                body["client_url"] = notice.link
                body["links"] = [{"href": notice.link, "text": "Open in knockon"}]
        await self.post(session, msgspec.json.encode(body))
