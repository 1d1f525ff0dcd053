"""CPU and memory for 50,000 firing alerts through /api/v2/alerts, beside the real Alertmanager.

Both get the same batches of 64, as Prometheus sends them, and notify one webhook. CPU time is that of the
whole process and its children, counted until the work that the alerts caused has died down.
"""

import asyncio
import json
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import psutil

from benchmarks._harness import print_table
from knockon.core.times import format_time
from testbed.daemons import Daemons
from testbed.server import TOKEN, serving_apart, wait_until_up, webhook
from testbed.support import free_port, program

FIRING = int(sys.argv[1]) if sys.argv[1:] else 50_000
BATCH, RESENDS = 64, 3
SETTLE_S = 12  # past knockon's upload and checkpoint, and both programs' group_wait
KINDS = [
    f"KubePod{fault}{level}"
    for fault in ("CrashLooping", "NotReady", "Throttled", "Slow")
    for level in "ABCDE"
]


def alert(number: int, start: float) -> dict[str, object]:
    service = f"service-{number % 500}"
    kind, pod, namespace = (
        KINDS[number // 500 % len(KINDS)],
        f"{service}-7d9c6b-{number // 2000:05x}",
        f"team-{number % 25}",
    )
    labels = {
        "alertname": kind,
        "cluster": f"eu-{number % 4}",
        "container": "app",
        "instance": "10.0.0.7:8080",
        "job": "kube-state-metrics",
        "namespace": namespace,
        "node": f"node-{(number % 500 * 7 + number // 2000) % 300}",
        "pod": pod,
        "service": service,
        "severity": "critical" if number // 500 % 5 == 0 else "warning",
    }
    annotations = {
        "description": f"Pod {namespace}/{pod} has been in this state for longer than 15 minutes.",
        "runbook_url": f"https://runbooks.example/kubernetes/{kind.lower()}",
        "summary": "The pod is not healthy.",
    }
    return {
        "annotations": annotations,
        "endsAt": format_time(time.time() + 240),
        "startsAt": format_time(round(start, 3)),
        "generatorURL": f"http://prometheus:9090/graph?g0.expr={kind}+%3E+0&g0.tab=1",
        "labels": labels,
    }


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:4])


async def measure(session: aiohttp.ClientSession, url: str, pid: int) -> tuple[float, ...]:
    """Microseconds for a new and for a resent alert, and MiB when idle and with all firing."""
    process, starts = psutil.Process(pid), {}
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}

    async def microseconds_each(numbers: range, rounds: int, settle_s: float) -> float:
        before = cpu_seconds(process)
        for first in [*numbers[::BATCH]] * rounds:
            start = starts.setdefault(first, time.time())
            body = json.dumps(
                [alert(number, start) for number in range(first, min(first + BATCH, numbers.stop))]
            )
            async with session.post(f"{url}/api/v2/alerts", data=body, headers=headers) as response:
                assert response.status == 200, await response.text()
        await asyncio.sleep(settle_s)
        return (cpu_seconds(process) - before) / (rounds * len(numbers)) * 1e6

    idle = process.memory_info().rss / 2**20
    await microseconds_each(range(BATCH), 1, SETTLE_S)  # what is loaded at first use is no cost of an alert
    new = await microseconds_each(range(BATCH, FIRING), 1, SETTLE_S)
    resent = await microseconds_each(range(BATCH, FIRING), RESENDS, 0)
    memory = process.memory_info()
    async with session.get(
        f"{url}/api/v2/alerts", params={"filter": "service=service-7"}, headers=headers
    ) as response:
        assert len(await response.json()) == len(range(7, FIRING, 500))
    return new, resent, idle, memory.rss / 2**20, (memory.rss - memory.shared) / 2**20


async def of_alertmanager(folder: Path, hook_url: str) -> tuple[float, ...]:
    route = {"receiver": "ops", "group_by": ["alertname", "cluster"], "group_wait": "5s"}
    config = {
        "route": route,
        "receivers": [{"name": "ops", "webhook_configs": [{"url": hook_url, "max_alerts": 100}]}],
    }
    (folder / "alertmanager.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        program("prometheus-alertmanager"),
        f"--config.file={folder}/alertmanager.yml",
        f"--storage.path={folder}/alertmanager",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    ]
    with Daemons(folder) as daemons:
        daemon = daemons.run("alertmanager", command)
        async with aiohttp.ClientSession() as session:
            await wait_until_up(session, f"http://{address}/-/ready", daemon)
            return await measure(session, f"http://{address}", daemon.process.pid)


async def rows(folder: Path) -> list[tuple[object, ...]]:
    async with AsyncExitStack() as stack:
        receiver, received = await stack.enter_async_context(webhook())
        theirs = await of_alertmanager(folder, receiver["url"])
        received.clear()
        config = '[notify]\ngroup_wait = "5s"\n[[notify.receivers]]\n'
        config += "".join(f'{key} = "{value}"\n' for key, value in receiver.items())
        api, server = await stack.enter_async_context(serving_apart(folder, config))
        ours = await measure(api.session, api.url, server.process.pid)
        assert received, "nobody was paged"
        assert (await api.get("events", limit=1))["total"] == FIRING
    names = (
        "µs of CPU for a new alert",
        "µs of CPU for a resent alert",
        "MiB when idle",
        "MiB with all firing",
        "of which not pages of program files",
    )
    return [(name, own, other, own / other) for name, own, other in zip(names, ours, theirs, strict=True)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = ("what", "knockon", "Alertmanager", "ratio")
        print_table(f"{FIRING:,} alerts firing", header, asyncio.run(rows(Path(folder))))


if __name__ == "__main__":
    main()
