import asyncio

from knockon.core.rules import RuleSet
from knockon.server.jobs.tasks import MODEL_FILE, RULES_FILE, Finished, MineTask
from testbed.support import ROOT

TRAINED = ROOT / "tests" / "formats" / "trained-model-v1" / "anomaly.pmml"


async def finish_at_once(order, on_step, recall):
    """In place of a job's process, for tests of what is done with its result."""
    if isinstance(order.task, MineTask):
        (order.folder / RULES_FILE).write_text(RuleSet(rules=[]).to_json())
        return Finished({"rules": 0, "schedules": 0, "storms": 0, "events": 1})
    (order.folder / MODEL_FILE).write_bytes(TRAINED.read_bytes())
    return Finished({"rows": 1})


async def work_in_a_thread(order, on_step, recall):
    """In place of a job's process, which takes a second to start, for tests of what the job does."""
    from knockon.server.jobs.worker import work_on

    loop = asyncio.get_running_loop()
    return await asyncio.to_thread(
        work_on,
        order,
        lambda step: loop.call_soon_threadsafe(on_step, step),
        lambda: asyncio.run_coroutine_threadsafe(recall(), loop).result(),
    )
