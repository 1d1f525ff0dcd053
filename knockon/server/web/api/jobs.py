"""Mining and training jobs, and what can be done with their results."""

import asyncio
import hashlib
from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta, Struct, field

from knockon.core.alerts import rule_id
from knockon.core.errors import Conflict, InputError
from knockon.core.names import MAX_NAME_LENGTH
from knockon.core.rules import By, Rule, RuleSet
from knockon.core.times import Duration, format_duration
from knockon.core.words import in_words, plural
from knockon.scoring.models.bindings import Binding
from knockon.server.access import Caller
from knockon.server.jobs import tasks
from knockon.server.jobs.queue import Job, Jobs
from knockon.server.jobs.schedule import put_rules_to_work, rules_of
from knockon.server.jobs.tasks import AnomalyTask, ForecastTask, MineTask, Moment, Task, Upload
from knockon.server.live_rules import LiveRules
from knockon.server.models import Models
from knockon.server.web.api.models import ModelView, install_model
from knockon.server.web.api.paging import Page, Paging, page
from knockon.server.web.api.routing import BodyStream, route
from knockon.server.web.api.rules import sees_rule
from knockon.server.web.api.views import Name, Replacing, not_found, own_hosts, span_of
from knockon.sources.spellings import DateOrder

MAX_UPLOAD_BYTES = 1 << 30

Change = Literal["new", "gone", "kept"]


class UploadQuery(Struct, kw_only=True, forbid_unknown_fields=True):
    """As the options of `knockon mine`."""

    name: Annotated[Name, Meta(description="The file's name, such as alarms.csv.gz.")]
    check: Annotated[bool, Meta(description="Answer once it is read, with a 400 if it cannot be.")] = False
    window: Duration = field(default_factory=tasks.ten_minutes)
    by: By = "all"
    min_count: tasks.MinCount = 5
    since: Moment = None
    until: Moment = None
    columns: Annotated[str, Meta(description="Such as time=When,host=Box.")] = ""
    time_column: str | None = None
    host_column: str | None = None
    event_column: str | None = None
    labels: Annotated[str | None, Meta(description="Columns to keep as labels: a,b,c.")] = None
    severity_map: Annotated[str, Meta(description="Such as P2=warning,Major=critical.")] = ""
    pattern: Annotated[str | None, Meta(description="For a log: an expression with named groups.")] = None
    encoding: str | None = None
    timezone: str = "UTC"
    date_order: DateOrder | None = None
    year: int | None = None
    skip_bad_rows: bool = False

    def upload(self) -> Upload:
        named = {"time": self.time_column, "host": self.host_column, "event": self.event_column}
        others = "columns labels severity_map pattern encoding date_order year skip_bad_rows"
        options = {name: value for name in others.split() if (value := getattr(self, name))}
        return Upload(self.name, {role: name for role, name in named.items() if name}, self.timezone, options)


class ComparisonQuery(Paging, kw_only=True):
    change: Change | None = None


class RuleChange(Struct):
    id: str
    change: Change
    found: Rule | None  # by the job
    live: Rule | None


class RuleComparison(Struct):
    counts: dict[Change, int]
    rules: Page[RuleChange]


class AtWork(Struct):
    rules: int | None = None
    model: ModelView | None = None


@route("GET", "jobs", "viewer")
async def list_jobs(jobs: Jobs, caller: Caller, query: Paging) -> Page[Job]:
    """List jobs, newest first."""
    return page([job for job in reversed(jobs.records.values()) if caller.covers(job.hosts)], query)


@route("POST", "jobs", "operator", status=202)
async def start_job(jobs: Jobs, caller: Caller, body: Task) -> Job:
    """Mine the store, or train a model on it. A job reads only the hosts that its maker sees."""
    own_hosts(caller, None)
    span_of(body.since, body.until)  # refuses a mistyped time now rather than later
    if not isinstance(body, MineTask):
        await asyncio.to_thread(_check_training, body)
    return await jobs.start(body, caller)


@route("POST", "jobs/upload", "operator", status=202, max_bytes=MAX_UPLOAD_BYTES)
async def mine_upload(jobs: Jobs, caller: Caller, query: UploadQuery, body: BodyStream) -> Job:
    """Mine the file that is the body. It is not added to the store, and is deleted when the job ends."""
    own_hosts(caller, None)
    task = MineTask(
        window=query.window, by=query.by, min_count=query.min_count, since=query.since, until=query.until
    )
    upload = query.upload()
    try:
        upload.read_options(task)
    except InputError as error:
        raise InputError(tasks.in_parameters(str(error))) from error
    job = await jobs.start_on_upload(task, caller, upload, body)
    if query.check:
        await jobs.wait_until_read(job)
        if job.error and not job.understood:
            raise InputError(job.error)
    return job


