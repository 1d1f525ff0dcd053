"""Each batch command as a whole, on a small input and on one ten times larger."""

import shlex
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks._harness import run_parts, time_command
from knockon.miner import simulate

FLOW = """source = { store = "store", read = "samples" }
step = [{ derive.load = "(a0 + a1) / 2" }, { thresholds = [{ attribute = "load", above = 2 }] }]
sink = [{ file = "busy.csv" }]
"""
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
    "train kmeans samples.csv --out kmeans.pmml",
    "train anomaly samples.csv --out anomaly.pmml",
    "train forecast events.csv --event http_5xx --within 10m --out forecast.pmml",
    "score kmeans.pmml samples.csv --format csv",
    "score anomaly.pmml samples.csv --format csv",
)


def write_inputs(hosts: int) -> None:
    row, random = np.arange(hosts * 1000), np.random.default_rng(77)
    keys = {"time": 1798761600 + row // hosts * 60, "host": np.char.add("host", (row % hosts).astype(str))}
    attributes = {f"a{number}": random.normal(size=len(row)).round(3) for number in range(10)}
    csv.write_csv(pa.table(keys | attributes), "samples.csv")
    Path("rules.json").write_text(simulate.plan_fleet(simulate.Fleet(hosts=hosts, seed=77)).truth().to_json())
    Path("flow.toml").write_text(FLOW)


def measure(folder: Path, hosts: int) -> list[tuple[float, float]]:
    folder.mkdir()
    with chdir(folder):
        write_inputs(hosts)
        return [time_command(*shlex.split(command.format(hosts=hosts))) for command in COMMANDS]


def commands(folder: str) -> Iterator[tuple[object, ...]]:
    _, small, large = (measure(Path(folder, str(hosts)), hosts) for hosts in (10, 100, 1000))  # 10 warms up
    for command, (seconds, _), (more_seconds, _) in zip(COMMANDS, small, large, strict=True):
        yield f"`{command.split(' --')[0]}`", seconds, more_seconds


if __name__ == "__main__":
    run_parts({commands: ("Commands", ["command", "100,000 rows, s", "1 million, s"])})
