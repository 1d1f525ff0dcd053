"""What labels say about a host and a severity, and how large they may be. Every source reads them alike."""

import re
from collections.abc import Mapping
from functools import lru_cache

from knockon.core.errors import InputError
from knockon.core.events import Severity
from knockon.core.names import MAX_NAME_LENGTH

FLEET = "fleet"
"""The host of an event that names none."""

ESTATE_LABELS = ("cluster", "env", "environment", "region", "datacenter", "dc", "tenant")
"""Alerts that differ in one of these belong to separate estates."""

KUBERNETES_LABELS = (
    "pod",
    "persistentvolumeclaim",
    "persistentvolume",
    "job_name",
    "cronjob",
    "replicaset",
    "deployment",
    "statefulset",
    "daemonset",
    "horizontalpodautoscaler",
    "poddisruptionbudget",
    "resourcequota",
    "node",
)
"""The labels that name a Kubernetes object, the smallest first."""

MAX_LABELS = 256  # on one event; and as many annotations
MAX_LABELS_LENGTH = 65_536  # characters in all their names and values

SEVERITY_WORDS: dict[Severity, str] = {
    "critical": "critical crit fatal emergency emerg alert panic disaster page high highest major severe "
    "urgent error err down unreachable p0 p1 p2 sev0 sev1 sev2 0 1 2 3",
    "warning": "warning warn average medium moderate minor low ticket unknown indeterminate "
    "p3 p4 sev3 sev4 4",
    "info": "info information informational notice normal debug verbose trace none p5 sev5 5 6 7",
    "change": "change deploy",
}
"""Severities as tools spell them. The bare numbers are syslog's."""

_SEVERITIES = {word: severity for severity, words in SEVERITY_WORDS.items() for word in words.split()}
_RANKED_WORD = re.compile(r"(?:p|sev)?\d\W+([a-z]+)\W*")  # "1 - Critical", "P2 (High)"

_MACHINE_LABELS = ("instance", "host", "hostname")
# Prometheus renames a metric's own label to `exported_…` where the exporter has one of that name.
_SUBJECT_LABELS = tuple(
    spelling
    for name in (*KUBERNETES_LABELS, *_MACHINE_LABELS, "service", "job", "namespace")
    for spelling in (f"exported_{name}", name)
)
_EXPORTER_JOB = re.compile(r"kube-state-metrics|[a-z]+-exporter")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_URL = re.compile(r"[a-zA-Z][\w+.-]*://(?:[^/?#]*@)?(?:\[([^/?#\]]+)\]|([^/?#:]+))")
_WITH_PORT = re.compile(r"(?:\[([^/\]]+)\]|([^:]+)):\d+(?:/|\Z)")


def host_of(labels: Mapping[str, str], host_label: str = "instance") -> str:
    """What an alert or a series is about. A `host_label` other than `instance` is taken first.

    >>> host_of({"instance": "db1:9100", "job": "node"})
    'db1'
    >>> host_of({"instance": "10.0.0.7:8080", "pod": "cart-5d8f", "namespace": "shop"})
    'cart-5d8f'
    >>> host_of({"instance": "https://shop.example.com/health"})
    'shop.example.com'
    >>> host_of({"team": "pay"})
    'fleet'
    """
    name = host_label if host_label != "instance" and labels.get(host_label) else subject_label(labels)
    return FLEET if name is None else bare_name(labels[name])[:MAX_NAME_LENGTH]


def subject_label(labels: Mapping[str, str]) -> str | None:
    """The name of the label that says what an alert is about: an object before its exporter's address."""
    for name in filter(labels.get, _SUBJECT_LABELS):
        if name == "pod" and is_exporters_pod(labels):
            continue
        if name == "node" and (labels[name].isdigit() or labels.get("host") or labels.get("hostname")):
            continue  # A NUMA node, or the machine under a host that is named.
        return name
    return None


def is_exporters_pod(labels: Mapping[str, str]) -> bool:
    """Whether `pod` (and with it `container` and `service`) says only where the metric was scraped."""
    if "exported_pod" in labels or "exported_namespace" in labels:
        return True
    exporter = _exporter_in(labels.get("job", ""))
    return exporter is not None and exporter in labels.get("pod", "") and "instance" in labels


@lru_cache(maxsize=1024)
def _exporter_in(job: str) -> str | None:
    found = _EXPORTER_JOB.search(job)
    return found[0] if found else None


def bare_name(value: str) -> str:
    """A label's value without its port or, of a URL, all but the host.

    >>> [bare_name(value) for value in ("db1:9100", "[::1]:80", "fe80::1", "http://a:b@shop:81/x", "db1")]
    ['db1', '::1', 'fe80::1', 'shop', 'db1']
    """
    found = (_WITH_PORT.match(value) or _URL.match(value)) if ":" in value else None
    return found[1] or found[2] if found else value


def check_labels(labels: Mapping[str, str], what: str = "labels") -> None:
    """Raise InputError unless these labels, or annotations, are within the limits and can be stored."""
    if len(labels) > MAX_LABELS:
        raise InputError(f"an event has {len(labels):,} {what}, and the limit is {MAX_LABELS}")
    if "" in labels:
        raise InputError(f"one of an event's {what} has no name")
    text = "".join(labels) + "".join(labels.values())
    if len(text) > MAX_LABELS_LENGTH:
        longest = max(labels, key=lambda name: len(name) + len(labels[name]))
        raise InputError(
            f"an event's {what} have {len(text):,} characters, and the limit is {MAX_LABELS_LENGTH:,}; "
            f"the longest is {longest[:40]!r}"
        )
    if not text.isascii() and _SURROGATE.search(text):
        raise InputError(f"an event's {what} must be UTF-8")


@lru_cache(maxsize=1024)
def known_severity(word: str) -> Severity | None:
    """The severity that a tool means by this word, or None if it is not in the table.

    >>> [known_severity(word) for word in ("High", "P3", "1 - Critical", "4 - Low", "SEV-1", "6", "purple")]
    ['critical', 'warning', 'critical', 'warning', 'critical', 'info', None]
    """
    word = word.strip().lower()
    ranked = _RANKED_WORD.fullmatch(word)
    return _SEVERITIES.get(ranked[1] if ranked else re.sub(r"(?<=[a-z])[ _-](?=\d)", "", word))


def severity_of(word: str) -> Severity:
    """As `known_severity`, but an unknown word is a `warning`, so that somebody hears of it."""
    return known_severity(word) or "warning"
