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
