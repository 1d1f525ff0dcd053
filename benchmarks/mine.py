"""`knockon mine`: how right it is on simulated fleets and real alarms, and how fast against TTPM.

TTPM runs in the Python named by TTPM_PYTHON, or in a throwaway environment. It is stopped at
TTPM_SECONDS (45), and the ratio is then a lower bound.
"""

import csv
import json
import multiprocessing
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import knockon
from benchmarks._harness import KNOCKON, TEST_DATA, run_parts, time_command
from knockon.core.times import DAY_S
from knockon.miner.simulate import Fleet, score_levels, score_rules, simulate
from knockon.miner.simulate.estate import Estate, simulate_estate
from knockon.sources.shapes import events_table, to_days, to_times

Rows = Iterator[tuple[object, ...]]

FLEETS = {
    "100 hosts": ({}, 10),
    "1,000 hosts": ({"hosts": 1000}, 2),
    "by kind, on a topology": ({"by": "event"}, 2),
    "exponential lags": ({"lag_shape": "exponential"}, 2),
    "sharp lags of 5 s to 8 min": ({"lag_shape": "fixed", "lag_s": (5, 500)}, 2),
    "confidences of 0.2 to 0.5": ({"confidence": (0.2, 0.5)}, 2),
    "flapping every 1 to 7 min": ({"flap_gap_s": (60, 400), "flapping_share": 0.3}, 2),
    "a job on each host, 2 min of jitter": ({"cron_per_host": 1, "cron_jitter_s": 120}, 2),
    "storms of 15 min": ({"storm_span_s": 900, "storm_host_share": 0.6}, 2),
    "three time zones": ({"time_zones": 3, "load_swing": 1, "rate_per_day": 12}, 2),
    "times in whole minutes": ({"clock_s": 60}, 2),
}


def simulated(folder: str) -> Rows:
    for name, (settings, runs) in FLEETS.items():
        first_seed = random.randrange(10**6)
        scores, unplanted = [], []
        for seed in range(first_seed, first_seed + runs):
            for rules in (None, 0):
                events, truth = simulate(Fleet(seed=seed, rules=rules, **settings))
                found = knockon.mine(events, topology=truth.topology or None)
                if truth.rules:
                    scores.append(score_rules(found, truth).f1)
                else:
                    unplanted.append(len(found.rules))
        yield name, f"{runs} from {first_seed}", mean(scores), min(scores), max(unplanted)


def estates(folder: str) -> Rows:
    first_seed = random.randrange(10**6)
    scores, unplanted = [], []
    for seed in range(first_seed, first_seed + 20):
        history = simulate_estate(Estate(seed=seed, held_out_share=0))
        scores.append(
            score_levels(knockon.mine(events_table(history.events)), history.truth, history.events).f1
        )
        noise = simulate_estate(Estate(seed=seed, outages_per_day=0))
        unplanted.append(len(knockon.mine(events_table(noise.events)).rules))
    yield f"20 from {first_seed}", mean(scores), min(scores), max(unplanted)


def write_large_estate(path: Path, days: int, sites: int) -> tuple[int, int]:
    """Each site has the same alerts on hosts and in clusters of its own, hours apart from any other's."""
    busy = {"outages_per_day": 100, "noise_per_day": 25_000, "deploys_per_day": 900, "held_out_share": 0}
    events = simulate_estate(Estate(days=days, services=300, nodes=100, racks=20, **busy)).events
    alerts, series = len(events), len({event.series for event in events})
    whole = events_table(events)
    day_of = to_days(whole["time"])
    with pq.ParquetWriter(path, whole.schema) as writer:
        for day in np.unique(day_of):
            table = whole.filter(day_of == day)
            copies = pa.concat_tables(at_site(table, site, sites) for site in range(sites))
            writer.write_table(copies.sort_by("time"), row_group_size=1 << 16)
    return alerts * sites, series * sites


def at_site(day: pa.Table, site: int, sites: int) -> pa.Table:
    if not site:
        return day
    labels, micros = day["labels"].combine_chunks(), day["time"].cast(pa.int64()).to_numpy() % (DAY_S * 10**6)
    is_place = pc.invert(pc.is_in(labels.keys, pa.array(["job", "severity", "team", "mountpoint", "device"])))
    values = pc.if_else(is_place, pc.binary_replace_slice(labels.items, 0, 0, f"s{site}-"), labels.items)
    shift = (micros + DAY_S * 10**6 * site // sites) % (DAY_S * 10**6) - micros
    columns = {
        name: pc.add(day[name], pa.array(shift, pa.duration("us"))) for name in ("time", "onset", "end")
    }
    columns["host"] = pc.binary_replace_slice(day["host"], 0, 0, f"s{site}-")
    columns["labels"] = pa.MapArray.from_arrays(labels.offsets, labels.keys, values)
    return pa.table(dict(zip(day.column_names, day.columns, strict=True)) | columns, day.schema)


def labelled_speed(folder: str, sites: int = 1) -> Rows:
    path = Path(folder, "estate.parquet")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        alerts, series = pool.apply(write_large_estate, (path, 38, sites))
    yield alerts, series, *time_command("mine", path)


def ten_million_labelled(folder: str) -> Rows:
    return labelled_speed(folder, sites=10)


def write_pods(path: Path, series: int, events: int = 1_000_000) -> None:
    """Unrelated alerts, four kinds to a pod."""
    draw = np.random.default_rng(0)
    pod, nth = np.divmod(draw.permutation(events) % series, 4)
    numbers = {
        "event": nth + 4 * (pod % 5),
        "pod": pod,
        "service": pod % 300,
        "node": pod % 997,
        "cluster": pod % 3,
    }
    columns = {
        name: pc.binary_replace_slice(pa.array(each).cast(pa.string()), 0, 0, f"{name}-")
        for name, each in numbers.items()
    }
    times = to_times(np.sort(draw.uniform(0, 30 * DAY_S, events)) + Fleet().start)
    pq.write_table(pa.table({"time": times, **columns}), path, row_group_size=1 << 16)


def many_series(folder: str) -> Rows:
    path, seconds = Path(folder, "pods.parquet"), []
    for series in (20_000, 1_000_000):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_pods, (path, series))
        took, peak = time_command("mine", path)
        seconds.append(took)
        yield series, took, f"{took / seconds[0]:.1f}×", peak


