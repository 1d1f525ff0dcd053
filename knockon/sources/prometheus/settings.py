"""The `[prometheus]` table: how labels become hosts, events and attributes."""

from collections.abc import Mapping

from knockon.core.events import Severity
from knockon.core.labels import host_of, severity_of
from knockon.core.names import MAX_NAME_LENGTH, attribute_name
from knockon.core.settings import Settings
from knockon.sources.prometheus.remote_write import NAME_LABEL


class PrometheusSettings(Settings, frozen=True, kw_only=True):
    host_label: str = "instance"
    event_label: str = "alertname"
    severity_label: str = "severity"
    ignore_labels: frozenset[str] = frozenset({"instance", "job"})

    def host_of(self, labels: Mapping[str, str]) -> str:
        return host_of(labels, self.host_label)

    def event_of(self, labels: Mapping[str, str]) -> str:
        name = labels.get(self.event_label, "").strip() or labels.get("alertname", "").strip() or "alert"
        return name[:MAX_NAME_LENGTH]

    def severity_of(self, labels: Mapping[str, str]) -> Severity:
        return severity_of(labels.get(self.severity_label, ""))

    def attribute_of(self, labels: Mapping[str, str]) -> str:
        """As an agent names a series: its metric, then its labels' values in the order of their names.

        >>> PrometheusSettings().attribute_of({"__name__": "disk_free", "mount": "/var", "instance": "db1"})
        'disk_free_var'
        """
        left_out = {NAME_LABEL, self.host_label, *self.ignore_labels}
        values = (value for name, value in sorted(labels.items()) if name not in left_out)
        return attribute_name("_".join([labels[NAME_LABEL], *values]))
