"""Now, an incident, and the history of alerts."""

import asyncio
import time

from aiohttp import web

from knockon.server.web.api import alerts, hosts, silences
from knockon.server.web.api.alerts import AlertQuery
from knockon.server.web.api.paging import MAX_PAGE_ITEMS, Paging, page
from knockon.server.web.dashboard.rendering import Context, PageRoute, Visit
from knockon.server.web.dashboard.timeline import most_pressing, tell

MAX_INCIDENTS_RANKED = 300  # the gravest and newest; History lists the rest
_STEPS_ON_A_PAGE = 300
_OPEN = AlertQuery(state="open", limit=MAX_PAGE_ITEMS)
_ALL = Paging(limit=MAX_PAGE_ITEMS)


async def now(visit: Visit) -> Context:
    query = visit.query(Paging, limit=20)
    incidents = await visit.ask(
        alerts.list_incidents, query=AlertQuery(state="open", limit=MAX_INCIDENTS_RANKED)
    )
    warnings = await visit.ask(alerts.list_warnings, query=_OPEN)
    stories = await asyncio.to_thread(most_pressing, incidents.items, warnings.items, time.time())
    return {
        "query": query,
        "stories": page(stories, query),
        "warnings": warnings,
        "absences": await visit.ask(alerts.list_absences, query=AlertQuery(state="open", limit=6)),
        "resolved": await visit.ask(alerts.list_incidents, query=AlertQuery(state="resolved", limit=5)),
        "silences": await visit.ask(silences.list_silences, query=silences.SilenceQuery()),
        "sites": await visit.ask(hosts.list_sites, query=_ALL),
    }


async def incident(visit: Visit) -> Context:
    found = await visit.ask(alerts.get_incident, id=visit.path["id"])
    if found.id != visit.path["id"]:
        raise web.HTTPSeeOther(f"/incidents/{found.id}")  # It was merged into that one.
    warnings = await visit.ask(alerts.list_warnings, query=_OPEN)
    return {
        "incident": found,
        "story": tell(found, warnings.items, time.time(), _STEPS_ON_A_PAGE),
        "silences": await visit.ask(silences.list_silences, query=silences.SilenceQuery()),
    }


async def history(visit: Visit) -> Context:
    kind, query = visit.path["kind"], visit.query(AlertQuery, limit=50)
    lists = {
        "incidents": alerts.list_incidents,
        "warnings": alerts.list_warnings,
        "absences": alerts.list_absences,
    }
    return {"kind": kind, "query": query, "alerts": await visit.ask(lists[kind], query=query)}


PAGES = [
    PageRoute("/", "now.html", "viewer", now),
    PageRoute("/{kind:incidents|warnings|absences}", "history.html", "viewer", history),
    PageRoute("/incidents/{id}", "incident.html", "viewer", incident),
]
