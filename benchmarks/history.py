"""How fast a full history of incidents is searched, and how fast a storm's page is made."""

import asyncio
import random
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks._harness import print_table
from knockon.core.alerts import Incident
from knockon.core.events import Event
from testbed.server import Api, serving

INCIDENTS = 100_000
STORM = 5000
PATHS = (
    "/",
    "incidents?state=resolved",
    "incidents?state=resolved&matchers=service=svc7",
    "incidents?state=resolved&matchers=service=~svc7.*",
    "incidents?state=resolved&q=svc7",
    "response-times",
)


def past_incidents() -> list[Incident]:
    """A year of them, each of two pods that are never seen again."""
    chance, incidents = random.Random(0), []
    for number in range(INCIDENTS):
        at, service = time.time() - chance.uniform(3600, 365 * 86400), chance.randrange(200)
        labels = {"service": f"svc{service}", "team": f"team{service % 10}", "cluster": "prod"}
        events = [Event(at, f"svc{service}-{number}-{pod}", "Errors", labels=labels) for pod in range(2)]
        incidents.append(Incident(events[0], events, "warning", at, resolved_at=at + 600))
    return incidents


async def cpu_ms(api: Api, path: str) -> float:
    """The least of two."""
    spent = []
    for _ in range(2):
        start = time.process_time()
        await api.call("GET", path)
        spent.append(1000 * (time.process_time() - start))
    return min(spent)


async def measure() -> AsyncIterator[tuple[object, ...]]:
    with tempfile.TemporaryDirectory() as folder:
        async with serving(Path(folder)) as api:
            assert api.node
            api.node.history.add(past_incidents())
            await api.node.history.save()
            callers = api, api.member("svc7*"), api.member(matchers=["team=team7"])
            for path in PATHS:
                yield path, *[await cpu_ms(each, path) for each in callers]
            now, labels = time.time(), {"team": "team7", "rack": "r1"}
            await api.node.admin.submit(
                [Event(now, f"svc7-vm{n}", "Down", labels=labels) for n in range(STORM)]
            )
            found = await api.wait_until(
                "incidents?state=open",
                lambda page: page["items"] and page["items"][0]["event_count"] == STORM,
            )
            path = f"/incidents/{found['items'][0]['id']}"
            yield f"the page of {STORM:,} alerts", *[await cpu_ms(each, path) for each in callers]


async def main() -> None:
    header = ("request", "whole fleet, CPU ms", "project by hosts, CPU ms", "project by labels, CPU ms")
    print_table(f"{INCIDENTS:,} resolved incidents", header, [row async for row in measure()])


if __name__ == "__main__":
    asyncio.run(main())
