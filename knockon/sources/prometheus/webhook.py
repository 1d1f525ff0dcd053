"""Alertmanager's webhook, version 4. It sends a whole group again each time, and repeats are stored once."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from knockon.core.alerts import ORIGIN, ORIGIN_LABEL
from knockon.core.events import Event
from knockon.sources.prometheus.settings import PrometheusSettings


class WebhookAlert(Struct, rename="camel"):
    status: Literal["firing", "resolved"]
    labels: dict[str, str]
    starts_at: datetime
    ends_at: datetime | None = None


class Webhook(Struct):
    alerts: list[WebhookAlert]
    version: Literal["4"] = "4"


def events_of(webhook: Webhook, settings: PrometheusSettings) -> list[Event]:
    """Each alert's start or end, but for the alerts that knockon itself sent to Alertmanager."""
    return [_event(alert, settings) for alert in webhook.alerts if alert.labels.get(ORIGIN_LABEL) != ORIGIN]


def _event(alert: WebhookAlert, settings: PrometheusSettings) -> Event:
    labels, start = alert.labels, _seconds(alert.starts_at)
    names = settings.host_of(labels), settings.event_of(labels), settings.severity_of(labels)
    if alert.status == "firing":  # Its `endsAt` is only when Alertmanager would give up on it.
        return Event(start, *names, lasting=True)
    return Event(start, *names, end=max(start, _seconds(alert.ends_at or alert.starts_at)))


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
