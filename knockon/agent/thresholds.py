"""The thresholds that a host applies without being asked."""

import logging
from collections.abc import Collection

from knockon.agent.settings import AgentSettings, CommandSettings
from knockon.core.errors import did_you_mean
from knockon.core.events import Severity
from knockon.core.globs import matches_any
from knockon.core.names import attribute_name
from knockon.core.thresholds import Threshold
from knockon.core.times import Duration

log = logging.getLogger(__name__)

# `info` is quick and common, which is what learning needs. `critical` is what would wake someone.
_DEFAULTS: tuple[tuple[str, str, float, float, float, Severity], ...] = (
    ("cpu", "cpu_high", 85, 70, 10, "info"),
    ("cpu_iowait", "io_wait", 20, 10, 10, "info"),
    ("cpu_steal", "cpu_stolen", 10, 5, 10, "info"),
    ("load_per_cpu", "load_high", 2, 1.5, 10, "info"),
    ("mem", "mem_high", 85, 80, 10, "info"),
    ("swap", "swap_high", 50, 40, 10, "info"),
    ("pressure_*", "{attribute}_high", 25, 10, 10, "info"),
    ("disk_busy", "disk_busy", 90, 70, 10, "info"),
    ("disk_used_*", "{attribute}_high", 85, 80, 0, "info"),
    ("net_errors", "net_errors", 1, 0.1, 0, "info"),
    ("cpu", "cpu_saturated", 98, 90, 900, "critical"),
    ("mem", "mem_exhausted", 97, 92, 60, "critical"),
    ("disk_used_*", "{attribute}_full", 97, 94, 0, "critical"),
    ("disk_inodes_*", "{attribute}_full", 97, 94, 0, "critical"),
)
DEFAULT_THRESHOLDS = tuple(
    Threshold(attribute=name, event=event, above=high, recover_below=low, hold=Duration(hold), severity=kind)
    for name, event, high, low, hold, kind in _DEFAULTS
)


def own_thresholds(settings: AgentSettings) -> list[Threshold]:
    """The host's own, and those defaults whose event it has not defined."""
    own = [
        *settings.thresholds,
        *(each for command in settings.commands for each in status_thresholds(command)),
    ]
    defined = {threshold.event_for(threshold.attribute) for threshold in own}
    defaults = DEFAULT_THRESHOLDS if settings.default_thresholds else ()
    return own + [each for each in defaults if each.event_for(each.attribute) not in defined]


def status_thresholds(settings: CommandSettings) -> list[Threshold]:
    """The thresholds that turn a plugin's exit status into events."""
    if not settings.alert:
        return []
    status = attribute_name(f"{settings.name}_status")
    return [
        Threshold(attribute=status, event=f"{settings.name}_warning", above=0, severity="warning"),
        Threshold(attribute=status, event=f"{settings.name}_critical", above=1, severity="critical"),
        Threshold(attribute=f"{status}_unknown", event=f"{settings.name}_unknown", above=0),
    ]


def warn_of_idle_thresholds(settings: AgentSettings, attributes: Collection[str]) -> None:
    """Log each threshold that matches no attribute. It may be mistyped, or its attribute may come later."""
    for threshold in settings.thresholds:
        if not any(matches_any(name, [threshold.attribute]) for name in attributes):
            hint = did_you_mean(threshold.attribute, attributes) if attributes else "none is being read"
            log.warning(f"no attribute matches the threshold on {threshold.attribute!r}; {hint}")