@route("GET", "jobs/{id}", "viewer")
async def get_job(jobs: Jobs, caller: Caller, id: str) -> Job:
    """Show a job with its progress or its outcome."""
    if id not in jobs.records or not caller.covers(jobs.records[id].hosts):
        raise not_found("job", id)
    return jobs.records[id]


@route("POST", "jobs/{id}/cancel", "operator")
async def cancel_job(jobs: Jobs, caller: Caller, id: str) -> Job:
    """Cancel a job that waits or runs."""
    await jobs.cancel(job := await get_job(jobs, caller, id))
    return job


@route("GET", "jobs/{id}/result", "viewer")
async def download_result(jobs: Jobs, caller: Caller, id: str) -> web.FileResponse:
    """Download a job's rules file or PMML model."""
    path = await jobs.result(await _done(jobs, caller, id))
    kind = "application/json" if path.name == tasks.RULES_FILE else "application/xml"
    headers = {"Content-Type": kind, "Content-Disposition": f'attachment; filename="{path.name}"'}
    return web.FileResponse(path, headers=headers)


@route("GET", "jobs/{id}/comparison", "viewer")
async def compare_rules(
    rulebook: LiveRules, jobs: Jobs, caller: Caller, id: str, query: ComparisonQuery
) -> RuleComparison:
    """Compare a job's rules with the mined ones at work: the new, then those that would go, then the rest."""
    job = await _done(jobs, caller, id)
    if not isinstance(job.task, MineTask):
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
    return RuleComparison({change: len(group) for change, group in groups.items()}, page(chosen, query))


@route("POST", "jobs/{id}/apply", "operator")
async def put_to_work(
    rulebook: LiveRules, models: Models, jobs: Jobs, caller: Caller, id: str, query: Replacing
) -> AtWork:
    """Put a job's rules in place of the mined ones, or its model to work on the hosts that it learned from.

    A model that replaces an earlier one keeps that one's binding.
    """
    job = await _done(jobs, caller, id)
    if isinstance(job.task, MineTask):
        caller.require_whole_fleet()
        if job.hosts is not None:
            raise Conflict("this job saw one project's hosts, and its rules would replace the whole fleet's")
        query.check(await asyncio.to_thread(_lost, rulebook.rule_set, await rules_of(jobs, job)))
        await put_rules_to_work(rulebook, jobs, job)
        return AtWork(rules=len(rulebook.rule_set.rules))
    within_s = float(job.task.within) if isinstance(job.task, ForecastTask) else None
    pmml = await asyncio.to_thread((await jobs.result(job)).read_bytes)
    name, binding = _model_name(models, caller, job), Binding(hosts=job.hosts or ("*",))
    return AtWork(model=await install_model(models, caller, name, pmml, query, binding, within_s))


def _lost(live: RuleSet, found: RuleSet) -> str:
    """What is at work and was not found again, in words."""

    def parts(rules: RuleSet) -> dict[str, set[object]]:
        return {
            "rule": set(map(rule_id, rules.rules)),
            "schedule": {each.item for each in rules.schedules},
            "storm": {frozenset(each.items) for each in rules.storms},
        }

    kept = parts(found)
    lost = [plural(count, noun) for noun, own in parts(live).items() if (count := len(own - kept[noun]))]
    return f"the mined rules at work, and drop {in_words(lost)}" if lost else ""


def _model_name(models: Models, caller: Caller, job: Job) -> str:
    """A forecast that looks further ahead, or less far, is another model."""
    keys, hosts = models.keys_for(caller), "" if job.hosts is None else f" on {', '.join(job.hosts)}"

    def on_its_hosts(name: str) -> str:
        whole = name + hosts
        return whole if whole in keys else _shortened(whole)  # A stored one may be longer.

    if not isinstance(job.task, ForecastTask):
        return on_its_hosts("anomaly")
    plain = on_its_hosts(f"forecast {job.task.event}")
    exact = on_its_hosts(f"forecast {job.task.event} within {format_duration(job.task.within)}")
    is_anothers = plain in keys and models.records[keys[plain]].within_s not in (None, job.task.within)
    return exact if is_anothers or exact in keys else plain


def _shortened(name: str) -> str:
    """Short enough for a URL, and still apart from the names that begin alike."""
    if len(name) <= MAX_NAME_LENGTH:
        return name
    digest = hashlib.blake2b(name.encode(), digest_size=4).hexdigest()
    return f"{name[: MAX_NAME_LENGTH - len(digest) - 1]} {digest}"


def _check_training(task: AnomalyTask | ForecastTask) -> None:
    from knockon.learn import check_training  # It loads numba, which an idle server does not need.

    check_training(tasks.training_of(task))


async def _done(jobs: Jobs, caller: Caller, job_id: str) -> Job:
    if (job := await get_job(jobs, caller, job_id)).state != "done":
        raise Conflict(f"this job has no result: it is {job.state}")
    return job
