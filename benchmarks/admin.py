"""One admin node on Mosquitto, with 1,000 real agents: a request, the steady load, and a backlog."""

import tempfile
import time
from pathlib import Path

import psutil

from benchmarks._agents import allow_many_open_files, start_agents
from benchmarks._harness import print_table
from knockon.agent.emit import emit
from knockon.core.wire import Occurrence
from testbed.daemons import stored_records
from testbed.fleet import Fleet, Site
from testbed.support import wait_for

AGENTS = 1000
BACKLOG_EACH = 2000
STEADY_S = 10


def cpu_seconds(site: Site) -> float:
    return sum(psutil.Process(site.admin.process.pid).cpu_times()[:2])


def time_request(fleet: Fleet, glob: str, count: int) -> float:
    start, request = time.monotonic(), fleet.api("requests", {"attributes": ["cpu"], "hosts": [glob]})
    wait_for(lambda: len(fleet.api(f"requests/{request['id']}")["taken_by"]) == count)
    return time.monotonic() - start


def measure(fleet: Fleet, spools: Path):
    hosts = [f"host{number}" for number in range(AGENTS)]
    server, site = fleet.super_node(), fleet.site("site", "mosquitto")
    start_agents(fleet, spools, site.broker_url, hosts)
    wait_for(lambda: site.metric("hosts") == AGENTS and site.metric("linked"), seconds=300)
    yield "connected agents", AGENTS

    before = cpu_seconds(site)
    time.sleep(STEADY_S)
    yield (
        "CPU of the admin node at default settings, % of a core",
        100 * (cpu_seconds(site) - before) / STEADY_S,
    )

    # Statuses go up once a second, and with all asked, the one process that plays the agents sets the pace.
    for glob, count in (("host?", 10), ("*", AGENTS)):
        yield f"seconds until the API shows a request as taken by {count:,}", time_request(fleet, glob, count)

    server.stop()
    site.admin.stop()
    backlog = [Occurrence(time.time() - n, f"event_kind_{n % 40}") for n in range(BACKLOG_EACH)]
    for host in hosts:
        emit(spools / host, backlog)
    time.sleep(3)  # for the agents to number it
    site.admin.start()
    wait_for(lambda: site.metric("accepting"))
    start, before, total = time.monotonic(), cpu_seconds(site), AGENTS * BACKLOG_EACH
    wait_for(lambda: site.metric("events_total") == total, seconds=300)
    yield (
        f"backlog of {total:,}: events a second, journaled and acknowledged",
        total / (time.monotonic() - start),
    )
    journaled = time.monotonic()
    wait_for(lambda: site.metric("upload_lag_seconds") < time.monotonic() - journaled, seconds=300)
    yield "the same, until all are in the store", total / (time.monotonic() - start)
    yield "the same, a CPU second of the admin node", total / (cpu_seconds(site) - before)
    yield "MiB of the admin node", psutil.Process(site.admin.process.pid).memory_info().rss / 2**20
    assert stored_records(fleet.store, columns=["host"]) == {(host,): BACKLOG_EACH for host in hosts}


def main() -> None:
    allow_many_open_files()
    # Each host would have a disk of its own, so only the admin node uses this one.
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory(dir="/dev/shm") as spools,
        Fleet(Path(folder)) as fleet,
    ):
        print_table("One admin node on Mosquitto", ["what", "measured"], measure(fleet, Path(spools)))


if __name__ == "__main__":
    main()
