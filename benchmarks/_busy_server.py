"""A super node on a busy night: a simulated history in its store, and the rest arriving live."""

import asyncio
import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import groupby
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from knockon.agent.thresholds import DEFAULT_THRESHOLDS
from knockon.core.daemon import race
from knockon.core.link import Hello, HostStatus, Status
from knockon.core.rules import Lag, LagHistogram, Lifetime, RuleSet
from knockon.core.times import DAY_S
from knockon.core.wire import Heartbeat
from knockon.miner.simulate import Fleet, simulate
from knockon.server.live_rules import Mined
from knockon.server.node import Node
from knockon.server.run import run_server
from knockon.server.runtime import tune_runtime
from knockon.sources.shapes import EVENTS, as_events, iter_events
from knockon.store import Store
from testbed.server import TOKEN, settings_in

DAYS = 14
LARGE = Fleet(hosts=1000, kinds=16, days=DAYS + 0.02, rules=5000, rate_per_day=20, seed=11)
SMALL = structs.replace(LARGE, hosts=100, rules=500)
ATTRIBUTES = ("cpu", "cpu_iowait", "mem", "swap", "load_per_cpu", "disk_busy", "disk_used_root")
ATTRIBUTES += tuple(f"custom_{number}" for number in range(17))
SITES = ("amsterdam", "dublin", "osaka", "virginia")
SCORED_PAST_S = 2 * 3600
SILENT_HOSTS = 10


class Scene(NamedTuple):
    url: str
    folder: Path
    rules: RuleSet
    holds: str  # in words, for a title


@contextmanager
def busy_server(fleet: Fleet, **settings: object) -> Iterator[Scene]:
    """The server, in a process of its own."""
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = multiprocessing.Pipe()
        arguments = (fleet, Path(folder), settings, theirs)
        server = multiprocessing.get_context("spawn").Process(target=serve, args=arguments)
        server.start()
        theirs.close()
        try:
            yield ours.recv()
        finally:
            server.kill()
            server.join()


def serve(fleet: Fleet, folder: Path, settings: dict[str, object], parent: Connection) -> None:
    start = time.time() - DAYS * DAY_S
    simulation = simulate(structs.replace(fleet, start=start))
    hosts, rules = pc.unique(simulation.events["host"]).to_pylist(), as_if_mined(simulation.truth, start)
    fill_store(Store(str(folder / "store"), create=True), simulation.events, hosts)
    holds = f"{len(hosts):,} hosts, {len(simulation.events):,} events, {len(rules.rules):,} rules"
    events = between(simulation.events, time.time() - DAY_S, time.time() + DAY_S)

    async def run() -> None:
        async with run_server(settings_in(folder, upload_every=5, **settings), TOKEN) as node:
            await catch_up(node, events, rules)
            await node.pipeline.checkpoint()
            scene = Scene(node.url, folder, rules, f"{holds}, {len(node.scorer.open_alerts()):,} open alerts")
            asyncio.get_running_loop().call_later(1, parent.send, scene)  # after the first heartbeats
            await race(keep_busy(node, events, hosts), tune_runtime())

    asyncio.run(run())


def as_if_mined(truth: RuleSet, start: float) -> RuleSet:
    """The planted rules, with all that a page draws for a mined one."""
    measured = {
        "count": 410,
        "episodes": 500,
        "lag_s": Lag(20, 45, 110),
        "lag_histogram": LagHistogram(
            [0, *(2.0**power for power in range(10))], [1, 1, 2, 5, 30, 90, 170, 90, 20, 1]
        ),
        "lifetime": Lifetime(datetime.fromtimestamp(start, UTC), datetime.now(UTC)),
    }
    return structs.replace(truth, rules=[structs.replace(rule, **measured) for rule in truth.rules])


def fill_store(store: Store, events: pa.Table, hosts: list[str]) -> None:
    """All events until now, and each host's last hour of samples."""
    store.append_events(between(events, 0, time.time()))
    steps, random = np.arange(-3600, 0, 10), np.random.default_rng(0)
    times = np.repeat((time.time() + steps) * 1e6, len(hosts)).astype(np.int64)
    columns = {"time": pa.array(times, EVENTS.field("time").type), "host": hosts * len(steps)}
    for name in ATTRIBUTES:
        walks = 30 + random.normal(0, 1.5, (len(steps), len(hosts))).cumsum(axis=0)
        columns[name] = np.abs(walks).round(1).ravel()
    store.append_samples(pa.table(columns))


async def catch_up(node: Node, events: pa.Table, rules: RuleSet) -> None:
    """Score the last hours as they happened, which leaves open and resolved alerts of every kind."""
    await node.rulebook.put_to_work(Mined(rules, "store", time.time()))
    recent = iter_events(between(events, time.time() - SCORED_PAST_S, time.time()))
    for number in range(SILENT_HOSTS):  # Five at one site would be blamed on the site, in one absence.
        site = SITES[number % len(SITES)]
        node.scorer.liveness.heartbeat(f"lost{number}", site, time.time() - SCORED_PAST_S, 15)
    for second, batch in groupby(recent, lambda event: int(event.time) + 1):
        node.pipeline.publish(node.scorer.score(list(batch), second))
        node.pipeline.publish(node.scorer.tick(second))


async def keep_busy(node: Node, events: pa.Table, hosts: list[str]) -> None:
    """Heartbeats from every host through four admin nodes, and the simulation's events in real time."""
    sites = [node.fleet.site_for(Hello(name, journal=name)) for name in SITES]
    node.fleet.connected.update(SITES)
    since = time.time()
    coming = between(events, since, since + DAY_S)
    while True:
        now = time.time()
        heartbeat = Heartbeat(interval_s=15, thresholds=DEFAULT_THRESHOLDS, recalled=node.recalls.token)
        for number, site in enumerate(sites):
            heard = [HostStatus(host, now, 0, heartbeat) for host in hosts[number :: len(sites)]]
            status = Status(
                time=now,
                hosts=heard,
                listening_since=0,
                caught_up=True,
                upload_lag_s=0,
                refused=0,
                problems=[],
            )
            node.fleet.hear_status(site, status, now)
        await node.admin.submit(list(iter_events(between(coming, since, now))))
        since = now
        await asyncio.sleep(1)


def between(events: pa.Table, since: float, until: float) -> pa.Table:
    first, stop = np.searchsorted(events["time"].cast(pa.int64()).to_numpy(), [since * 1e6, until * 1e6])
    return as_events(events.slice(first, stop - first).select(["time", "host", "event", "severity"]))
