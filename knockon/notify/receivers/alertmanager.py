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
_KEPT_AFTER_END_S = 360  # With its expiry that makes ten minutes, so an alert that flaps stays one.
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
        notice, sent, ended = message.notice, _read(handle), []
        over = _long_over(notice) & sent.keys()
        if not handle or message.step not in ("acknowledged", "resolved"):
            for part in _parts(notice):
                old = sent.pop(part.key, None) or sent.pop("", None)
                if old and part.severity == "critical" != old.severity:  # Routes go by it.
                    ended.append(_alert(notice, part, old.labels, firing=False))
                    old = None
                sent[part.key] = old or _SentAlert(part.severity, _labels(notice, part))
        await self._post(channel, ended + _alerts(notice, sent, over, firing=message.step != "resolved"))
        return _write(sent)

    def hand_over(self, merged: str, survivor: str) -> tuple[str, str]:
        """A team that has an alert only of the merged incident keeps that alert, and is not paged again."""
        theirs, kept = _read(merged), _read(survivor)
        return _write({key: theirs[key] for key in theirs if key in kept}), _write(theirs | kept)

    async def refresh(self, channel: Channel, firing: list[tuple[Notice, str]]) -> None:
        alerts = [
            alert
            for notice, handle in firing
            for alert in _alerts(notice, _read(handle), _long_over(notice), firing=True)
        ]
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


def _parts(notice: Notice) -> list[TeamPart]:
    return notice.parts or [TeamPart("", notice.subject, notice.severity, {})]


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


def _long_over(notice: Notice) -> set[str]:
    """The parts that are left to expire, or Alertmanager would repeat them for as long as the rest lasts."""
    return {part.key for part in notice.parts if part.ended and part.ended + _KEPT_AFTER_END_S < time.time()}


def _alerts(
    notice: Notice, sent: dict[str, _SentAlert], over: set[str], firing: bool
) -> list[dict[str, Any]]:
    parts = {part.key: part for part in notice.parts}
    kept = (key for key in sent if not (firing and key in over))
    return [_alert(notice, parts.get(key), sent[key].labels, firing) for key in kept]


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
