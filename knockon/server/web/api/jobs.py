"""Mining and training jobs, and what can be done with their results."""

import asyncio
import hashlib
from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta, Struct, field

from knockon.core.alerts import rule_id
from knockon.core.errors import Conflict
from knockon.core.names import MAX_NAME_LENGTH
from knockon.core.rules import By, Rule
from knockon.core.times import Duration
from knockon.learn import check_training
from knockon.scoring.models.live import Binding
from knockon.server.access import Caller
from knockon.server.jobs.queue import Job, Jobs, Upload
from knockon.server.jobs.schedule import put_rules_to_work, rules_of
from knockon.server.jobs.tasks import MODEL_FILE, RULES_FILE, Forecast, Mine, Task, ten_minutes
from knockon.server.models import Models
from knockon.server.rulebook import Rulebook
from knockon.server.web.api.models import ModelView, install_model
from knockon.server.web.api.paging import Page, Paging, page
from knockon.server.web.api.routing import BodyStream, Route
from knockon.server.web.api.rules import sees_rule
from knockon.server.web.api.views import Name, not_found, own_hosts
from knockon.sources.options import ReadOptions

MAX_UPLOAD_BYTES = 1 << 30

Change = Literal["new", "gone", "kept"]


class UploadQuery(Struct, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[Name, Meta(description="The file's name, such as alarms.csv.gz.")]
    window: Duration = field(default_factory=ten_minutes)
    by: By = "host-event"
    time_column: str | None = None
    host_column: str | None = None
    event_column: str | None = None
    timezone: str = "UTC"


class ComparisonQuery(Paging, kw_only=True):
    change: Change | None = None


class RuleChange(Struct):
    id: str
    change: Change
    found: Rule | None  # by the job
    live: Rule | None


class Comparison(Struct):
    counts: dict[Change, int]
    rules: Page[RuleChange]


class AtWork(Struct):
    rules: int | None = None
    model: ModelView | None = None


async def list_jobs(jobs: Jobs, caller: Caller, query: Paging) -> Page[Job]:
    """List jobs, newest first."""
    return page([job for job in reversed(jobs.records.values()) if caller.covers(job.hosts)], query)


async def start_job(jobs: Jobs, caller: Caller, body: Task) -> Job:
    """Mine the store, or train a model on it. A job reads only the hosts that its maker sees."""
    own_hosts(caller, None)
    ReadOptions(since=body.since, until=body.until)  # refuses a mistyped time now rather than later
    if not isinstance(body, Mine):
        check_training(body.training())
    return await jobs.start(body, caller)


async def mine_upload(jobs: Jobs, caller: Caller, query: UploadQuery, body: BodyStream) -> Job:
    """Mine the file that is the body. It is not added to the store, and is deleted when the job ends."""
    own_hosts(caller, None)
    named = {"time": query.time_column, "host": query.host_column, "event": query.event_column}
    upload = Upload(query.name, {role: name for role, name in named.items() if name}, query.timezone)
    ReadOptions(timezone=query.timezone)
    return await jobs.start_on_upload(Mine(window=query.window, by=query.by), caller, upload, body)


async def get_job(jobs: Jobs, caller: Caller, id: str) -> Job:
    """Show a job with its progress or its outcome."""
    if id not in jobs.records or not caller.covers(jobs.records[id].hosts):
        raise not_found("job", id)
    return jobs.records[id]


async def cancel_job(jobs: Jobs, caller: Caller, id: str) -> Job:
    """Cancel a job that waits or runs."""
    await jobs.cancel(job := await get_job(jobs, caller, id))
    return job


async def download_result(jobs: Jobs, caller: Caller, id: str) -> web.FileResponse:
    """Download a job's rules file or PMML model."""
    job = await _done(jobs, caller, id)
    name, kind = (
        (RULES_FILE, "application/json") if isinstance(job.task, Mine) else (MODEL_FILE, "application/xml")
    )
    headers = {"Content-Type": kind, "Content-Disposition": f'attachment; filename="{name}"'}
    return web.FileResponse(jobs.folder(job) / name, headers=headers)


async def compare_rules(
    rulebook: Rulebook, jobs: Jobs, caller: Caller, id: str, query: ComparisonQuery
) -> Comparison:
    """Compare a job's rules with the mined ones at work: the new, then those that would go, then the rest."""
    job = await _done(jobs, caller, id)
    if not isinstance(job.task, Mine):
        raise Conflict("this job trained a model, and has no rules")
    found_rules, live_rules = (await rules_of(jobs, job)).rules, rulebook.rule_set.rules

    def compare() -> dict[Change, list[RuleChange]]:
        found = {rule_id(rule): rule for rule in found_rules}
        live = {rule_id(rule): rule for rule in live_rules if sees_rule(caller, rule)}
        groups: dict[Change, list[RuleChange]] = {"new": [], "gone": [], "kept": []}
        for key in found | live:
            change: Change = "new" if key not in live else "kept" if key in found else "gone"
            groups[change].append(RuleChange(key, change, found.get(key), live.get(key)))
        return groups

    groups = await asyncio.to_thread(compare)
    chosen = [each for change, group in groups.items() if query.change in (None, change) for each in group]
    return Comparison({change: len(group) for change, group in groups.items()}, page(chosen, query))


async def put_to_work(rulebook: Rulebook, models: Models, jobs: Jobs, caller: Caller, id: str) -> AtWork:
    """Put a job's rules in place of the mined ones, or bind its model to the hosts that it learned from."""
    job = await _done(jobs, caller, id)
    if isinstance(job.task, Mine):
        caller.require_whole_fleet()
        if job.hosts is not None:
            raise Conflict("this job saw one project's hosts, and its rules would replace the whole fleet's")
        await put_rules_to_work(rulebook, jobs, job)
        return AtWork(rules=len(rulebook.rule_set.rules))
    name = f"forecast {job.task.event}" if isinstance(job.task, Forecast) else "anomaly"
    if job.hosts is not None:
        name += f" on {', '.join(job.hosts)}"
        if name not in models.keys_for(caller):  # A stored model may have a longer name.
            name = _shortened(name)
    pmml = await asyncio.to_thread((jobs.folder(job) / MODEL_FILE).read_bytes)
    return AtWork(model=await install_model(models, caller, name, pmml, Binding(hosts=job.hosts or ("*",))))


def _shortened(name: str) -> str:
    """Short enough for a URL, and still apart from the names that begin alike."""
    if len(name) <= MAX_NAME_LENGTH:
        return name
    digest = hashlib.blake2b(name.encode(), digest_size=4).hexdigest()
    return f"{name[: MAX_NAME_LENGTH - len(digest) - 1]} {digest}"


async def _done(jobs: Jobs, caller: Caller, job_id: str) -> Job:
    if (job := await get_job(jobs, caller, job_id)).state != "done":
        raise Conflict(f"this job has no result: it is {job.state}")
    return job


ROUTES = [
    Route("GET", "jobs", "viewer", list_jobs),
    Route("POST", "jobs", "operator", start_job, status=202),
    Route("POST", "jobs/upload", "operator", mine_upload, status=202, max_bytes=MAX_UPLOAD_BYTES),
    Route("GET", "jobs/{id}", "viewer", get_job),
    Route("GET", "jobs/{id}/result", "viewer", download_result),
    Route("GET", "jobs/{id}/comparison", "viewer", compare_rules),
    Route("POST", "jobs/{id}/cancel", "operator", cancel_job),
    Route("POST", "jobs/{id}/apply", "operator", put_to_work),
]
