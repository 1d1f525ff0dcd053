"""A job's own process. It reads an order, and writes its progress and outcome as JSON lines."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

import msgspec
from msgspec import structs

from knockon.core.errors import InputError, KnockonError
from knockon.core.globs import glob_matcher
from knockon.core.progress import Progress
from knockon.core.settings import decode_value
from knockon.learn import train
from knockon.miner.rules import mine
from knockon.miner.rules.parameters import SECOND, Parameters
from knockon.miner.rules.summarise.held import what_is_held
from knockon.reading import open_events
from knockon.server.jobs import tasks
from knockon.server.jobs.tasks import Failed, Finished, HasRead, JobProgress, MineTask, Order, Recall, Report
from knockon.server.stored import own_samples
from knockon.sources.options import ReadOptions
from knockon.store import Store

_STEP_EVERY_S = 0.25

Tell = Callable[[JobProgress | HasRead], None]


class _Server:
    """The super node, at the other end of standard input and output."""

    def __init__(self) -> None:
        self.order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order, dec_hook=decode_value)
        self._lines = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # What a library prints belongs in the log.
        self._answers = threading.Semaphore(0)
        threading.Thread(target=self._listen, daemon=True).start()

    def tell(self, message: JobProgress | HasRead | Recall | Finished | Failed) -> None:
        self._lines.write(msgspec.json.encode(message) + b"\n")
        self._lines.flush()

    def recall(self) -> None:
        self.tell(Recall())
        self._answers.acquire()

    def _listen(self) -> None:
        while os.read(0, 1):
            self._answers.release()
        # The input closes however the server ends. This process leads a group, with any Dask workers.
        os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    server = _Server()
    server.tell(work_on(server.order, server.tell, server.recall))


def work_on(order: Order, tell: Tell, recall: Callable[[], None]) -> Finished | Failed:
    """Mine or train, and leave the result in the order's folder. `recall` waits for what agents hold."""
    told = ("", 0.0)

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal told
        if stage != told[0] or time.monotonic() > told[1] + _STEP_EVERY_S:
            told = stage, time.monotonic()
            tell(JobProgress(stage, int(done), int(total)))

    try:
        if isinstance(order.task, MineTask):
            return _mine(order, order.task, tell, recall, progress)
        return _train(order, order.task, progress)
    except (KnockonError, OSError) as error:
        return Failed(str(error), bad_input=isinstance(error, InputError))


def _mine(
    order: Order, task: MineTask, tell: Tell, recall: Callable[[], None], progress: Progress
) -> Finished:
    options, source = ReadOptions(since=task.since, until=task.until), order.source
    if upload := order.upload:
        reader = open_events(source, upload.read_options(task))
        source = reader.read()
        tell(HasRead(str(structs.replace(reader.summary, file=upload.name))))
    elif order.hosts is not None:
        if what_is_held(source, Parameters(round(task.window * SECOND), task.by, task.min_count), options):
            recall()
        source = Store(source).events(*options.span, hosts=_own_hosts(order))
    rules = mine(
        source,
        task.window,
        by=task.by,
        since=task.since,
        until=task.until,
        min_count=task.min_count,
        topology=order.topology if task.by != "host-event" else None,
        cluster=order.cluster,
        summaries=order.summaries,
        recall=recall,
        progress=progress,
    )
    (order.folder / tasks.RULES_FILE).write_text(rules.to_json(), encoding="utf-8")
    report: Report = {
        "rules": len(rules.rules),
        "schedules": len(rules.schedules),
        "storms": len(rules.storms),
    }
    if rules.history:
        report |= {"events": rules.history.events, "hosts": rules.history.hosts}
    return Finished(report, rules.notes)


def _train(order: Order, task: tasks.AnomalyTask | tasks.ForecastTask, progress: Progress) -> Finished:
    options = ReadOptions(since=task.since, until=task.until)
    source = order.source
    if order.hosts is not None:
        store = Store(source)
        read = partial(own_samples, store) if isinstance(task, tasks.AnomalyTask) else store.events
        source = read(*options.span, _own_hosts(order))
    trained = train(
        source, tasks.training_of(task), read_options=options, cluster=order.cluster, progress=progress
    )
    trained.save(order.folder / tasks.MODEL_FILE)
    return Finished(trained.report)


def _own_hosts(order: Order) -> list[str]:
    return list(filter(glob_matcher(order.hosts or ()), Store(order.source).sites()))


if __name__ == "__main__":
    main()
