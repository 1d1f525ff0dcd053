"""The jobs that wait, run and have run. One runs at a time."""

import asyncio
import logging
import re
import secrets
import shutil
from collections import Counter
from collections.abc import AsyncIterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from knockon.core.daemon import race
from knockon.core.errors import TooMany
from knockon.core.selectors import Patterns
from knockon.database import DatabaseError
from knockon.server.access import Caller
from knockon.server.changes import Changes
from knockon.server.jobs import tasks
from knockon.server.jobs.process import carry_out
from knockon.server.jobs.tasks import Failed, Finished, HasRead, JobProgress, MineTask, Order, Task, Upload
from knockon.server.recall import Recalls
from knockon.server.settings import ServerSettings
from knockon.server.state import Records, State

JOBS_FOLDER = "jobs"
MAX_WAITING_JOBS = 10  # of the whole fleet's, and of each project's
JOBS_KEPT = 50  # of the scheduled ones, of the whole fleet's, and of each project's

JobState = Literal["waiting", "running", "done", "failed", "cancelled"]

log = logging.getLogger(__name__)


class Job(Struct, kw_only=True):
    id: str
    task: Task
    by: str
    created: datetime
    hosts: tuple[str, ...] | None = None  # the patterns of its maker's projects, or the whole fleet
    upload: Upload | None = None  # or it reads the store
    scheduled: bool = False
    state: JobState = "waiting"
    progress: JobProgress | None = None
    started: datetime | None = None
    finished: datetime | None = None
    error: str | None = None
    understood: str | None = None  # of an upload: its columns, count and period
    report: tasks.Report = {}
    notes: list[str] = []

    @property
    def is_over(self) -> bool:
        return self.state not in ("waiting", "running")


