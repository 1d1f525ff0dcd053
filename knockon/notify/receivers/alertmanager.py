"""Prometheus Alertmanager's API v2.

An incident goes as one alert for each team in it. That alert has the labels of the team's most telling event,
so the routing tree sends it where that event would have gone.
"""

import re
import time
from typing import Any, ClassVar

import msgspec
from yarl import URL

from knockon.core.alerts import ORIGIN, ORIGIN_LABEL
from knockon.core.events import Labels
from knockon.core.times import format_time
from knockon.notify.notices import Message, Notice, TeamPart
from knockon.notify.receivers.base import Channel, RateCap
from knockon.notify.receivers.http import HttpReceiver

_PATH = "/api/v2/alerts"
_RESEND_EVERY_S = 60
_EXPIRES_AFTER_S = 300
_ALERTS_A_REQUEST = 200
_NOT_IN_A_NAME = re.compile(r"^(?=\d)|[^A-Za-z0-9_]")  # Before version 0.27, it refuses a name with any.


class _SentAlert(msgspec.Struct):
    severity: str
    labels: Labels


class Alertmanager(HttpReceiver, frozen=True, kw_only=True):
    """A thread's handle holds the labels that it sent: they are an alert's identity, so they have to stay."""

    takes_repeats: ClassVar[bool] = False  # It has its own `repeat_interval`.

    rate_cap: RateCap = 10_000
    split_by: tuple[str, ...] = ("team", "owner")  # the labels by which its routing tree tells owners apart

    @property
    def refresh_every_s(self) -> float:
        return _RESEND_EVERY_S

    @property
    def split_labels(self) -> tuple[str, ...]:
        return self.split_by

    async def send(self, channel: Channel, message: Message, handle: str | None) -> str:
        notice, before = message.notice, _read(handle)
        sent = {} if message.step == "resolved" else _carried_on(notice, before)
        kept = set(map(id, sent.values()))
        ended = {key: each for key, each in before.items() if id(each) not in kept}
        await self._post(channel, _alerts(notice, ended, firing=False) + _alerts(notice, sent, firing=True))
        return _write(sent)

    def hand_over(self, merged: str, survivor: str) -> tuple[str, str]:
        """Each team keeps the graver of its alerts, whichever incident it was of, and is not paged again."""
        ending, kept = _read(merged), _read(survivor)
        for key, alert in list(ending.items()):
            if key not in kept:
                kept[key] = ending.pop(key)
            elif alert.severity == "critical" != kept[key].severity:
                ending[key], kept[key] = kept[key], alert
        return _write(ending), _write(kept)

    async def refresh(self, channel: Channel, firing: list[tuple[Notice, str]]) -> None:
        """An alert whose part has gone since the last message is left to expire."""
        alerts = []
        for notice, handle in firing:
            parts = {(part.key, part.severity) for part in notice.parts}
            sent = {
                key: each for key, each in _read(handle).items() if not key or (key, each.severity) in parts
            }
            alerts += _alerts(notice, sent, firing=True)
        await self._post(channel, alerts)

    async def _post(self, channel: Channel, alerts: list[dict[str, Any]]) -> None:
        url = URL(self.url.rstrip("/").removesuffix(_PATH) + _PATH)
        for first in range(0, len(alerts), _ALERTS_A_REQUEST):
            await self.post(channel, msgspec.json.encode(alerts[first : first + _ALERTS_A_REQUEST]), url=url)


def _read(handle: str | None) -> dict[str, _SentAlert]:
    """By the part's key. The key "" is an alert that was sent whole, which the first part takes over."""
    return msgspec.json.decode(handle, type=dict[str, _SentAlert]) if handle else {}


def _write(sent: dict[str, _SentAlert]) -> str:
    return msgspec.json.encode(sent).decode()


def _carried_on(notice: Notice, before: dict[str, _SentAlert]) -> dict[str, _SentAlert]:
    """An alert for each team, of its gravest part. Routes go by severity, so another makes a new alert."""
    sent: dict[str, _SentAlert] = {}
    for part in notice.parts or [TeamPart("", notice.subject, notice.severity, {}, bool(before))]:
        old = before.get(part.key) or (None if sent else before.get(""))
        if old and old.severity == part.severity:
            sent.setdefault(part.key, old)
        elif not part.held:
            sent.setdefault(part.key, _SentAlert(part.severity, _labels(notice, part)))
    return sent


def _labels(notice: Notice, part: TeamPart) -> Labels:
    is_real = notice.kind == "incident" and part.subject.labels
    subject = part.subject if is_real else notice.subject
    return {
        "severity": part.severity,
        "event": subject.event,
        **({"instance": subject.host} if subject.host and not is_real else {}),
        **_with_valid_names(part.subject.labels),
        "alertname": subject.event if is_real else f"Knockon{notice.kind.capitalize()}",
        ORIGIN_LABEL: ORIGIN,
        "knockon_id": notice.id,
    }


def _with_valid_names(pairs: Labels) -> Labels:
    return {_NOT_IN_A_NAME.sub("_", name): value for name, value in pairs.items() if name and value}


def _alerts(notice: Notice, sent: dict[str, _SentAlert], firing: bool) -> list[dict[str, Any]]:
    parts: dict[object, TeamPart] = {(part.key, part.severity): part for part in reversed(notice.parts)}
    return [
        _alert(notice, parts.get((key, each.severity)), each.labels, firing) for key, each in sent.items()
    ]


def _alert(notice: Notice, part: TeamPart | None, labels: Labels, firing: bool) -> dict[str, Any]:
    now = time.time()
    own = _with_valid_names(part.annotations) if part else {}
    return {
        "labels": labels,
        "annotations": own | {"summary": notice.title, "description": "\n".join(notice.lines)},
        # Alertmanager refuses an end before the start, which a host with a fast clock would cause.
        "startsAt": format_time(min(notice.time, now)),
        "endsAt": format_time(now + _EXPIRES_AFTER_S if firing else now),
        **({"generatorURL": notice.link} if notice.link else {}),
    }
