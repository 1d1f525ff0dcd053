"""From an agent's detection to the warning's webhook, through `knockon serve`, at 1,000 events a second."""

import asyncio
import os
import random
import statistics
import sys
import time
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from aiohttp import ClientSession, web

from benchmarks._harness import print_table
from knockon.agent.node import Agent
from knockon.agent.settings import AgentSettings
from knockon.core.daemon import run_until_signalled
from knockon.core.events import Item
from knockon.core.rules import Rule, RuleSet
from knockon.core.wire import Occurrence
from tests.daemons import Daemons, eventually, is_listening
from tests.support import free_port

SECONDS, WARM_UP_S = 30, 5
EVENTS_A_SECOND, WARNINGS_A_SECOND = 1000, 10
HOSTS, KINDS = [f"host{number}" for number in range(10)], 2000
TOKEN = "benchmark-" + "x" * 32

SERVER = """
{broker}
[[notify.receivers]]
type = "webhook"
name = "stopwatch"
url = "http://127.0.0.1:{port}/"
secret = "whsec_YmVuY2htYXJrIGJlbmNobWFyayBiZW5jaG1hcms="
"""
PROBE = """
interval = "100ms"
default_thresholds = false
[[file]]
name = "level"
path = "{path}"
[[threshold]]
attribute = "level"
event = "alarm"
above = 0.5
"""


def rules():
    """10,000 for the load's events, and one whose critical consequent reaches the webhook."""
    load = [
        Rule(
            antecedent=(Item(host=host, event=f"kind{kind}"),),
            consequent=Item(host=host, event=f"kind{kind + 1}"),
            confidence=0.6,
        )
        for host in HOSTS
        for kind in range(0, KINDS, 2)
    ]
    timed = Rule(
        antecedent=(Item(event="alarm"),),
        consequent=Item(event="outage"),
        confidence=0.9,
        severity="critical",
    )
    return RuleSet(rules=[*load, timed], episode_gap_s=0)


async def make_load(stop):
    """Ten real agents in one process, each reporting at random moments."""
    folder, broker = sys.argv[1:]
    settings = (
        AgentSettings(host=host, broker=broker, state=Path(folder, host), collectors=()) for host in HOSTS
    )
    agents = [Agent(each) for each in settings]
    async with asyncio.TaskGroup() as group:
        for agent in agents:
            group.create_task(agent.run(stop))
        await asyncio.sleep(1)
        due = time.time()
        while not stop.is_set():
            await asyncio.sleep(max(due - time.time(), 0))
            now, kinds = time.time(), [f"kind{kind}" for kind in random.sample(range(KINDS), 5)]
            if random.random() < len(kinds) * WARNINGS_A_SECOND / EVENTS_A_SECOND:
                kinds[0] = "alarm"
            random.choice(agents).report([Occurrence(now, kind) for kind in kinds])
            due += random.expovariate(EVENTS_A_SECOND / len(kinds))


async def measure(daemons, broker_name):
    delays, counting_from = defaultdict(list), float("inf")

    async def stopwatch(request):
        arrived, body = time.time(), await request.json()
        if body["type"] == "warning.opened":
            cause = body["data"]["because"][0]
            if (detected := datetime.fromisoformat(cause["time"]).timestamp()) > counting_from:
                delays[cause["host"] == "probe"].append(1000 * (arrived - detected))
        return web.Response()

    app, hook_port, port, mqtt_port = web.Application(), free_port(), free_port(), free_port()
    app.router.add_post("/", stopwatch)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", hook_port).start()
    broker = daemons.mosquitto()[1] if broker_name == "Mosquitto" else f"mqtt://127.0.0.1:{mqtt_port}"
    choice = f'broker = "{broker}"' if broker_name == "Mosquitto" else f"mqtt_port = {mqtt_port}"
    daemons.knockon(
        *("serve", "server", "--store", daemons.folder / "store", "--listen", f"127.0.0.1:{port}"),
        config=SERVER.format(broker=choice, port=hook_port),
        env=os.environ | {"KNOCKON_TOKEN": TOKEN},
    )
    await eventually(lambda: is_listening(port))
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    async with ClientSession(f"http://127.0.0.1:{port}", headers=headers, raise_for_status=True) as api:
        await api.put("/api/v1/rule-set", data=rules().to_json())
    (level := daemons.folder / "level").write_text("0")
    daemons.knockon("agent", "probe", "--host", "probe", "--broker", broker, config=PROBE.format(path=level))
    daemons.run("load", [sys.executable, "-m", "benchmarks.live_latency", daemons.folder, broker])
    counting_from = time.time() + WARM_UP_S
    for step in range(round((WARM_UP_S + SECONDS) / 0.15)):
        level.write_text(str(step % 2))
        await asyncio.sleep(0.15)
    await asyncio.sleep(2)
    daemons.close()
    await runner.cleanup()
    return {"`knockon agent`'s threshold": delays[True], "the loaded agents": delays[False]}


def rows():
    for broker in ("embedded", "Mosquitto"):
        with TemporaryDirectory() as folder, Daemons(Path(folder)) as daemons:
            for source, delays in asyncio.run(measure(daemons, broker)).items():
                centiles = statistics.quantiles(delays, n=100, method="inclusive")
                yield broker, source, len(delays), centiles[49], centiles[98], max(delays)


def main() -> None:
    header = ["broker", "detected by", "warnings", "p50, ms", "p99, ms", "slowest, ms"]
    print_table("Detection to webhook, at 1,000 events a second", header, rows())


if __name__ == "__main__":
    run_until_signalled(make_load) if sys.argv[1:] else main()
