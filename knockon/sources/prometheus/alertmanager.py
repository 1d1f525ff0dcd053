"""Alerts as Prometheus posts them to an Alertmanager, and as Alertmanager and Grafana post them on."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct, field

from knockon.core.events import Labels


class PostedAlert(Struct, rename="camel", kw_only=True, gc=False):
    """An alert of Alertmanager's API v2. It fires until `endsAt`, which each resend puts off."""

    labels: Labels
    annotations: Labels | None = None
    starts_at: datetime | None = None
    ends_at: datetime | None = None
    generator_url: str = field(default="", name="generatorURL")

    def annotations_with_link(self) -> Labels:
        annotations = self.annotations or {}
        return {"source_url": self.generator_url} | annotations if self.generator_url else annotations


class WebhookAlert(PostedAlert, kw_only=True, gc=False):
    """Its `endsAt` means something only once it is resolved."""

    status: Literal["firing", "resolved"]


class WebhookMessage(Struct):
    """A whole group of alerts, sent again whenever one of them changes."""

    alerts: list[WebhookAlert]
    version: Literal["4", "1"] = "4"  # Alertmanager's, Grafana's


def seconds_of(moment: datetime | None) -> float | None:
    """Seconds since the epoch. Go writes a time that is not set as the year 1, which gives None."""
    if moment is None or moment.year == 1:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