class Jobs:
    def __init__(self, state: State, settings: ServerSettings, recalls: Recalls, changes: Changes) -> None:
        self.records = Records(state, "jobs", Job)
        self._settings, self._recalls, self._changes = settings, recalls, changes
        self._blobs = state.blobs
        self._cancelled = asyncio.Event()  # of the job that runs
        self._uploading: Counter[Patterns] = Counter()
        for folder in (settings.state / JOBS_FOLDER).glob("*"):
            if folder.name not in self.records:
                shutil.rmtree(folder, ignore_errors=True)

    def _folder(self, job: Job) -> Path:
        return self._settings.state / JOBS_FOLDER / job.id

    async def result(self, job: Job) -> Path:
        """The rules file or the model of a job that is done."""
        return await self._blobs.file(_result_key(job))

    async def start(self, task: Task, caller: Caller, scheduled: bool = False) -> Job:
        return await self._add(self._new(task, caller, scheduled))

    async def start_on_upload(
        self, task: MineTask, caller: Caller, upload: Upload, content: AsyncIterable[bytes]
    ) -> Job:
        job = structs.replace(self._new(task, caller, scheduled=False), upload=upload)
        self._uploading[job.hosts] += 1
        try:
            self._folder(job).mkdir(parents=True)
            with self._source_file(job, upload).open("wb") as file:
                async for chunk in content:
                    await asyncio.to_thread(file.write, chunk)
            return await self._add(job)
        except BaseException:
            shutil.rmtree(self._folder(job), ignore_errors=True)
            raise
        finally:
            self._uploading[job.hosts] -= 1

    async def cancel(self, job: Job) -> None:
        if job.state == "waiting":
            await self._finish(job, "cancelled")
        elif job.state == "running":
            self._cancelled.set()
            await self.wait_for(job)

    async def wait_for(self, job: Job) -> None:
        while not job.is_over:
            await self._changes.wait(self._changes.version, ["jobs"])

    async def wait_until_read(self, job: Job) -> None:
        """Wait until an upload has been read or refused, unless other jobs come first."""
        others = [each for each in self.records.values() if each is not job and not each.is_over]
        while not (others or job.is_over or job.understood):
            await self._changes.wait(self._changes.version, ["jobs"])

    async def run(self) -> None:
        while True:
            if job := self._next():
                self._cancelled.clear()
                # On disk it still waits, so a restart begins it again.
                job.state, job.started = "running", datetime.now(UTC)
                await race(self._run(job), self._cancelled.wait())
                await self._finish(job, job.state if job.is_over else "cancelled")
            else:
                await self._changes.wait(self._changes.version, ["jobs"])

    def _next(self) -> Job | None:
        """Projects take turns: the oldest job of the one that has not run any for longest."""
        jobs = self.records.values()
        last_turn = {job.hosts: job.started.timestamp() for job in jobs if job.started}
        waiting = (job for job in jobs if job.state == "waiting")
        return min(waiting, key=lambda job: last_turn.get(job.hosts, 0), default=None)

    def _new(self, task: Task, caller: Caller, scheduled: bool) -> Job:
        waiting = sum(job.state == "waiting" and job.hosts == caller.hosts for job in self.records.values())
        if waiting + self._uploading[caller.hosts] >= MAX_WAITING_JOBS and not scheduled:
            raise TooMany(f"{MAX_WAITING_JOBS} jobs are waiting already: try again later")
        job_id, now = secrets.token_hex(6), datetime.now(UTC)
        return Job(id=job_id, task=task, by=caller.name, created=now, hosts=caller.hosts, scheduled=scheduled)

    async def _add(self, job: Job) -> Job:
        await self.records.put(job.id, job)
        self._changes.note("jobs")
        over = (each for each in self.records.values() if each.is_over)
        alike = [each for each in over if (each.scheduled, each.hosts) == (job.scheduled, job.hosts)]
        for old in alike[:-JOBS_KEPT]:
            await self.records.remove(old.id)
            await self._blobs.remove(f"{JOBS_FOLDER}/{old.id}")
        return job

    async def _run(self, job: Job) -> None:
        def step(progress: JobProgress | HasRead) -> None:
            if isinstance(progress, HasRead):
                job.understood = progress.understood
            else:
                job.progress = progress
            self._changes.note("jobs")

        async def recall() -> None:
            step(JobProgress("recalling held events"))
            await self._recalls.recall()

        if job.upload and not self._source_file(job, job.upload).exists():
            job.state, job.error = "failed", "its file was on another server: upload it again"
            return
        try:
            if job.upload is None:
                step(JobProgress("waiting for the latest uploads"))
                await self._recalls.wait_for_uploads()
            step(JobProgress("starting"))
            self._folder(job).mkdir(parents=True, exist_ok=True)
            outcome = await carry_out(self._order(job), step, recall)
            if isinstance(outcome, Finished):
                result = self._settings.state / _result_key(job)
                await self._blobs.put(_result_key(job), await asyncio.to_thread(result.read_bytes))
        except (OSError, DatabaseError) as error:
            outcome = Failed(str(error), bad_input=False)
        if isinstance(outcome, Finished):
            job.state, job.report, job.notes = "done", outcome.report, outcome.notes
        else:
            log.warning("job %s failed: %r", job.id, outcome.reason)
            job.state, job.error = "failed", self._for_the_caller(job, outcome)

    def _order(self, job: Job) -> Order:
        mining, store = self._settings.mining, self._settings.store
        if "://" not in store:  # In full, so that it can be told from a word in a message.
            store = str(Path(store).expanduser().absolute())
        order = Order(task=job.task, source=store, folder=self._folder(job).absolute())
        if upload := job.upload:
            source = str(self._source_file(job, upload))
            return structs.replace(order, source=source, upload=upload)
        if job.hosts is not None:
            return structs.replace(order, hosts=job.hosts)
        summaries = self._settings.state / "summaries" if job.scheduled else None
        return structs.replace(order, cluster=mining.cluster, topology=mining.topology, summaries=summaries)

    async def _finish(self, job: Job, state: JobState) -> None:
        job.state, job.progress, job.finished = state, None, datetime.now(UTC)
        self._tidy(job)
        self._changes.note("jobs")
        with suppress(DatabaseError):  # Then it runs again after a restart.
            await self.records.put(job.id, job)

    def _tidy(self, job: Job) -> None:
        """Remove the upload and whatever the job's process left, but not a result."""
        if job.state != "done":
            shutil.rmtree(self._folder(job), ignore_errors=True)
        for path in self._folder(job).glob("*"):
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif path.name not in (tasks.RULES_FILE, tasks.MODEL_FILE):
                path.unlink(missing_ok=True)

    def _source_file(self, job: Job, upload: Upload) -> Path:
        """Named here; of the caller's name for it, only endings such as .csv.gz are kept."""
        endings = re.search(r"(\.[a-z0-9]{1,8}){0,2}\Z", upload.name.lower())
        return self._folder(job) / f"upload{endings[0] if endings else ''}"

    def _for_the_caller(self, job: Job, failure: Failed) -> str:
        if not failure.bad_input:
            return "the job could not be carried out; the server's log has the cause"
        source = job.upload.name if job.upload else "the store"
        return tasks.in_parameters(failure.reason.replace(self._order(job).source, source))


def _result_key(job: Job) -> str:
    return (
        f"{JOBS_FOLDER}/{job.id}/{tasks.RULES_FILE if isinstance(job.task, MineTask) else tasks.MODEL_FILE}"
    )
