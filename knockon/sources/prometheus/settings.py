"""The `[prometheus]` table: which Prometheus to ask, when alerts expire, and what their labels mean."""

import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from knockon.core.errors import InputError
from knockon.core.events import Event, Labels, Severity
from knockon.core.labels import KUBERNETES_LABELS, host_of, severity_of, subject_label
from knockon.core.names import MAX_ATTRIBUTE_LENGTH, MAX_NAME_LENGTH, attribute_name
from knockon.core.settings import Settings
from knockon.core.times import Duration

NAME_LABEL = "__name__"


def _severity(word: str) -> Severity:
    """Teams number their severities in either direction, so no number reads as `info`, which never pages."""
    severity = severity_of(word)
    return "warning" if severity == "info" and word.isdigit() else severity


class PrometheusSettings(Settings, frozen=True, kw_only=True):
    url: str | None = None
    token_file: Path | None = None
    tenant: str | None = None
    check_every: Duration = Duration(15)
    resolve_timeout: Duration = Duration(300)
    expire_after: Duration = Duration(25 * 3600)
    host_label: str = "instance"
    event_label: str = "alertname"
    severity_label: str = "severity"
    replica_labels: tuple[str, ...] = ("replica", "prometheus_replica", "__replica__")
    always_firing: frozenset[str] = frozenset({"Watchdog", "DeadMansSwitch", "InfoInhibitor"})
    ignore_labels: frozenset[str] = frozenset({"instance", "job"})

    def __post_init__(self) -> None:
        if self.url is not None and urlsplit(self.url).scheme not in ("http", "https"):
            raise InputError("write `url` like http://prometheus:9090")
        if min(self.check_every, self.resolve_timeout, self.expire_after) <= 0:
            raise InputError("`check_every`, `resolve_timeout` and `expire_after` must be above 0")

    def host_of(self, labels: Mapping[str, str]) -> str:
        return host_of(labels, self.host_label)

    def identity_of(self, labels: Labels) -> Labels:
        """The labels without those that are empty, which to Prometheus are absent, or that name a replica."""
        if "" in labels.values() or not labels.keys().isdisjoint(self.replica_labels):
            return {
                name: value for name, value in labels.items() if value and name not in self.replica_labels
            }
        return labels

    def name_of(self, labels: Labels) -> str:
        """The kind of event that an alert is."""
        name = labels.get(self.event_label, "").strip() or labels.get("alertname", "").strip() or "alert"
        return name[:MAX_NAME_LENGTH]

    def event_of(
        self, labels: Labels, time: float, read_severity: Callable[[str], Severity] = _severity
    ) -> Event:
        """The start of the alert that has these labels, as `identity_of` gives them."""
        name, alertname = self.name_of(labels), labels.get("alertname")
        severity = (
            "info" if alertname in self.always_firing else read_severity(labels.get(self.severity_label, ""))
        )
        others = dict(labels)
        if name == alertname:
            del others["alertname"]
        return Event(time, self.host_of(labels), name, severity, lasting=True, labels=others)

    def attribute_of(self, labels: Mapping[str, str]) -> str:
        """As an agent names a series: its metric, then its labels' values in the order of their names.

        >>> PrometheusSettings().attribute_of({"__name__": "disk_free", "mount": "/var", "instance": "db1"})
        'disk_free_var'
        """
        left_out = {NAME_LABEL, self.host_label, *self.ignore_labels}
        subject = subject_label(labels) or ""
        if self.host_label == "instance" and subject.removeprefix("exported_") in KUBERNETES_LABELS:
            left_out.add(subject)
        values = (value for name, value in sorted(labels.items()) if name not in left_out)
        return attribute_name("_".join([labels[NAME_LABEL], *values]))


def second_name(attribute: str, labels: Labels, first: Labels) -> str:
    """The name of a series whose attribute is taken, on its host, by the series with the labels `first`.

    >>> second_name("up", {"instance": "db1:9187", "job": "pg"}, {"instance": "db1:9100", "job": "node"})
    'up_db1_9187_pg'
    """
    differing = "_".join(value for name, value in sorted(labels.items()) if first.get(name) != value)
    name = attribute_name(f"{attribute}_{differing}")
    if name == attribute or len(name) >= MAX_ATTRIBUTE_LENGTH - 1:
        digest = zlib.crc32(repr((attribute, sorted(labels.items()))).encode())
        return attribute_name(f"{attribute[: MAX_ATTRIBUTE_LENGTH - 10]}_{digest:x}")
    return name
