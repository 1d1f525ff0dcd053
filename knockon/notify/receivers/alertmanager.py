"""Prometheus Alertmanager's API v2."""

import time
from typing import Any

import msgspec
from aiohttp import ClientSession
from yarl import URL

from knockon.core.alerts import ORIGIN, ORIGIN_LABEL
from knockon.core.times import format_time
from knockon.notify.notices import Message, Notice
from knockon.notify.receivers.base import RateCap
from knockon.notify.receivers.http import HttpReceiver

_PATH = "/api/v2/alerts"
_RESEND_EVERY_S = 60
_EXPIRES_AFTER_S = 300
_ALERTS_A_REQUEST = 200

Labels = dict[str, str]


class Alertmanager(HttpReceiver, frozen=True, kw_only=True):
    """A thread's handle is its labels: they are the alert's identity, so they stay when its cause changes."""

    rate_cap: RateCap = 10_000

    @property
    def refresh_every_s(self) -> float:
        return _RESEND_EVERY_S

    async def send(self, session: ClientSession, message: Message, handle: str | None) -> str:
        notice, alerts = message.notice, []
        labels = msgspec.json.decode(handle, type=Labels) if handle else _labels(notice)
        if labels["severity"] != notice.severity:  # Routes go by it, so it has to become another alert.
            alerts.append(_alert(notice, labels, firing=False))
            labels = _labels(notice)
        await self._post(session, [*alerts, _alert(notice, labels, firing=message.step != "resolved")])
        return msgspec.json.encode(labels).decode()

    async def refresh(self, session: ClientSession, firing: list[tuple[Notice, str]]) -> None:
        alerts = [_alert(notice, msgspec.json.decode(handle), firing=True) for notice, handle in firing]
        for first in range(0, len(alerts), _ALERTS_A_REQUEST):
            await self._post(session, alerts[first : first + _ALERTS_A_REQUEST])

    async def _post(self, session: ClientSession, alerts: list[dict[str, Any]]) -> None:
        url = URL(self.url.rstrip("/").removesuffix(_PATH) + _PATH)
        await self.post(session, msgspec.json.encode(alerts), url=url)


def _labels(notice: Notice) -> Labels:
    return {
        "alertname": f"Knockon{notice.kind.capitalize()}",
        ORIGIN_LABEL: ORIGIN,
        "knockon_id": notice.id,
        "severity": notice.severity,
        "event": notice.subject.event,
        **({"instance": notice.subject.host} if notice.subject.host else {}),
    }


def _alert(notice: Notice, labels: Labels, firing: bool) -> dict[str, Any]:
    now = time.time()
    return {
        "labels": labels,
        "annotations": {"summary": notice.title, "description": "\n".join(notice.lines)},
        # Alertmanager refuses an end before the start, which a host with a fast clock would cause.
        "startsAt": format_time(min(notice.time, now)),
        "endsAt": format_time(now + _EXPIRES_AFTER_S if firing else now),
        **({"generatorURL": notice.link} if notice.link else {}),
    }
