"""Who hears of what, and what is hushed for a while."""

from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

from knockon.core.alerts import Alert, AlertKind, Incident
from knockon.core.events import SEVERITIES, Item, Severity
from knockon.core.requests import name_matcher
from knockon.core.settings import Settings


class Route(Settings, frozen=True, kw_only=True):
    """An incident takes a route if any one of its events does."""

    receivers: tuple[str, ...]
    alerts: tuple[AlertKind, ...] = ("incident", "absence")
    hosts: tuple[str, ...] = ("*",)
    events: tuple[str, ...] = ("*",)
    min_severity: Severity = "critical"

    def __str__(self) -> str:
        kinds = ", ".join(f"{kind}s" for kind in self.alerts)
        severity = "critical" if self.min_severity == "critical" else "warning or critical"
        return f"{severity} {kinds} for events {', '.join(self.events)} on hosts {', '.join(self.hosts)}"

    def items_of(self, alert: Alert) -> set[Item]:
        """The alert's items that take this route."""
        wanted = SEVERITIES[max(SEVERITIES.index(self.min_severity), 2) :]  # `info` never notifies
        if alert.severity not in wanted or alert.kind not in self.alerts:
            return set()
        if isinstance(alert, Incident):
            names = {(event.host, event.event) for event in alert.events if event.severity in wanted}
            items = {Item(host=host, event=event) for host, event in names}
        else:
            items = {alert.expected}
        return {item for item in items if _covers(self.hosts, self.events, item)}


class Silence(Struct, frozen=True, kw_only=True):
    id: str = ""
    until: float
    hosts: tuple[str, ...] = ("*",)
    events: tuple[str, ...] = ("*",)
    alert: str | None = None  # only the alert with this id
    hosts_only: bool = False  # a project's: an admin node serves others too, whatever it is called
    by: str = ""
    comment: str = ""


class Silences:
    """Those in force, arranged so that a storm of alerts is not tried on each of them."""

    def __init__(self, silences: Iterable[Silence]) -> None:
        self._longest_first = sorted(silences, key=attrgetter("until"), reverse=True)
        self._singled_out = {each.alert for each in self._longest_first}
        general = (each for each in self._longest_first if each.alert is None)
        self._names_host = name_matcher(tuple(glob for each in general for glob in each.hosts))

    def until(self, alert_id: str, items: list[Item], of_a_site: bool = False) -> float | None:
        """An alert is silenced while all of its items are."""
        if items and (alert_id in self._singled_out or self._names_host(items[0].host or "")):
            for silence in self._longest_first:
                if silence.alert in (None, alert_id) and not (of_a_site and silence.hosts_only):
                    items = [item for item in items if not _covers(silence.hosts, silence.events, item)]
                    if not items:
                        return silence.until
        return None


def _covers(hosts: tuple[str, ...], events: tuple[str, ...], item: Item) -> bool:
    return name_matcher(hosts)(item.host or "") and name_matcher(events)(item.event)
