"""A job's own process. It reads an order, and writes its progress and outcome as JSON lines."""

import os
import signal
import sys
import threading
import time

import msgspec

from knockon.core.errors import InputError, KnockonError
from knockon.core.progress import Progress
from knockon.core.settings import decode_value
from knockon.learn import train
from knockon.miner.causes import mine
from knockon.server.jobs.tasks import (
    MODEL_FILE,
    RULES_FILE,
    Anomaly,
    Failed,
    Finished,
    Forecast,
    Mine,
    Order,
    Report,
    Step,
)
from knockon.store import ReadOptions, Store, is_store, read_events

_STEP_EVERY_S = 0.25


def main() -> None:
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order, dec_hook=decode_value)
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    lines = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # What a library prints belongs in the log.
    last_step = Step(""), 0.0

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal last_step
        if stage != last_step[0].stage or time.monotonic() - last_step[1] > _STEP_EVERY_S:
            last_step = Step(stage, int(done), int(total)), time.monotonic()
            lines.write(msgspec.json.encode(last_step[0]) + b"\n")

    outcome: Finished | Failed
    try:
        task = order.task
        outcome = _mine(order, task, progress) if isinstance(task, Mine) else _train(order, task, progress)
    except (KnockonError, OSError) as error:
        outcome = Failed(str(error), bad_input=isinstance(error, InputError))
    lines.write(msgspec.json.encode(outcome) + b"\n")


def _mine(order: Order, task: Mine, progress: Progress) -> Finished:
    options = ReadOptions(columns=order.columns, timezone=order.timezone, since=task.since, until=task.until)
    source = order.source
    if not is_store(source):
        source = read_events(source, options)
    elif order.hosts is not None:
        source = Store(source).events(*options.span, hosts=order.hosts)
    rules = mine(
        source,
        task.window,
        by=task.by,
        since=task.since,
        until=task.until,
        min_count=task.min_count,
        topology=order.topology if task.by == "event" else None,
        cluster=order.cluster,
        summaries=order.summaries,
        progress=progress,
    )
    (order.folder / RULES_FILE).write_text(rules.to_json(), encoding="utf-8")
    report: Report = {
        "rules": len(rules.rules),
        "schedules": len(rules.schedules),
        "storms": len(rules.storms),
    }
    if rules.history:
        report |= {"events": rules.history.events, "hosts": rules.history.hosts}
    return Finished(report, rules.notes)


def _train(order: Order, task: Anomaly | Forecast, progress: Progress) -> Finished:
    options = ReadOptions(since=task.since, until=task.until)
    source = order.source
    if order.hosts is not None:
        read = Store(source).samples if isinstance(task, Anomaly) else Store(source).events
        source = read(*options.span, hosts=order.hosts)
    trained = train(source, task.training(), read_options=options, cluster=order.cluster, progress=progress)
    trained.save(order.folder / MODEL_FILE)
    return Finished(trained.report)


def _end_with_the_server() -> None:
    """Standard input closes however the server ends. This process leads a group, with any Dask workers."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
