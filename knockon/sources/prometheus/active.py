"""The alerts that a Prometheus has pending or firing, and since when."""

from collections import defaultdict
from datetime import datetime

from msgspec import Struct

from knockon.core.events import Event, Labels
from knockon.sources.prometheus.alertmanager import seconds_of
from knockon.sources.prometheus.client import PrometheusClient
from knockon.sources.prometheus.settings import PrometheusSettings


class _Active(Struct, rename="camel", gc=False):
    labels: Labels
    active_at: datetime | None = None
    state: str = "firing"


class _Listing(Struct):
    alerts: list[_Active] | None


class ActiveAlerts:
    """One answer of /api/v1/alerts. Blocking to make.

    An alert that was sent has more labels than Prometheus lists for it: the external ones, and any that
    relabelling added. So it matches the listed alert whose labels it contains.
    """

    def __init__(self, client: PrometheusClient, settings: PrometheusSettings, external: Labels) -> None:
        self._url, self._external = client.url, settings.identity_of(external)
        # By event, then by the names of the labels, then by their values.
        self._onsets: dict[str, dict[tuple[str, ...], dict[tuple[str | None, ...], float]]] = defaultdict(
            dict
        )
        for alert in client.get("alerts", _Listing).alerts or ():
            if alert.state != "inactive":
                labels = self._external | settings.identity_of(alert.labels)
                name = settings.name_of(labels)
                if labels.get("alertname") == name:
                    del labels["alertname"]
                by_values = self._onsets[name].setdefault(tuple(labels), {})
                by_values[tuple(labels.values())] = seconds_of(alert.active_at) or float("inf")

    def since(self, event: Event) -> float | None:
        """When the event's alert became pending, or None if it is not listed."""
        shapes = self._onsets.get(event.event, {})
        for names in sorted(shapes, key=len, reverse=True):
            if (onset := shapes[names].get(tuple(map(event.labels.get, names)))) is not None:
                return onset
        return None

    def is_its_own(self, event: Event) -> bool:
        """Whether the event's link says that it comes from this Prometheus."""
        link = event.annotations.get("source_url", "")
        return link.startswith(f"{self._url}/") and self._external.items() <= event.labels.items()
