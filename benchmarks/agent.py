"""The agent beside node_exporter, its memory, what its filter saves, `knockon emit`, and a backlog."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import psutil

from benchmarks._harness import KNOCKON, TEST_DATA, print_table
from knockon.agent.filter import Filter
from knockon.agent.settings import AgentSettings, FilterSettings
from knockon.agent.spool import Spool
from knockon.agent.spool_file import open_spool
from knockon.core.times import format_time
from knockon.core.wire import UP, Batch, Occurrence, Parcel, Reading, encode
from testbed.fleet import Fleet, fetch
from testbed.support import free_port, program, wait_for

SECONDS = 30
SAMPLES = 30_000
SAME_READINGS = ("cpu", "meminfo", "loadavg", "pressure", "diskstats", "filesystem", "netdev")

# The command itself, but for the floor on its interval: it runs as at 1 s, a thousand times faster.
FLAT_OUT = """
import knockon.core.requests; knockon.core.requests.MIN_INTERVAL_S = 0
import knockon.agent.ticker; knockon.agent.ticker._EARLY_S = 0
from knockon.cli import main; main()
"""


def cpu_seconds(process: psutil.Process) -> float:
    """From the kernel's clock for that process, since `cpu_times` counts in ticks of 10 ms."""
    return time.clock_gettime((~process.pid << 3) | 2)


def resident_mib(process: psutil.Process) -> float:
    return process.memory_info().rss / 2**20


def beside_node_exporter(fleet: Fleet) -> None:
    site, address = fleet.site("site", "mosquitto"), f"127.0.0.1:{free_port()}"
    flags = [f"--collector.{name}" for name in SAME_READINGS]
    flags += [
        "--collector.disable-defaults",
        "--web.disable-exporter-metrics",
        f"--web.listen-address={address}",
    ]
    exporter = fleet.run("node_exporter", [program("prometheus-node-exporter"), *flags])
    agent = fleet.knockon("agent", "agent", "--broker", site.broker_url, config='interval = "1s"')
    wait_for(lambda: (site.metric("samples_total") or 0) > 1 and fetch(f"http://{address}/metrics"))
    processes = [psutil.Process(daemon.process.pid) for daemon in (agent, exporter)]
    with closing(HTTPConnection(address)) as scraper:  # kept open and compressed, as Prometheus does it
        before, start = list(map(cpu_seconds, processes)), time.monotonic()
        for second in range(1, SECONDS + 1):
            scraper.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
            scraper.getresponse().read()
            time.sleep(max(start + second - time.monotonic(), 0))
    ours, theirs = (
        (cpu_seconds(each) - old) * 1000 / SECONDS for each, old in zip(processes, before, strict=True)
    )
    rows = [
        ["knockon agent", ours, ours / theirs, resident_mib(processes[0])],
        ["node_exporter", theirs, 1, resident_mib(processes[1])],
    ]
    print_table("A sample a second", ["", "CPU ms a sample", "ratio", "MiB"], rows)


