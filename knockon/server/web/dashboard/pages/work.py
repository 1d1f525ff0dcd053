"""Requests, jobs, models, Explore and Audit."""

from knockon.analysis.audit.sections import lead, sections
from knockon.render.templating import period_of
from knockon.scoring.models.bindings import Binding
from knockon.server.access.saved_queries import MAX_SAVED_QUERIES
from knockon.server.audits import Audits
from knockon.server.jobs.queue import Jobs
from knockon.server.jobs.schedule import are_chosen
from knockon.server.jobs.tasks import MineTask
from knockon.server.live_rules import LiveRules
from knockon.server.settings import ServerSettings
from knockon.server.web.api import jobs as jobs_api
from knockon.server.web.api.explore import list_saved_queries
from knockon.server.web.api.models import list_models
from knockon.server.web.api.paging import Paging
from knockon.server.web.api.requests import RequestQuery, list_requests
from knockon.server.web.api.rules import get_rule_set
from knockon.server.web.dashboard.rendering import Context, Visit, page

# plotly styles its charts inline, and draws a heat map as an image.
_PLOTLY = {"style-src": "'unsafe-inline'", "img-src": "data: blob:"}


@page("/requests", "requests.html", "viewer")
async def requests(visit: Visit) -> Context:
    query = visit.query(RequestQuery, limit=25)
    return {"query": query, "requests": await visit.ask(list_requests, query=query)}


@page("/jobs", "jobs.html", "viewer")
async def jobs(visit: Visit, settings: ServerSettings, rulebook: LiveRules, all_jobs: Jobs) -> Context:
    query = visit.query(Paging, limit=25)
    return {
        "query": query,
        "schedule_waits": settings.mining.every
        and settings.mining.put_to_work
        and are_chosen(rulebook, all_jobs),
        "jobs": await visit.ask(jobs_api.list_jobs, query=query),
        "origin": await visit.ask(get_rule_set),
    }


@page("/jobs/{id}", "job.html", "viewer")
async def job(visit: Visit) -> Context:
    found = await visit.ask(jobs_api.get_job, id=visit.path["id"])
    context = {"job": found, "origin": await visit.ask(get_rule_set), "comparison": None}
    if found.state != "done" or not isinstance(found.task, MineTask):
        return context
    query = visit.query(jobs_api.ComparisonQuery, limit=50)
    comparison = await visit.ask(jobs_api.compare_rules, id=found.id, query=query)
    listed = (rule for each in comparison.rules.items if (rule := each.found or each.live))
    return context | {"query": query, "comparison": comparison, "period": period_of(listed, None)}


@page("/models", "models.html", "viewer")
async def models(visit: Visit) -> Context:
    query = visit.query(Paging, limit=25)
    return {"query": query, "unbound": Binding(), "models": await visit.ask(list_models, query=query)}


@page("/explore", "explore.html", "viewer", also_allow=_PLOTLY)
async def explore(visit: Visit) -> Context:
    return {"saved": await visit.ask(list_saved_queries, query=Paging(limit=MAX_SAVED_QUERIES))}


@page("/audit", "audit.html", "viewer")
async def audit(visit: Visit, audits: Audits) -> Context:
    found = audits.latest if visit.caller.whole_fleet else None
    return {"lead": lead(found) if found else None, "sections": sections(found) if found else []}
