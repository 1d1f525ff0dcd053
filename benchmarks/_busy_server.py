"""A super node on a busy night: a simulated history in its store, and the rest arriving live."""

import asyncio
import time
from itertools import groupby

import numpy as np
import pyarrow as pa

from knockon.agent.thresholds import DEFAULT_THRESHOLDS
from knockon.core.link import Hello, HostStatus, Status
from knockon.core.rules import RuleSet
from knockon.core.wire import Heartbeat
from knockon.server.node import Node
from knockon.server.rulebook import Mined
from knockon.store import EVENTS, Store, iter_events

ATTRIBUTES = ("cpu", "cpu_iowait", "mem", "swap", "load_per_cpu", "disk_busy", "disk_used_root")
SITES = ("amsterdam", "dublin", "osaka", "virginia")
SCORED_PAST_S = 2 * 3600


def fill_store(store: Store, events: pa.Table, hosts: list[str], attributes: int) -> None:
    """All events until now, and each host's last hour of samples."""
    store.append_events(between(events, 0, time.time()))
    steps, random = np.arange(-3600, 0, 10), np.random.default_rng(0)
    times = np.repeat((time.time() + steps) * 1e6, len(hosts)).astype(np.int64)
    columns = {"time": pa.array(times, EVENTS.field("time").type), "host": hosts * len(steps)}
    for name in (*ATTRIBUTES, *(f"custom_{number}" for number in range(attributes)))[:attributes]:
        walks = 30 + random.normal(0, 1.5, (len(steps), len(hosts))).cumsum(axis=0)
        columns[name] = np.abs(walks).round(1).ravel()
    store.append_samples(pa.table(columns))


async def catch_up(node: Node, events: pa.Table, rules: RuleSet) -> None:
    """Score the last hours as they happened, which leaves open and resolved alerts of every kind."""
    await node.rulebook.put_to_work(Mined(rules, "store", time.time()))
    recent = iter_events(between(events, time.time() - SCORED_PAST_S, time.time()))
    for second, batch in groupby(recent, lambda event: int(event.time) + 1):
        node.pipeline.publish(node.scorer.score(list(batch), second))
        node.pipeline.publish(node.scorer.tick(second))


async def keep_busy(node: Node, events: pa.Table, hosts: list[str]) -> None:
    """Heartbeats from every host through four admin nodes, and the simulation's events in real time."""
    sites = [node.fleet.site_for(Hello(name, journal=name)) for name in SITES]
    node.fleet.connected.update(SITES)
    heartbeat, since = Heartbeat(interval_s=15, thresholds=DEFAULT_THRESHOLDS), time.time()
    coming = between(events, since, since + 86400)
    while True:
        now = time.time()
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
    part = events.slice(first, stop - first).select(["time", "host", "event", "severity"])
    return part.append_column("end", pa.nulls(len(part), EVENTS.field("end").type)).cast(EVENTS)
