"""Which hosts and sites are alive. A silent site raises one absence, and its hosts raise none."""

import math
from collections import defaultdict
from typing import Literal

from msgspec import Struct

from knockon.core.events import Item, Labels
from knockon.scoring.absences.open import Absences
from knockon.scoring.settings import LiveSettings
from knockon.scoring.update import Update

_STALL_S = 15  # with no tick for this long, the super node itself was down or stuck
_CHECK_EVERY_S = 5
_MISSED_HEARTBEATS = 3
_MOST_RETIRED = 100_000
_LEAST_MASS_SILENCE = 5  # hosts; if they are also most of a site, its broker or network is the likely fault


class Host(Struct, gc=False):
    site: str
    heard: float
    interval_s: float
    stopped: bool = False
    labels: Labels = {}  # its agent's, by which its absence is routed


class Site(Struct, gc=False):
    current: float  # when its admin node was last connected and not behind
    current_since: float
    behind: bool = False


class LivenessState(Struct):
    hosts: dict[str, Host] = {}
    sites: dict[str, Site] = {}
    last_tick: float | None = None
    retired: dict[str, None] = {}  # the latest hosts to be retired, until they are heard again


class Liveness:
    def __init__(self, settings: LiveSettings, absences: Absences) -> None:
        self.state = LivenessState()
        self._settings = settings
        self._absences = absences
        self._listening_since = -math.inf
        self._next_check = -math.inf

    def heartbeat(
        self, host: str, site: str, now: float, interval_s: float = 0, labels: Labels | None = None
    ) -> None:
        """`now` is when it arrived, so the host's own clock does not matter."""
        self.state.hosts[host] = Host(site, now, interval_s, labels=labels or {})
        self.state.retired.pop(host, None)

    def retire(self, host: str) -> None:
        """Nothing is predicted or missed of the host until it sends a heartbeat or an event again."""
        self.state.hosts.pop(host, None)
        self.state.retired[host] = None
        if len(self.state.retired) > _MOST_RETIRED:
            del self.state.retired[next(iter(self.state.retired))]

    def is_retired(self, host: str | None) -> bool:
        return host in self.state.retired

    def goodbye(self, host: str) -> None:
        """The host was shut down cleanly: nothing is expected of it until its next heartbeat."""
        if known := self.state.hosts.get(host):
            known.stopped = True

    def site_heard(self, site: str, now: float, behind: bool = False) -> None:
        known = self.state.sites.setdefault(site, Site(now, now))
        if not behind:
            if known.behind or now - known.current > _STALL_S:
                known.current_since = now
            known.current = now
        known.behind = behind

    def forget_site(self, site: str) -> None:
        """Its admin node was shut down cleanly: nothing is expected of its hosts either."""
        self.state.sites.pop(site, None)
        for host in self.state.hosts.values():
            host.stopped |= host.site == site

    def health(self, name: str, now: float) -> Literal["up", "silent", "stopped", "unknown"]:
        """It is unknown while no heartbeat has come, or none could have. This changes nothing."""
        if (host := self.state.hosts.get(name)) is None:
            return "unknown"
        if host.stopped:
            return "stopped"
        if now - host.heard <= self._patience(host):
            return "up"
        return "silent" if self._listened_for(host.site, now) > self._patience(host) else "unknown"

    def hears(self, name: str | None, now: float) -> bool:
        """Whether an event of this host would have reached us by now."""
        grace = self._settings.grace
        if (host := self.state.hosts.get(name or "")) is None:
            return now - self._listening_since >= grace
        fresh = now - host.heard <= max(grace, 2 * host.interval_s)
        return fresh and not host.stopped and self._listened_for(host.site, now) >= grace

    def tick(self, now: float, update: Update) -> None:
        last_tick, self.state.last_tick = self.state.last_tick, now
        if last_tick is None or abs(now - last_tick) > _STALL_S:
            self._listening_since = self._next_check = now
        if now >= self._next_check:
            self._next_check = now + _CHECK_EVERY_S
            self._check(now, update)

    def _listened_for(self, name: str, now: float) -> float:
        """For how long, without a break, the site's heartbeats have had a way here."""
        if (site := self.state.sites.get(name)) is None:
            return now - self._listening_since
        if site.behind or now - site.current > _STALL_S:
            return 0
        return now - max(site.current_since, self._listening_since)

    def _check(self, now: float, update: Update) -> None:
        by_site: defaultdict[str, dict[str, Host]] = defaultdict(dict)
        for name, host in self.state.hosts.items():
            if not host.stopped:
                by_site[host.site][name] = host
        for absence in self._absences.all():
            name = absence.expected.host or ""
            if absence.reason == "host" and (back := self.state.hosts.get(name)):
                if back.stopped or back.heard > absence.time:
                    self._absences.resolve(absence, now, update)
            elif absence.reason == "site" and name not in self.state.sites and name not in by_site:
                self._absences.resolve(absence, now, update)
        for name in sorted({*self.state.sites, *by_site}):
            self._check_site(name, by_site[name], now, update)

    def _check_site(self, name: str, hosts: dict[str, Host], now: float, update: Update) -> None:
        admin_node, silent_after = Item(host=name, event="admin node"), self._settings.silent_after
        listened = self._listened_for(name, now)
        site = self.state.sites.get(name)
        if site and now - max(site.current, self._listening_since) > max(silent_after, _STALL_S):
            state = "has fallen behind or lost its broker" if site.behind else "cannot be heard"
            summary = f"The admin node of {name} {state}; its {len(hosts)} hosts are not being watched"
            self._absences.raise_once(admin_node, "site", summary, now, update)
        if not listened:
            return
        # Heartbeats are spread in time, so when the first host of an outage is overdue the rest nearly are.
        fading = {
            host_name: host
            for host_name, host in hosts.items()
            if now - host.heard > self._patience(host) / 2
            and not self._absences.is_open(host_name, "heartbeat")
        }
        silent = [host_name for host_name in fading if self.health(host_name, now) == "silent"]
        if len(fading) >= _LEAST_MASS_SILENCE and 2 * len(fading) > len(hosts):
            if silent:
                summary = f"{len(fading)} of the {len(hosts)} hosts of {name} have gone silent together"
                self._absences.raise_once(admin_node, "site", summary, now, update)
            return
        self._absences.came(admin_node, now, update)
        for host_name in silent:
            summary = f"{host_name} has stopped sending heartbeats"
            beat = Item(host=host_name, event="heartbeat", labels=hosts[host_name].labels)
            self._absences.raise_once(beat, "host", summary, now, update)

    def _patience(self, host: Host) -> float:
        return max(self._settings.silent_after, _MISSED_HEARTBEATS * host.interval_s)
