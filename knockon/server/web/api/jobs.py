"""Mining and training jobs, and what can be done with their results."""

import asyncio
import hashlib
from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta, Struct, field

from knockon.core.alerts import rule_id
from knockon.core.names import MAX_NAME_LENGTH
from knockon.core.rules import By, Rule
from knockon.core.times import Duration
from knockon.learn import check_training
from knockon.scoring.models.live import Binding
from knockon.server.access import Caller, Refused
from knockon.server.jobs.queue import Job, Upload
from knockon.server.jobs.schedule import put_rules_to_work, rules_of
from knockon.server.jobs.tasks import MODEL_FILE, RULES_FILE, Forecast, Mine, Task, ten_minutes
from knockon.server.node import Node
from knockon.server.web.api.models import ModelView, install_model
from knockon.server.web.api.paging import Page, Paging, page
from knockon.server.web.api.routing import BodyStream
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


async def list_jobs(node: Node, caller: Caller, query: Paging) -> Page[Job]:
    """List jobs, newest first."""
    return page([job for job in reversed(node.jobs.records.values()) if caller.covers(job.hosts)], query)


async def start_job(node: Node, caller: Caller, body: Task) -> Job:
    """Mine the store, or train a model on it. A job reads only the hosts that its maker sees."""
    own_hosts(caller, None)
    ReadOptions(since=body.since, until=body.until)  # refuses a mistyped time now rather than later
    if not isinstance(body, Mine):
        check_training(body.training())
    return await node.jobs.start(body, caller)


async def mine_upload(node: Node, caller: Caller, query: UploadQuery, body: BodyStream) -> Job:
    """Mine the file that is the body. It is not added to the store, and is deleted when the job ends."""
    own_hosts(caller, None)
    named = {"time": query.time_column, "host": query.host_column, "event": query.event_column}
    upload = Upload(query.name, {role: name for role, name in named.items() if name}, query.timezone)
    ReadOptions(timezone=query.timezone)
    return await node.jobs.start_on_upload(Mine(window=query.window, by=query.by), caller, upload, body)


async def get_job(node: Node, caller: Caller, id: str) -> Job:
    """Show a job with its progress or its outcome."""
    if id not in node.jobs.records or not caller.covers(node.jobs.records[id].hosts):
        raise not_found("job", id)
    return node.jobs.records[id]


async def cancel_job(node: Node, caller: Caller, id: str) -> Job:
    """Cancel a job that waits or runs."""
    await node.jobs.cancel(job := await get_job(node, caller, id))
    return job


async def download_result(node: Node, caller: Caller, id: str) -> web.FileResponse:
    """Download a job's rules file or PMML model."""
    job = await _done(node, caller, id)
    name, kind = (
        (RULES_FILE, "application/json") if isinstance(job.task, Mine) else (MODEL_FILE, "application/xml")
    )
    headers = {"Content-Type": kind, "Content-Disposition": f'attachment; filename="{name}"'}
    return web.FileResponse(node.jobs.folder(job) / name, headers=headers)


async def compare_rules(node: Node, caller: Caller, id: str, query: ComparisonQuery) -> Comparison:
    """Compare a job's rules with the mined ones at work: the new, then those that would go, then the rest."""
    job = await _done(node, caller, id)
    if not isinstance(job.task, Mine):
        raise Refused("this job trained a model, and has no rules", 409)
    found_rules, live_rules = (await rules_of(node, job)).rules, node.rulebook.rule_set.rules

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


async def put_to_work(node: Node, caller: Caller, id: str) -> AtWork:
    """Put a job's rules in place of the mined ones, or bind its model to the hosts that it learned from."""
    job = await _done(node, caller, id)
    if isinstance(job.task, Mine):
        caller.require_whole_fleet()
        if job.hosts is not None:
            raise Refused(
                "this job saw one project's hosts, and its rules would replace the whole fleet's", 409
            )
        await put_rules_to_work(node, job)
        return AtWork(rules=len(node.rulebook.rule_set.rules))
    name = f"forecast {job.task.event}" if isinstance(job.task, Forecast) else "anomaly"
    if job.hosts is not None:
        name += f" on {', '.join(job.hosts)}"
        if name not in node.models.keys_for(caller):  # A stored model may have a longer name.
            name = _shortened(name)
    pmml = await asyncio.to_thread((node.jobs.folder(job) / MODEL_FILE).read_bytes)
    return AtWork(model=await install_model(node, caller, name, pmml, Binding(hosts=job.hosts or ("*",))))


def _shortened(name: str) -> str:
    """Short enough for a URL, and still apart from the names that begin alike."""
    if len(name) <= MAX_NAME_LENGTH:
        return name
    digest = hashlib.blake2b(name.encode(), digest_size=4).hexdigest()
    return f"{name[: MAX_NAME_LENGTH - len(digest) - 1]} {digest}"


async def _done(node: Node, caller: Caller, job_id: str) -> Job:
    if (job := await get_job(node, caller, job_id)).state != "done":
        raise Refused(f"this job has no result: it is {job.state}", 409)
    return job