def memory_over_many_samples(fleet: Fleet) -> None:
    site = fleet.site("site", "mosquitto")
    (config := fleet.folder / "agent.toml").write_text(
        'interval = "1ms"\nsend_every = "5ms"\nheartbeat = "100ms"'
    )
    options = ["--config", config, "--state", fleet.folder / "agent", "--broker", site.broker_url]
    agent = psutil.Process(
        fleet.run("agent", [sys.executable, "-c", FLAT_OUT, "agent", *options]).process.pid
    )

    def rows():
        for goal in (SAMPLES // 100, SAMPLES // 10, SAMPLES // 2, SAMPLES):
            while (site.metric("samples_total") or 0) < goal:
                time.sleep(0.5)
            yield goal, resident_mib(agent), agent.num_fds()

    print_table("The agent over many samples", ["samples", "MiB", "open files"], rows())


def bytes_saved_by_the_filter(fleet: Fleet) -> None:
    from knockon.miner.simulate import Fleet as Simulated
    from knockon.miner.simulate import simulate
    from knockon.reading import read_events

    sources = {"simulated, 100 hosts, 14 days": simulate(Simulated(hosts=100, days=14, seed=7)).events}
    for path in sorted(TEST_DATA.glob("alarms/*/alarms.csv")):
        sources[path.parent.name] = read_events(path)
    rows = ([name, len(events), *filtered(events)] for name, events in sources.items())
    print_table(
        "The local filter, with every event at `info`", ["history", "events", "held", "bytes saved"], rows
    )


def filtered(events) -> tuple[int, str]:
    """Each event is a parcel of its own, as it is when it happens live."""
    by_host = defaultdict(list)
    for row in events.select(["time", "host", "event"]).to_pylist():
        by_host[row["host"]].append(Occurrence(row["time"].timestamp(), row["event"], "info"))
    held = without = with_filter = 0
    for host, occurrences in by_host.items():
        with closing(open_spool(":memory:")) as db:
            local_filter = Filter(db, FilterSettings())
            for each in occurrences:
                without += parcel_bytes(host, [each])
                with_filter += parcel_bytes(host, local_filter.admit([each]))
            held += sum(item.count for item in local_filter.holdings().items)
    return held, f"{1 - with_filter / without:.1%}"


def parcel_bytes(host: str, events: list[Occurrence]) -> int:
    parcel = Parcel(2**62, 0.5, [Batch("events", 2**62, 1000, encode(events))])
    return len(UP + host) + len(encode(parcel)) if events else 0


def emitting(fleet: Fleet) -> None:
    def row(count: int) -> list[object]:
        lines = "".join(
            json.dumps({"time": format_time(1.8e9 + n), "event": f"job_{n % 500}"}) + "\n"
            for n in range(count)
        )
        command = [*KNOCKON, "emit", "--state", fleet.folder / str(count)]
        runs = []
        for _ in range(5):
            start, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(command, input=lines, text=True, check=True, capture_output=True)
            cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            runs.append((time.perf_counter() - start, cpu))
        return [count, *map(min, zip(*runs, strict=True))]

    print_table("knockon emit", ["lines", "seconds", "CPU seconds"], map(row, (1, 10_000, 100_000)))


def backlog(fleet: Fleet) -> None:
    """A spool as an outage leaves it, with a batch for each sample."""
    site, values = fleet.site("site", "mosquitto"), {f"attribute_{n}": n / 7 for n in range(20)}
    wait_for(lambda: site.metric("accepting"))

    def row(count: int) -> list[object]:
        (state := fleet.folder / f"host{count}").mkdir()
        with closing(Spool(AgentSettings(state=state))) as spool:
            for n in range(count):
                spool.add_samples([Reading(time.time() - 5 * (count - n), values)])
        mib, before, start = (
            (state / "spool.db").stat().st_size / 2**20,
            site.metric("samples_total"),
            time.time(),
        )
        agent = fleet.knockon("agent", state.name, "--host", state.name, "--broker", site.broker_url)
        figures = [count, mib]
        for goal in (1, count):
            wait_for(lambda goal=goal: (site.metric("samples_total") or 0) >= before + goal, seconds=600)
            figures += [time.time() - start, cpu_seconds(psutil.Process(agent.process.pid))]
        agent.stop()
        return figures

    header = ["samples", "MiB", "seconds to the first", "the agent's CPU", "to the last", "its CPU"]
    print_table("An agent that starts on a backlog", header, map(row, (1, 20_000, 100_000)))


def main(parts: Sequence[str] = ()) -> None:
    measures = {
        "cpu": beside_node_exporter,
        "memory": memory_over_many_samples,
        "filter": bytes_saved_by_the_filter,
        "emit": emitting,
        "backlog": backlog,
    }
    for part in parts or measures:
        with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder)) as fleet:
            measures[part](fleet)


if __name__ == "__main__":
    main(sys.argv[1:])
