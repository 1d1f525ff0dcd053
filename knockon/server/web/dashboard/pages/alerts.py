"""Now, an incident, and the history of alerts."""

import asyncio
import time
from collections.abc import Callable

from aiohttp import web

from knockon.core.alerts import Incident
from knockon.core.events import Event
from knockon.server.access import Caller
from knockon.server.live_rules import LiveRules
from knockon.server.web.api import alerts, hosts, notifications, reports
from knockon.server.web.api.alert_views import Viewer, by_onset, own_part
from knockon.server.web.api.alerts import AlertQuery, SubjectQuery
from knockon.server.web.api.paging import MAX_PAGE_ITEMS, Paging
from knockon.server.web.api.rules import sees_rule
from knockon.server.web.api.views import event_view
from knockon.server.web.dashboard.rendering import Context, Visit, page
from knockon.server.web.dashboard.timeline import timeline_of, worth_showing

_LISTS = {
    "incidents": alerts.list_incidents,
    "warnings": alerts.list_warnings,
    "absences": alerts.list_absences,
}
_FEW_OPEN = AlertQuery(state="open", limit=6)
_RECENTLY_RESOLVED = AlertQuery(state="resolved", since="30d", order="resolved", limit=5)


@page("/", "now.html", "viewer")
async def now(visit: Visit) -> Context:
    query = visit.query(Paging, limit=20)
    still_open = AlertQuery(state="open", limit=query.limit, offset=query.offset)
    return {
        "query": query,
        "is_live": await visit.ask(_live_rules),
        "incidents": await visit.ask(alerts.list_incidents, query=still_open),
        "warnings": await visit.ask(alerts.list_warnings, query=_FEW_OPEN),
        "absences": await visit.ask(alerts.list_absences, query=_FEW_OPEN),
        "resolved": await visit.ask(alerts.list_incidents, query=_RECENTLY_RESOLVED),
        "sites": await visit.ask(hosts.list_sites, query=Paging(limit=MAX_PAGE_ITEMS)),
    }


@page("/incidents/{id}", "incident.html", "viewer")
async def incident(visit: Visit, viewer: Viewer) -> Context:
    """Only the events that are listed get a view, since an incident may have 100,000."""
    whole = await viewer.find(Incident, visit.path["id"])
    if whole.id != visit.path["id"]:
        raise web.HTTPSeeOther(f"/incidents/{whole.id}")  # It was merged into that one.
    query, others = visit.query(SubjectQuery, limit=10), []
    own = await asyncio.to_thread(own_part, whole, visit.caller)
    events = await asyncio.to_thread(by_onset, own.events)
    matching = await asyncio.to_thread(list[Event], filter(query.wanted_by(visit.caller).takes_event, events))
    found = await viewer.in_full(whole, lambda _: matching[query.offset : query.stop])
    cause = own.cause
    on_its_host = [each for each in events if each.host == cause.host]
    repeats = (
        each for each in reversed(on_its_host) if (each.event, each.labels) == (cause.event, cause.labels)
    )
    told = []
    if visit.caller.whole_fleet:
        told = (
            await visit.ask(notifications.list_deliveries, query=notifications.DeliveryQuery(alert=found.id))
        ).items
    if found.state == "open" and visit.caller.may("operator"):
        others = (await visit.ask(alerts.list_incidents, query=AlertQuery(state="open", limit=30))).items
    return {
        "incident": found,
        "suspects": worth_showing(found.suspects),
        "told": told,
        "charts": [] if found.resolved_at else await visit.ask(reports.list_incident_metrics, id=found.id),
        "timeline": await asyncio.to_thread(timeline_of, own, events, time.time()),
        "query": query,
        "is_live": await visit.ask(_live_rules),
        "events": query.page(found.events, len(matching)),
        "cause": event_view(next(repeats, cause)),  # It may have ended, and fired again.
        "beside_cause": on_its_host[:100],
        "evidence": {each.event.id: each for each in found.evidence},
        "others": [each for each in others if each.id != found.id and not each.partial],
    }


@page("/{kind:incidents|warnings|absences}", "history.html", "viewer")
async def history(visit: Visit) -> Context:
    kind, query = visit.path["kind"], visit.query(AlertQuery, limit=50)
    listed = await visit.ask(_LISTS[kind], query=query)
    times = await visit.ask(alerts.get_response_times, query=query) if kind == "incidents" else None
    return {
        "kind": kind,
        "query": query,
        "alerts": listed,
        "times": times,
        "is_live": await visit.ask(_live_rules),
    }


async def _live_rules(rulebook: LiveRules, caller: Caller) -> Callable[[str | None], bool]:
    """A test of whether a rule has a page. An alert outlives the rule that raised it."""
    rules = rulebook.rules
    return lambda key: key is not None and key in rules and sees_rule(caller, rules[key])
