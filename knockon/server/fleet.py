"""The admin nodes and hosts that the server knows. It does no I/O, and is given the time."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal

from msgspec import Struct, structs

from knockon.core.errors import Forbidden
from knockon.core.events import Labels
from knockon.core.link import Hello, HostStatus, Status
from knockon.core.thresholds import Threshold
from knockon.core.wire import Gap
from knockon.scoring import LiveScorer
from knockon.server.access import Caller, Projects, Quota

MAX_HOSTS = 100_000
MAX_SITES = 1000

Health = Literal["up", "silent", "stopped", "unknown", "no_agent"]


class SiteRecord(Struct, kw_only=True):
    """An admin node, and how far into its journal scoring has come."""

    name: str
    journal: str
    embedded: bool = False
    position: int = 0
    seen: float = 0
    status: Status | None = None  # the last one, without its hosts


class AgentRecord(Struct, kw_only=True, gc=False):
    """What a host's heartbeats have said."""

    sent: float = 0  # by the admin node's clock, which tells a new heartbeat from one that is listed again
    seen: float = 0
    clock_offset_s: float = 0
    clock_is_off: bool = False
    requests: tuple[str, ...] = ()
    recalled: str = ""
    backlog_bytes: int = 0
    gap: Gap | None = None
    thresholds: tuple[Threshold, ...] = ()
    held_events: int = 0
    held_items: int = 0
    labels: Labels = {}


class HostRecord(Struct, kw_only=True, gc=False):
    name: str
    site: str | None = None
    last_data: float | None = None  # when an event or a sample last arrived
    agent: AgentRecord | None = None


class Registry(Struct):
    sites: dict[str, SiteRecord] = {}
    hosts: dict[str, HostRecord] = {}
    retired: dict[str, float] = {}  # when, since the store and admin nodes go on naming these hosts


class Inventory:
    def __init__(self, registry: Registry, scorer: LiveScorer, projects: Projects) -> None:
        self.registry = registry
        self.sites, self.hosts = registry.sites, registry.hosts
        self.connected: set[str] = set()
        self._scorer = scorer
        self._projects = projects
        self._quota = Quota[str](MAX_HOSTS, projects, lambda name: (name,))

    def site_for(self, hello: Hello, embedded: bool = False) -> SiteRecord:
        """The record that an admin node carries on with. A new journal under an old name starts over."""
        for site in self.sites.values():
            if site.journal == hello.journal:
                return site
        # Admin nodes are named after their machine, and one machine may run two.
        name = f"{hello.name}-{hello.journal[:6]}" if hello.name in self.connected else hello.name
        if len(self.sites) >= MAX_SITES and name not in self.sites and not embedded:
            raise Forbidden(f"there are {MAX_SITES:,} admin nodes already: retire some")
        self.sites[name] = SiteRecord(name=name, journal=hello.journal)
        return self.sites[name]

    def embedded_site(self, hello: Hello) -> SiteRecord:
        """The super node's own. The one in a state that was restored elsewhere is not missed."""
        site = self.site_for(hello, embedded=True)
        for former in [each for each in self.sites.values() if each.embedded and each is not site]:
            self.retire_site(former.name)
        site.embedded = True
        return site

    def hear_status(self, site: SiteRecord, status: Status, now: float) -> None:
        site.seen, site.status = now, structs.replace(status, hosts=[])
        behind = status.listening_since is None or not status.caught_up
        self._scorer.liveness.site_heard(site.name, now, behind=behind)
        for report in status.hosts:
            seen = now - max(status.time - report.seen, 0)
            if host := self._host(report.host, seen):
                self._hear_heartbeat(host, site, report, seen)

    def hear_data(self, site: SiteRecord, names: Iterable[str], now: float) -> None:
        for name in names:
            if host := self._host(name, now):
                host.last_data = now
                if host.agent is None:
                    host.site = site.name

    def add_stored(self, names: Iterable[str]) -> None:
        """Hosts that are known from the store alone, such as those of an imported history."""
        for name in names:
            self._host(name, heard=0)

    def health(self, host: HostRecord, now: float) -> Health:
        return self._scorer.liveness.health(host.name, now) if host.agent else "no_agent"

    def survey(self, caller: Caller, now: float) -> Iterator[tuple[HostRecord, Health]]:
        """The hosts that a caller sees. It is slow in a large fleet, and safe in a thread."""
        for host in list(self.hosts.values()):
            if caller.sees(host.name):
                yield host, self.health(host, now)

    def caught_up_since(self, start: float) -> bool:
        return all(
            site.seen > start and site.status and site.status.caught_up for site in self.sites.values()
        )

    def retire_host(self, name: str, now: float) -> None:
        del self.hosts[name]
        self.registry.retired[name] = now

    def retire_site(self, name: str) -> None:
        del self.sites[name]
        self._scorer.liveness.forget_site(name)

    def _host(self, name: str, heard: float) -> HostRecord | None:
        if (
            name not in self.hosts
            and heard >= self.registry.retired.get(name, 0)
            and (self._quota.admits(name, self.hosts) or (heard and self._make_room(name)))
        ):
            self.hosts[name] = HostRecord(name=name)
            self.registry.retired.pop(name, None)
        return self.hosts.get(name)

    def _make_room(self, name: str) -> bool:
        """Pods come and go, so a full list drops the hosts without an agent that were heard longest ago."""
        share_of = self._projects.share_of
        share, quiet = share_of((name,)), [host for host in self.hosts.values() if host.agent is None]
        quiet.sort(key=lambda host: host.last_data or 0)
        for host in islice((each for each in quiet if share_of((each.name,)) == share), MAX_HOSTS // 10):
            del self.hosts[host.name]
        return self._quota.admits(name, self.hosts)

    def _hear_heartbeat(self, host: HostRecord, site: SiteRecord, report: HostStatus, seen: float) -> None:
        agent, heartbeat = host.agent or AgentRecord(), report.heartbeat
        if seen < agent.seen and site.name != host.site:
            return  # The host has moved, and its former admin node still lists it.
        host.agent, host.site = agent, site.name
        if report.seen != agent.sent:
            agent.sent, agent.seen = report.seen, seen
            self._scorer.liveness.heartbeat(
                host.name, site.name, seen, heartbeat.interval_s, heartbeat.labels
            )
            if heartbeat.stopping:
                self._scorer.liveness.goodbye(host.name)
        agent.clock_offset_s, agent.clock_is_off = report.clock_offset_s, report.clock_is_off
        agent.labels = heartbeat.labels
        agent.requests, agent.recalled = heartbeat.requests, heartbeat.recalled
        agent.backlog_bytes, agent.gap = heartbeat.backlog, heartbeat.gap
        if heartbeat.thresholds is not None:
            agent.thresholds = heartbeat.thresholds
        if held := heartbeat.holdings:
            agent.held_items, agent.held_events = len(held.items), sum(item.count for item in held.items)
