"""Other tools' words for a host and a severity. History and live alerts must read them alike."""

import re
from collections.abc import Mapping

from knockon.core.events import Severity

FLEET = "fleet"

ESTATE_LABELS = ("cluster", "env", "environment", "region", "datacenter", "dc", "tenant")
"""Alerts that differ in one of these belong to separate estates."""

_HOST_LABELS = ("instance", "host", "hostname", "node", "pod", "service", "job")
_WITH_PORT = re.compile(r"\[(.+)\]:\d+|([^:]+):\d+")
_SEVERITIES: dict[str, Severity] = {
    **dict.fromkeys(("info", "information", "informational", "notice", "debug", "none"), "info"),
    **dict.fromkeys(("critical", "crit", "fatal", "emergency", "emerg", "disaster", "page"), "critical"),
}


def host_of(labels: Mapping[str, str], host_label: str = "instance") -> str:
    """The label without its port. An alert that lacks it goes under what else it names.

    >>> list(map(host_of, [{"instance": "db1:9100"}, {"instance": "[::1]:80"}, {"job": "api"}, {}]))
    ['db1', '::1', 'api', 'fleet']
    """
    value = next((labels[name] for name in (host_label, *_HOST_LABELS) if labels.get(name)), FLEET)
    found = _WITH_PORT.fullmatch(value)
    return found[1] or found[2] if found else value


def severity_of(word: str) -> Severity:
    return _SEVERITIES.get(word.strip().lower(), "warning")
