"""Requests, jobs, models, receivers and Explore."""

from knockon.render.templating import period_of
from knockon.server.access.saved_queries import MAX_SAVED_QUERIES
from knockon.server.jobs.tasks import Mine
from knockon.server.web.api import jobs as jobs_api
from knockon.server.web.api import notifications
from knockon.server.web.api.explore import list_saved_queries
from knockon.server.web.api.models import list_models
from knockon.server.web.api.paging import MAX_PAGE_ITEMS, Paging
from knockon.server.web.api.requests import RequestQuery, list_requests
from knockon.server.web.api.rules import get_rule_set
from knockon.server.web.dashboard.rendering import Context, Visit


async def requests(visit: Visit) -> Context:
    query = visit.query(RequestQuery, limit=25)
    return {"query": query, "requests": await list_requests(visit.node, visit.caller, query)}


async def jobs(visit: Visit) -> Context:
    query = visit.query(Paging, limit=25)
    return {
        "query": query,
        "jobs": await jobs_api.list_jobs(visit.node, visit.caller, query),
        "origin": await get_rule_set(visit.node, visit.caller),
    }


async def job(visit: Visit) -> Context:
    node, caller = visit.node, visit.caller
    found = await jobs_api.get_job(node, caller, visit.path["id"])
    context = {"job": found, "origin": await get_rule_set(node, caller), "comparison": None}
    if found.state != "done" or not isinstance(found.task, Mine):
        return context
    query = visit.query(jobs_api.ComparisonQuery, limit=50)
    comparison = await jobs_api.compare_rules(node, caller, found.id, query)
    listed = (rule for each in comparison.rules.items if (rule := each.found or each.live))
    return context | {"query": query, "comparison": comparison, "period": period_of(listed, None)}


async def models(visit: Visit) -> Context:
    query = visit.query(Paging, limit=25)
    return {"query": query, "models": await list_models(visit.node, visit.caller, query)}


async def receivers(visit: Visit) -> Context:
    node, caller = visit.node, visit.caller
    query = visit.query(notifications.DeliveryQuery, limit=50)
    return {
        "query": query,
        "receivers": await notifications.list_receivers(node, caller, Paging(limit=MAX_PAGE_ITEMS)),
        "deliveries": await notifications.list_deliveries(node, caller, query),
    }


async def explore(visit: Visit) -> Context:
    return {"saved": await list_saved_queries(visit.node, visit.caller, Paging(limit=MAX_SAVED_QUERIES))}
