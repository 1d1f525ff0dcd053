"""The fleet: admin nodes and their hosts."""

import asyncio
import time
from collections import Counter
from datetime import datetime

from msgspec import Struct, structs

from knockon.core.errors import Conflict
from knockon.core.events import Labels
from knockon.core.matchers import parse_matchers
from knockon.core.thresholds import Threshold
from knockon.server.access import Caller
from knockon.server.fleet import AgentRecord, Health, HostRecord, Inventory, SiteRecord
from knockon.server.pipeline import Pipeline
from knockon.server.recall import Recalls
from knockon.server.requests import Requests
from knockon.server.web.api.paging import Page, Paging, page_of
from knockon.server.web.api.routing import route
from knockon.server.web.api.views import MatcherText, moment, not_found, view_of

_WORST_FIRST: tuple[Health, ...] = ("silent", "unknown", "up", "stopped", "no_agent")


class HostQuery(Paging, kw_only=True):
    q: str = ""
    matchers: MatcherText = ""  # tried on `host` and its agent's labels
    site: str | None = None
    health: Health | None = None


class GapView(Struct):
    """What a full or corrupt spool has cost, and between which times."""

    first: datetime
    last: datetime
    samples: int
    events: int
    corrupt_spools: int


class HostView(Struct, kw_only=True):
    name: str
    site: str | None
    health: Health
    labels: Labels
    last_seen: datetime | None
    held_events: int
    held_items: int
    backlog_bytes: int
    gap: GapView | None
    clock_offset_s: float
    clock_is_off: bool


class HostDetail(HostView, kw_only=True):
    thresholds: list[Threshold]  # the agent's own, and those of the requests that cover it


class SiteView(Struct, kw_only=True):
    """An admin node."""

    name: str
    embedded: bool
    connected: bool
    last_seen: datetime | None
    listening: bool  # to its broker
    caught_up: bool
    upload_lag_s: float
    refused: int
    problems: list[str]
    hosts: dict[Health, int]


class Recalled(Struct):
    still_holding: list[str]  # hosts that did not answer; they send their events when they are back


@route("GET", "hosts", "viewer")
async def list_hosts(fleet: Inventory, caller: Caller, query: HostQuery) -> Page[HostView]:
    """List hosts: silent ones first, then by name. `q` is any part of a name."""
    text, matchers = query.q.strip().casefold(), parse_matchers(query.matchers)
    chosen = (
        (_WORST_FIRST.index(health), host.name, host)
        for host, health in fleet.survey(caller, time.time())
        if query.health in (None, health) and query.site in (None, host.site) and text in host.name.casefold()
        if not matchers or matchers.matches({"host": host.name} | (host.agent.labels if host.agent else {}))
    )
    rows = await asyncio.to_thread(sorted, chosen)
    return page_of(rows, query, lambda row: _view(row[2], _WORST_FIRST[row[0]]))


@route("GET", "hosts/{name}", "viewer")
async def get_host(requests: Requests, fleet: Inventory, caller: Caller, name: str) -> HostDetail:
    """Show a host with its thresholds."""
    host = _find(fleet, caller, name)
    covering = (request for request in requests.active if request.covers(name))
    asked = [threshold for request in covering for threshold in request.thresholds_in_force()]
    thresholds = list(host.agent.thresholds) if host.agent else asked
    view = _view(host, fleet.health(host, time.time()))
    return HostDetail(**structs.asdict(view), thresholds=thresholds)


@route("DELETE", "hosts/{name}", "operator")
async def retire_host(fleet: Inventory, pipeline: Pipeline, caller: Caller, name: str) -> None:
    """Retire a host: its active events end, and its silence is no absence. Its history stays."""
    await pipeline.retire({_find(fleet, caller, name).name})


@route("GET", "sites", "viewer")
async def list_sites(fleet: Inventory, caller: Caller, query: Paging) -> Page[SiteView]:
    """List admin nodes, each with its hosts counted by health."""
    surveyed = ((host.site, health) for host, health in fleet.survey(caller, time.time()))
    tally = await asyncio.to_thread(Counter[tuple[str | None, Health]], surveyed)
    counts = {name: Counter[Health]() for name in fleet.sites}
    for (name, health), count in tally.items():
        if name in counts:
            counts[name][health] = count
    sites = [fleet.sites[name] for name in sorted(counts) if caller.whole_fleet or counts[name]]
    return page_of(sites, query, lambda site: _site(fleet, caller, site, counts[site.name]))


@route("DELETE", "sites/{name}", "operator")
async def retire_site(fleet: Inventory, pipeline: Pipeline, caller: Caller, name: str) -> None:
    """Retire an admin node that is gone for good, and the hosts that last reported through it."""
    caller.require_whole_fleet()
    if name not in fleet.sites:
        raise not_found("admin node", name)
    if name in fleet.connected:
        raise Conflict(f"{name!r} is connected: stop it first")
    fleet.retire_site(name)
    await pipeline.retire({each.name for each in fleet.hosts.values() if each.site == name})


@route("POST", "recall", "operator")
async def recall_held_events(recalls: Recalls, caller: Caller) -> Recalled:
    """Have every agent send the rare events that its filter holds, and wait until they are stored."""
    caller.require_whole_fleet()
    return Recalled(sorted(host.name for host in await recalls.recall()))


def _find(fleet: Inventory, caller: Caller, name: str) -> HostRecord:
    if name not in fleet.hosts or not caller.sees(name):
        raise not_found("host", name)
    return fleet.hosts[name]


def _view(host: HostRecord, health: Health) -> HostView:
    agent = host.agent or AgentRecord()
    seen, gap = max(agent.seen, host.last_data or 0) or None, agent.gap and view_of(GapView, agent.gap)
    return view_of(HostView, agent, name=host.name, site=host.site, health=health, last_seen=seen, gap=gap)


def _site(fleet: Inventory, caller: Caller, site: SiteRecord, hosts: Counter[Health]) -> SiteView:
    connected = site.name in fleet.connected
    status = site.status if connected else None
    return SiteView(
        name=site.name,
        embedded=site.embedded,
        connected=connected,
        last_seen=moment(site.seen or None),
        listening=bool(status and status.listening_since is not None),
        caught_up=bool(status and status.caught_up),
        upload_lag_s=status.upload_lag_s if status else 0,
        refused=status.refused if status and caller.whole_fleet else 0,
        problems=status.problems if status and caller.whole_fleet else [],
        hosts=dict(hosts),
    )
