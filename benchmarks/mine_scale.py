"""`knockon mine` on stores: 100 million events, one new day, two workers against one, and traffic.

The first takes ten minutes, so it runs only when named: python -m benchmarks.mine_scale larger_than_memory
"""

import multiprocessing
import time
from collections.abc import Iterator

import knockon
from benchmarks._harness import run_parts, time_command
from benchmarks.itemsets_cluster import worker_totals
from knockon.core.times import DAY_S
from knockon.engine import open_engine
from knockon.engine.cluster import local_cluster
from knockon.miner.simulate import Fleet, plan_fleet, stretches
from knockon.reading.importing import import_source
from knockon.store import Store

Rows = Iterator[tuple[object, ...]]


def fill(path: str, fleet: Fleet) -> None:
    store = Store(path, create=True)
    for stretch in stretches(plan_fleet(fleet)):
        import_source(stretch.select(["time", "host", "event", "severity"]), store)


def simulated_store(folder: str, hosts: int, days: int) -> str:
    """Made in another process, since a child's peak memory starts from its parent's."""
    path = f"{folder}/{hosts}x{days}"
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(fill, (path, Fleet(hosts=hosts, days=days)))
    return path


def larger_than_memory(folder: str) -> Rows:
    store, seconds = simulated_store(folder, 10_000, 120), []
    for events, days in (("10 million", 12), ("100 million", 120)):
        took, peak = time_command("mine", store, "--until", Fleet().start + days * DAY_S)
        seconds.append(took)
        yield events, days, took, f"{took / seconds[0]:.1f}×", peak


def one_new_day(folder: str) -> Rows:
    store, summaries = simulated_store(folder, 4000, 31), f"{folder}/summaries"
    time_command("mine", store, "--summaries", summaries, "--until", Fleet().start + 30 * DAY_S)
    again, full = time_command("mine", store, "--summaries", summaries)[0], time_command("mine", store)[0]
    yield "10 million", full, again, f"{full / again:.1f}×"


def two_workers(folder: str) -> Rows:
    warm_up, store = simulated_store(folder, 100, 4), simulated_store(folder, 6000, 14)
    seconds = []
    for workers in (1, 2):
        with local_cluster(workers) as cluster, open_engine(cluster.scheduler_address) as engine:
            knockon.mine(warm_up, cluster=engine)
            start = time.perf_counter()
            found = knockon.mine(store, cluster=engine)
            seconds.append(time.perf_counter() - start)
        yield workers, len(found.rules), seconds[-1], f"{seconds[0] / seconds[-1]:.2f}×"


def traffic(folder: str) -> Rows:
    warm_up, store = simulated_store(folder, 50, 16), simulated_store(folder, 2000, 16)
    for workers in (2, 4, 8, 16):
        with local_cluster(workers) as cluster, open_engine(cluster.scheduler_address) as engine:
            knockon.mine(warm_up, cluster=engine)
            before = engine.client.run(worker_totals)
            sent, received = engine.traffic.sent, engine.traffic.received
            knockon.mine(store, cluster=engine)
            after = engine.client.run(worker_totals)
        cpu, shuffled = ([after[worker][at] - before[worker][at] for worker in after] for at in (0, 1))
        moved = engine.traffic.sent - sent, engine.traffic.received - received, sum(shuffled)
        yield workers, *(count / 1e6 for count in moved), f"{min(cpu):.2f} to {max(cpu):.2f}"


PARTS = {
    larger_than_memory: ("10,000 hosts in a store", ["events", "days", "seconds", "ratio", "peak MiB"]),
    one_new_day: ("One new day on 30", ["events", "full run, s", "with summaries, s", "ratio"]),
    two_workers: ("Two workers against one", ["workers", "rules", "seconds", "speed-up"]),
    traffic: (
        "Traffic",
        ["workers", "MB to workers", "MB to client", "MB sent by workers", "CPU s a worker"],
    ),
}


if __name__ == "__main__":
    run_parts(PARTS, only_if_named=[larger_than_memory])
