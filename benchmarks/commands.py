"""Each command as a whole, on a small input and on one ten times larger."""

import shlex
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks._harness import run_parts, time_command
from knockon.miner import simulate
from testbed.daemons import Daemons, is_listening
from testbed.support import free_port, wait_for

FLOW = """source = { store = "store", read = "samples" }
step = [{ derive.load = "(a0 + a1) / 2" }, { thresholds = [{ attribute = "load", above = 2 }] }]
sink = [{ file = "busy.csv" }]
"""
UNLABELLED = ("anomaly", "kmeans", "dirichlet", "mixture", "hmm", "pca")
LABELLED = ("logistic", "svm", "perceptron", "neural")
COMMANDS = (
    "simulate --hosts {hosts} --seed 77 --out events.csv",
    "mine events.csv --html report.html",
    "itemsets events.csv --min-count 20 --max-size 2 --format csv",
    "replay events.csv --rules rules.json",
    "import events.csv --store store",
    "import samples.csv --store store",
    "query --store store 'SELECT host, avg(a0) FROM samples GROUP BY host'",
    "derive usual 'avg(a0)' --per host --materialize --store store",
    "chart series --y a0 --store store --out chart.html",
    "flow flow.toml",
    "doctor serve --store store --state state",
    *(f"train {name} samples.csv --out {name}.pmml" for name in UNLABELLED),
    *(f"train {name} samples.csv --target state --out {name}.pmml" for name in LABELLED),
    "train forecast events.csv --event http_5xx --within 10m --out forecast.pmml",
    "score kmeans.pmml samples.csv --format csv",
    "score anomaly.pmml samples.csv --format csv",
    "score forecast.pmml events.csv --format csv",
)
DAEMONS = ("admin", "serve")


def write_inputs(hosts: int) -> None:
    row, random = np.arange(hosts * 1000), np.random.default_rng(77)
    keys = {"time": 1798761600 + row // hosts * 60, "host": np.char.add("host", (row % hosts).astype(str))}
    state = (row // hosts // 50 + row % hosts) % 3  # Each host moves to another every 50 minutes.
    values = random.normal(size=(len(row), 10)) + random.normal(size=(3, 10))[state]
    attributes = {f"a{number}": column for number, column in enumerate(values.round(3).T)}
    label = {"state": np.array(["idle", "busy", "stuck"])[state]}
    csv.write_csv(pa.table(keys | attributes | label), "samples.csv")
    Path("rules.json").write_text(simulate.plan_fleet(simulate.Fleet(hosts=hosts, seed=77)).truth().to_json())
    Path("flow.toml").write_text(FLOW)


def seconds_to_start(daemons: Daemons, command: str) -> float:
    start, port = time.perf_counter(), free_port()
    options = ("--store", "store", "--listen", f"127.0.0.1:{port}", "--mqtt-port", free_port())
    daemon = daemons.knockon(command, command, *options)
    wait_for(lambda: is_listening(port))
    seconds = time.perf_counter() - start
    daemon.stop()
    return seconds


def measure(folder: Path, hosts: int) -> list[float]:
    folder.mkdir()
    with chdir(folder), Daemons(folder) as daemons:
        write_inputs(hosts)
        seconds = [time_command(*shlex.split(command.format(hosts=hosts)))[0] for command in COMMANDS]
        return seconds + [seconds_to_start(daemons, command) for command in DAEMONS]


def commands(folder: str) -> Iterator[tuple[object, ...]]:
    _, small, large = (measure(Path(folder, str(hosts)), hosts) for hosts in (10, 100, 1000))  # 10 warms up
    names = [f"`{command.split(' --')[0]}`" for command in COMMANDS]
    return zip(names + [f"`{command}`, until it listens" for command in DAEMONS], small, large, strict=True)


if __name__ == "__main__":
    run_parts({commands: ("Commands", ["command", "100,000 rows, s", "1 million, s"])})
