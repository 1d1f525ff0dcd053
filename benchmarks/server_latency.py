"""From an agent's detection to a warning's webhook, at 1,000 events a second and with 10,000 rules."""

import asyncio
import os
import random
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil

from benchmarks._harness import run_parts
from knockon.agent.node import Agent
from knockon.core.wire import Occurrence
from testbed.daemons import Daemons
from testbed.server import TOKEN, Api, agent_on, eventually, serving_apart, webhook

PROBE, HOSTS = "probe", [f"host{number}" for number in range(10)]
KINDS = RULES = 10_000
EVENTS_A_SECOND, WARNINGS_A_SECOND = 1000, 20
SECONDS, WINDOW_S = 20, 600


def rules() -> dict[str, object]:
    planted = [
        {
            "antecedent": [{"host": PROBE, "event": f"cause{number}"}],
            "consequent": {"host": PROBE, "event": f"effect{number}"},
            "confidence": 0.8,
            "severity": "critical",
        }
        for number in range(RULES)
    ]
    return {"window_s": WINDOW_S, "rules": planted}


async def fill_window(api: Api, chance: random.Random) -> None:
    """The last ten minutes at the same rate, so that the scorer holds what it would after hours."""
    start, batch = time.time() - WINDOW_S, 10 * EVENTS_A_SECOND
    for first in range(0, WINDOW_S * EVENTS_A_SECOND, batch):
        times = (start + number / EVENTS_A_SECOND for number in range(first, first + batch))
        events = [
            {"time": at, "host": chance.choice(HOSTS), "event": f"e{chance.randrange(KINDS)}"} for at in times
        ]
        await api.post("events", events)
    await api.wait_until(
        "sites", lambda page: all(site["caught_up"] and site["upload_lag_s"] < 6 for site in page["items"])
    )


async def detect(probe: Agent, agents: list[Agent], chance: random.Random) -> int:
    """Events are timed from when they were due, however late this process is. Returns the causes made."""
    start, causes = time.time(), 0
    found: defaultdict[Agent, list[Occurrence]] = defaultdict(list)
    for number in range(SECONDS * EVENTS_A_SECOND):
        due = start + number / EVENTS_A_SECOND
        if due > time.time():
            report(found)
            await asyncio.sleep(due - time.time())
        if number % (EVENTS_A_SECOND // WARNINGS_A_SECOND):
            found[chance.choice(agents)].append(Occurrence(due, f"e{chance.randrange(KINDS)}"))
        else:
            found[probe].append(Occurrence(due, f"cause{causes}"))
            causes += 1
    report(found)
    return causes


def report(found: dict[Agent, list[Occurrence]]) -> None:
    while found:
        agent, events = found.popitem()
        agent.report(events)


async def measure(folder: Path, admin_apart: bool) -> tuple[object, ...]:
    chance, delays = random.Random(1), []

    def time_arrival(message: dict) -> None:
        delays.append(time.time() - datetime.fromisoformat(message["data"]["time"]).timestamp())

    async with AsyncExitStack() as stack:
        daemons = stack.enter_context(Daemons(folder))
        _, broker = daemons.mosquitto()
        receiver, _ = await stack.enter_async_context(webhook(time_arrival))
        config = "" if admin_apart else f'broker = "{broker}"\n'
        config += "[[notify.receivers]]\n" + "".join(
            f'{key} = "{value}"\n' for key, value in receiver.items()
        )
        api, server = await stack.enter_async_context(serving_apart(folder, config))
        if admin_apart:
            options = ("--store", folder / "store", "--broker", broker, "--server", api.url)
            daemons.knockon("admin", "admin", *options, env=os.environ | {"KNOCKON_TOKEN": TOKEN})
        await api.call("PUT", "rule-set", rules())
        await fill_window(api, chance)
        # Each real host has a disk of its own. Here only the timed agent's spool is on one.
        memory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        probe, *agents = [
            await stack.enter_async_context(agent_on(broker, place, host, heartbeat=10))
            for place, host in [(folder, PROBE), *((memory, host) for host in HOSTS)]
        ]
        await api.wait_until("overview", lambda overview: overview["health"].get("up") == 1 + len(HOSTS))
        process = psutil.Process(server.process.pid)
        process.cpu_percent()
        causes = await detect(probe, agents, chance)
        await eventually(lambda: len(delays) >= causes)
        cost = process.cpu_percent(), process.memory_info().rss / 2**20
    path = "admin node apart" if admin_apart else "embedded admin node"
    return path, len(delays), *(np.percentile(delays, [50, 99, 100]) * 1000).tolist(), 100, *cost


def embedded(folder: str) -> list[tuple[object, ...]]:
    return [asyncio.run(measure(Path(folder), admin_apart=False))]


def apart(folder: str) -> list[tuple[object, ...]]:
    (own := Path(folder, "apart")).mkdir()
    return [asyncio.run(measure(own, admin_apart=True))]


def main() -> None:
    header = ("path", "warnings", "median, ms", "p99, ms", "worst, ms", "p99 target", "server CPU, %", "MiB")
    run_parts(dict.fromkeys((embedded, apart), ("From detection to a warning's webhook", header)))


if __name__ == "__main__":
    main()
