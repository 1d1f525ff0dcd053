"""A pair of servers on one PostgreSQL, under load and random faults: `python -m benchmarks.failover [100]`.

Each outage is two alerts on a host with a `cluster` label of its own, so it must page under one id. The
earlier alert arrives second, so that scoring both again would open another incident. A killed server loses
its disk. The run fails if a page or an event is lost or repeated.
"""

import asyncio
import itertools
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median

import aiohttp

from benchmarks._harness import print_table
from knockon.core.daemon import race
from testbed.daemons import Daemons, stored_records
from testbed.postgres import Postgres
from testbed.server import TOKEN, eventually, webhook
from testbed.support import free_port

PAGES_A_SECOND = 5
OTHER_EVENTS_A_PAGE = 40
FAULTS = ("kill -9", "SIGSTOP", "SIGTERM", "database crash", "database restart")


class Pair:
    def __init__(self, daemons: Daemons, postgres: Postgres, session: aiohttp.ClientSession, receiver: dict):
        self.folder, self.postgres, self.session = daemons.folder, postgres, session
        config = 'upload_every = "1s"\n[notify]\ngroup_wait = 0\n[[notify.receivers]]\nrate_cap = 1000000\n'
        config += "".join(f'{key} = "{value}"\n' for key, value in receiver.items())
        shared = ["--store", self.folder / "store", "--database", postgres.new_database(), "--mqtt-port", 0]
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in "ab"}
        env = os.environ | {"KNOCKON_TOKEN": TOKEN}
        self.servers = {
            name: daemons.knockon("serve", name, *shared, "--listen", address, config=config, env=env)
            for name, address in self.addresses.items()
        }

    async def active(self) -> str | None:
        """Its name, once the other is its standby."""
        roles = {}
        for name, address in self.addresses.items():
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self.session.get(f"http://{address}/healthz") as answer:
                    roles[(await answer.json())["status"]] = name
        return roles.get("ok") if "standby" in roles else None

    async def send(self, events: list[dict]) -> None:
        """To both servers, as Prometheus does, until one answers 200."""
        await race(
            *(self._send_to(f"http://{each}/api/v1/events", events) for each in self.addresses.values())
        )

    async def _send_to(self, url: str, events: list[dict]) -> None:
        while True:
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self.session.post(url, json=events) as answer:
                    if answer.ok:
                        return
                    assert answer.status == 503, await answer.text()
            await asyncio.sleep(0.05)

    async def cause(self, fault: str, active: str) -> None:
        if fault.startswith("database"):
            await asyncio.to_thread(self.postgres.stop, crash=fault == "database crash")
            await asyncio.to_thread(self.postgres.start)
        else:
            self.servers[active].process.send_signal(signal.Signals[fault.replace("kill -9", "SIGKILL")])

    async def mend(self, fault: str, name: str) -> None:
        server = self.servers[name]
        if fault == "SIGSTOP":
            server.process.send_signal(signal.SIGCONT)
        elif not fault.startswith("database"):
            await asyncio.to_thread(server.process.wait)
            shutil.rmtree(self.folder / name)
            server.start()


class Trial:
    def __init__(self) -> None:
        self.accepted = 0
        self.began: dict[str, float] = {}  # by the host of each outage
        self.paged: dict[str, float] = {}
        self.incidents: defaultdict[str, set[str]] = defaultdict(set)
        self.message_count, self.messages = 0, set()
        self.gaps: defaultdict[str, list[float]] = defaultdict(list)
        self.is_over = False

    def hear(self, message: dict) -> None:
        host = next(each["host"] for each in message["data"]["events"] if each["host"] in self.began)
        self.paged.setdefault(host, time.time())
        self.incidents[host].add(message["data"]["id"])
        self.messages.add(str(message))
        self.message_count += 1

    async def load(self, pair: Pair) -> None:
        for number in itertools.takewhile(lambda _: not self.is_over, itertools.count()):
            host, now = f"host{number}", time.time()
            alert = {"host": host, "severity": "critical", "lasting": True, "labels": {"cluster": host}}
            other = {"time": now, "event": "request", "severity": "info", "labels": {"cluster": "web"}}
            others = [other | {"host": f"web{each}"} for each in range(OTHER_EVENTS_A_PAGE)]
            self.began[host] = now
            await pair.send([alert | {"time": now, "event": "errors"}, *others])
            await pair.send([alert | {"time": now - 1, "event": "disk_full"}])
            self.accepted += 2 + len(others)
            await asyncio.sleep(random.expovariate(PAGES_A_SECOND))

    async def disturb(self, pair: Pair, count: int) -> None:
        chance = random.Random(1)
        for fault in chance.sample((FAULTS * count)[:count], count):
            active = await eventually(pair.active, 120)
            await asyncio.sleep(chance.uniform(0.2, 2))
            started = time.time()
            await pair.cause(fault, active)
            self.gaps[fault].append(await self._first_page_of_an_alert_after(time.time()) - started)
            await pair.mend(fault, active)
        self.is_over = True

    async def _first_page_of_an_alert_after(self, moment: float) -> float:
        def times() -> list[float]:
            return [at for host, at in self.paged.items() if self.began[host] > moment]

        return min(await eventually(times, 120))


async def measure(folder: Path, count: int) -> bool:
    trial, postgres = Trial(), Postgres()
    headers, timeout = {"Authorization": f"Bearer {TOKEN}"}, aiohttp.ClientTimeout(total=1.5)
    async with (
        webhook(trial.hear) as (receiver, _),
        aiohttp.ClientSession(headers=headers, timeout=timeout) as session,
    ):
        with Daemons(folder) as daemons:
            daemons.callback(postgres.close)
            pair = Pair(daemons, postgres, session, receiver)
            await asyncio.gather(trial.load(pair), trial.disturb(pair, count))
            await race(eventually(lambda: trial.paged.keys() == trial.began.keys()), asyncio.sleep(60))
            await asyncio.sleep(5)  # for the last upload, and for any page under a second id
    stored = stored_records(folder / "store", columns=("host", "time"))
    print_table(
        "From a fault until a new alert has paged",
        ("fault", "times", "median, s", "longest, s"),
        [(fault, len(gaps), median(gaps), max(gaps)) for fault, gaps in sorted(trial.gaps.items())],
    )
    faults = {
        "pages lost": len(trial.began.keys() - trial.paged.keys()),
        "pages repeated under a new id": sum(len(ids) - 1 for ids in trial.incidents.values()),
        "events lost": trial.accepted - len(stored),
        "events stored twice": stored.total() - len(stored),
    }
    totals = {"pages": len(trial.began), "events": trial.accepted}
    totals["messages sent again under their own id"] = trial.message_count - len(trial.messages)
    print_table(f"Over {count} faults", ("what", "count"), (totals | faults).items())
    return not any(faults.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not asyncio.run(measure(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100)))
