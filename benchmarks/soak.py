"""The whole system with 200 agents and random kills: `python -m benchmarks.soak [20m]`.

It fails unless every accepted event is stored once, no sample is stored twice, and memory and open files
stay flat. Anything may be killed in the first half. In the second, the measured processes are spared.
"""

import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

import psutil

from benchmarks._agents import start_agents
from benchmarks._harness import print_table
from knockon.agent.emit import emit
from knockon.core.times import parse_duration
from knockon.core.wire import Occurrence
from testbed.daemons import Daemon, stored_records
from testbed.fleet import Fleet

GROUPS, GROUP_SIZE = 10, 20
EVENTS_A_SECOND = 20
SECONDS_BETWEEN_KILLS = 12
MEASURED = ("super node", "admin node on Mosquitto", "agents 0")
ALLOWED_GROWTH = 1.1


def start_system(fleet: Fleet) -> tuple[dict[str, Daemon], list[str]]:
    large, small = fleet.site("large", "mosquitto"), fleet.site("small", "embedded")
    daemons = {
        "super node": fleet.super_node(),
        "admin node on Mosquitto": large.admin,
        "Mosquitto": large.mosquitto,
        "admin node with its own broker": small.admin,
    }
    hosts = [f"host{number}" for number in range(GROUPS * GROUP_SIZE)]
    for group in range(GROUPS):
        site = large if group < GROUPS - 2 else small
        daemons[f"agents {group}"] = start_agents(fleet, fleet.folder, site.broker_url, hosts[group::GROUPS])
    return daemons, hosts


def soak(fleet: Fleet, seconds: float) -> bool:
    chance = random.Random(1)
    daemons, hosts = start_system(fleet)
    accepted, kills, usage = Counter(), 0, defaultdict(list)
    start = time.monotonic()
    while (progress := (time.monotonic() - start) / seconds) < 1:
        for _ in range(EVENTS_A_SECOND // 4):
            host, event = chance.choice(hosts), Occurrence(time.time(), f"kind {chance.randrange(20)}")
            emit(fleet.folder / host, [event])
            accepted[host, event.event, round(event.time * 1e6)] += 1
            time.sleep(chance.expovariate(EVENTS_A_SECOND))
        if died := [name for name, daemon in daemons.items() if daemon.process.poll() is not None]:
            sys.exit(f"{died[0]} ended by itself:\n{daemons[died[0]].log.read_text()[-4000:]}")
        if chance.random() < 1 / (4 * SECONDS_BETWEEN_KILLS):
            kill_one(
                {name: each for name, each in daemons.items() if progress < 0.5 or name not in MEASURED},
                chance,
            )
            kills += 1
        for name in MEASURED:
            process = psutil.Process(daemons[name].process.pid)
            usage[name, int(progress * 8)].append((process.memory_info().rss / 2**20, process.num_fds()))
    return all([is_stored_once(fleet, accepted, kills), is_flat(usage)])


def kill_one(daemons: dict[str, Daemon], chance: random.Random) -> None:
    weights = [1 if name.startswith("agents") else 3 for name in daemons]
    [victim] = chance.choices(list(daemons.values()), weights)
    victim.kill()
    victim.start()


def is_stored_once(fleet: Fleet, accepted: Counter, kills: int) -> bool:
    for _ in range(24):
        time.sleep(5)
        records = stored_records(fleet.store, columns=("host", "event", "time"))
        stored = Counter(
            {(host, event, round(at.timestamp() * 1e6)): n for (host, event, at), n in records.items()}
        )
        if stored >= accepted:
            break
    samples = stored_records(fleet.store, "samples", ("host", "time"))
    faults = [(accepted - stored).total(), (stored - accepted).total(), samples.total() - len(samples)]
    header = ["kills", "events", "samples", "events lost", "events twice", "samples twice"]
    print_table("Soak", header, [[kills, accepted.total(), samples.total(), *faults]])
    return not any(faults)


def is_flat(usage: dict[tuple[str, int], list[tuple[float, int]]]) -> bool:
    """The sixth eighth of the run against the last."""
    rows = []
    for name in MEASURED:
        (mib, files), (later_mib, later_files) = (
            map(median, zip(*usage[name, part], strict=True)) for part in (5, 7)
        )
        rows.append([name, mib, later_mib, files, later_files])
    print_table("Memory and open files", ["", "MiB", "at the end", "files", "at the end"], rows)
    return all(row[2] <= ALLOWED_GROWTH * row[1] and row[4] <= ALLOWED_GROWTH * row[3] for row in rows)


def main(length: str = "20m") -> None:
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder)) as fleet:
        is_sound = soak(fleet, parse_duration(length))
        crashes = [log for log in fleet.folder.glob("*.log") if "Traceback" in log.read_text()]
        for log in crashes:
            print(f"{log.name}: Traceback{log.read_text().partition('Traceback')[2][:3000]}", file=sys.stderr)
    if crashes or not is_sound:
        sys.exit("the soak failed")


if __name__ == "__main__":
    main(*sys.argv[1:])