def first_run(folder: str) -> Rows:
    path = Path(folder, "first.csv")
    time_command("simulate", "--estate", "--out", path)
    for command in (["mine", path], ["itemsets", path, "--min-count", 200, "--max-size", 3]):
        with patch.dict(os.environ, NUMBA_CACHE_DIR=f"{folder}/{command[0]}"):
            yield command[0], time_command(*command)[0], time_command(*command)[0]


def alarms(folder: str) -> Rows:
    python = os.environ.get("TTPM_PYTHON") or install_ttpm(folder)
    limit_s = float(os.environ.get("TTPM_SECONDS", 45))
    for name in ("wireless-18", "simulated-30", "microwave-24"):
        data = TEST_DATA / "alarms" / name
        topology = data / "topology.csv" if (data / "topology.csv").exists() else None
        found = knockon.mine(data / "alarms.csv", by="event", topology=topology)
        ours = {(cause.event, rule.consequent.event) for rule in found.rules for cause in rule.antecedent}
        command = ["mine", data / "alarms.csv", "--by", "event", *(["--topology", topology] * bool(topology))]
        seconds = min(time_command(*command)[0] for _ in range(3))
        start = time.perf_counter()
        try:
            script = Path(__file__).with_name("_ttpm.py")
            run = subprocess.run([python, script, data], capture_output=True, check=True, timeout=limit_s)
        except subprocess.TimeoutExpired:
            yield name, f1(ours, data), seconds, "stopped", f"> {limit_s:.0f}", f"> {limit_s / seconds:.0f}×"
        else:
            theirs, took = set(map(tuple, json.loads(run.stdout))), time.perf_counter() - start
            yield name, f1(ours, data), seconds, f1(theirs, data), took, f"{took / seconds:.0f}×"


def install_ttpm(folder: str) -> str:
    python = f"{folder}/ttpm/bin/python"
    subprocess.run([sys.executable, "-m", "venv", f"{folder}/ttpm"], check=True)
    # Without its dependencies, which would bring torch for other algorithms.
    for packages in ("--no-deps gcastle", "numpy<2.3 pandas<3 networkx scipy tqdm matplotlib scikit-learn"):
        subprocess.run([python, "-m", "pip", "install", "-q", *packages.split()], check=True)
    return python


def f1(edges: set[tuple[str, str]], data: Path) -> float:
    with (data / "truth.csv").open() as file:
        truth = {(row["cause"], row["effect"]) for row in csv.DictReader(file)}
    return 2 * len(edges & truth) / (len(edges) + len(truth))


def speed(folder: str) -> Rows:
    for events, hosts, name, by in (
        ("100,000", 100, "small.csv", "all"),
        ("1 million", 1000, "medium.csv", "all"),
        ("1 million", 1000, "medium.csv", "host-event"),
        ("1 million", 1000, "medium.csv", "event"),
        ("10 million", 10_000, "large.csv", "all"),
    ):
        path = Path(folder, name)
        if not path.exists():
            subprocess.run(
                [*KNOCKON, "simulate", f"--hosts={hosts}", "--days=12", f"--out={path}"], check=True
            )
        runs = [time_command("mine", path, "--by", by) for _ in range(3 if hosts == 100 else 1)]
        yield events, hosts, by, *min(runs)


# `speed` is first, while this process is small: a child's peak memory starts from its parent's.
PARTS = {
    speed: ("The whole command, from CSV", ["events", "hosts", "--by", "seconds", "peak MiB"]),
    labelled_speed: ("A large estate, from Parquet", ["alerts", "series", "seconds", "peak MiB"]),
    ten_million_labelled: ("Ten such estates", ["alerts", "series", "seconds", "peak MiB"]),
    many_series: ("A million labelled alerts", ["series", "seconds", "ratio", "peak MiB"]),
    first_run: ("With no compiled kernels", ["command", "first run, s", "second run, s"]),
    estates: ("Simulated estates, by level", ["seeds", "mean F1", "least F1", "most rules in noise"]),
    simulated: (
        "Simulated fleets",
        ["fleet", "seeds", "mean F1", "least F1", "most rules with none planted"],
    ),
    alarms: ("Alarm files, by kind", ["file", "F1", "seconds", "TTPM's F1", "TTPM's seconds", "ratio"]),
}


if __name__ == "__main__":
    run_parts(PARTS, only_if_named=[ten_million_labelled])
