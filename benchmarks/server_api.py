"""Each API route on a busy super node, and how fast its ways in take data."""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

import aiohttp
import msgspec

from benchmarks._harness import print_table
from benchmarks.dashboard import TOKEN, busy_server
from knockon.core.times import format_time
from tests.server.sources.test_remote_write import snappy, written
from tests.server.support import DB_THEN_WEB, Api, serving_apart

REPEATS = 5
READS = (
    "overview",
    "incidents",
    "incidents?state=resolved&offset=5000",
    "warnings",
    "absences",
    "hosts",
    "hosts/db7/samples",
    "sites",
    "events",
    "events?host=db7&since=14d",
    "requests",
    "rules",
    "rules?q=db1",
    "schedules",
)


async def milliseconds(call: Callable[[], Awaitable[object]], repeats: int = REPEATS) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        await call()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


async def with_worst_wait(api: Api, call: Callable[[], Awaitable[object]]) -> tuple[float, float]:
    """The call's median, and the longest that `/healthz` waited meanwhile: the event loop's worst stall."""
    work, waits = asyncio.create_task(milliseconds(call)), []
    while not work.done():
        waits.append(await milliseconds(lambda: api.get("/healthz"), 1))
        await asyncio.sleep(0.005)
    return work.result(), max(waits)


async def time_routes(url: str) -> list[tuple[object, ...]]:
    async with aiohttp.ClientSession() as session:
        api, rows = Api(session, url, token=TOKEN), []
        await api.call("PUT", "projects/databases", {"hosts": ["db*"]})
        token = await api.post("tokens", {"name": "dba", "role": "operator", "projects": ["databases"]})
        member = replace(api, token=token["secret"])
        for _ in range(10):
            await member.post("requests", {"attributes": ["cpu"]})
        incident = (await api.items("incidents", state="open"))[0]["id"]
        for path in READS:
            whole, stall = await with_worst_wait(api, lambda path=path: api.get(path))
            own, own_stall = await with_worst_wait(api, lambda path=path: member.get(path))
            rows.append((f"GET {path}", whole, own, max(stall, own_stall)))
        for name, call in {
            "GET /metrics": lambda: api.get("/metrics"),
            "POST incidents/ID/acknowledge": lambda: api.post(f"incidents/{incident}/acknowledge"),
            "POST rules": lambda: api.post("rules", DB_THEN_WEB),
            "POST silences": lambda: api.post("silences", {"duration": "1m"}),
        }.items():
            whole, stall = await with_worst_wait(api, call)
            rows.append((name, whole, "", stall))
        return rows


def events(count: int) -> bytes:
    now = time.time()
    rows = ((format_time(now - number / 1e4), f"host{number % 1000}") for number in range(count))
    return msgspec.json.encode([{"time": at, "host": host, "event": "slow"} for at, host in rows])


def alerts(count: int) -> bytes:
    firing = {"status": "firing", "startsAt": format_time(time.time())}
    labels = ({"alertname": "Slow", "instance": f"host{number}:9100"} for number in range(count))
    return msgspec.json.encode({"alerts": [firing | {"labels": each} for each in labels]})


def series(count: int) -> bytes:
    """One in ten is of a metric that a request names."""
    names = ((f"node_metric{number % 10}", f"host{number // 10}:9100") for number in range(count))
    return snappy(b"".join(written(metric, 1.0, instance=host, device="sda") for metric, host in names))


async def time_ways_in(folder: Path) -> list[tuple[object, ...]]:
    ways = {
        "events": (events, (1, 1000, 10_000, 100_000)),
        "alertmanager": (alerts, (1, 1000)),
        "write": (series, (2000, 20_000)),
    }
    async with serving_apart(folder) as (api, _):
        await api.post("requests", {"thresholds": [{"attribute": "node_metric0", "above": 5}]})
        rows = []
        for path, (make, counts) in ways.items():
            for count in counts:
                bodies = [make(count) for _ in range(REPEATS)]
                took, stall = await with_worst_wait(
                    api, lambda path=path, bodies=bodies: api.post(path, bodies.pop())
                )
                rows.append((f"POST {path}", count, took, 1000 * count / took, stall))
        return rows


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = ("route", "records a request", "ms", "records a second", "worst wait of others, ms")
        print_table("Ways in, one request at a time", header, asyncio.run(time_ways_in(Path(folder))))
    with busy_server() as (url, title, _):
        header = ("route", "whole fleet, ms", "a project, ms", "worst wait of others, ms")
        print_table(title.replace("Pages", "Routes"), header, asyncio.run(time_routes(url)))


if __name__ == "__main__":
    main()
