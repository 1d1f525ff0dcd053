"""Learning by itself: mining the store on a schedule, and putting the new rules to work."""

import asyncio
import logging
import time

from knockon.core.errors import KnockonError
from knockon.core.rules import RuleSet, read_rules
from knockon.server.access import Caller
from knockon.server.fleet import Inventory
from knockon.server.jobs.queue import Job, Jobs
from knockon.server.jobs.tasks import MineTask
from knockon.server.live_rules import LiveRules, Mined
from knockon.server.settings import ServerSettings

FIRST_RUN_AFTER_S = 600

_SCHEDULE = Caller("the schedule", "operator")

log = logging.getLogger(__name__)


async def mine_on_schedule(
    settings: ServerSettings, jobs: Jobs, fleet: Inventory, rulebook: LiveRules
) -> None:
    mining = settings.mining
    earlier = [job for job in jobs.records.values() if job.scheduled]
    job = earlier[-1] if earlier and not earlier[-1].is_over else None
    due = earlier[-1].created.timestamp() + mining.every if earlier else time.time() + FIRST_RUN_AFTER_S
    while True:
        try:
            if job is None:
                await asyncio.sleep(min(due - time.time(), mining.every))
                due = time.time() + mining.every
                if not fleet.hosts:
                    continue
                task = MineTask(window=mining.window, by=mining.by, since=f"{mining.history:.0f}s")
                job = await jobs.start(task, _SCHEDULE, scheduled=True)
            await jobs.wait_for(job)
            if job.report.get("events") and mining.put_to_work and not are_chosen(rulebook, jobs):
                await put_rules_to_work(rulebook, jobs, job)
                log.info("job %s: %s rules are now at work", job.id, job.report["rules"])
        except KnockonError as error:
            log.warning("scheduled mining: %s", error)
        job = None


async def rules_of(jobs: Jobs, job: Job) -> RuleSet:
    return await asyncio.to_thread(read_rules, await jobs.result(job))


async def put_rules_to_work(rulebook: LiveRules, jobs: Jobs, job: Job) -> None:
    """Any rules but those of the latest scheduled run count as a person's choice."""
    runs = [each for each in jobs.records.values() if each.scheduled and each.state == "done"]
    rules, chosen = await rules_of(jobs, job), not (runs and runs[-1] is job)
    await rulebook.put_to_work(Mined(rules, "file" if job.upload else "store", time.time(), job.id, chosen))


def are_chosen(rulebook: LiveRules, jobs: Jobs) -> bool:
    """Whether a person chose the live rules, so that only a person replaces them."""
    if (mined := rulebook.mined) is None:
        return False
    job = jobs.records.get(mined.job or "")
    return mined.chosen or mined.source == "file" or bool(job and not job.scheduled)
