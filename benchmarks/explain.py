"""`knockon explain` on real faults, quiet periods and many series, and `knockon audit` at scale."""

import csv
import time
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks._harness import TEST_DATA, run_parts, time_command
from knockon.analysis.explain import explain
from knockon.miner.simulate.estate import Estate, simulate_estate
from knockon.reading import read_samples
from knockon.sources.options import ReadOptions
from knockon.sources.shapes import to_seconds, to_times
from knockon.sources.topology import read_topology

START = 1798761600


def faults(_):
    folder = TEST_DATA / "storms" / "petshop-low"
    rows = list(csv.DictReader((folder / "faults.csv").read_text().splitlines()))
    calls = read_topology(folder / "topology.csv")
    for given, topology, symptom in (
        ("both", calls, True),
        ("symptom", None, True),
        ("topology", calls, False),
    ):
        places, began = [], time.perf_counter()
        for fault in rows:
            span = ReadOptions(since=fault["start"], until=fault["end"]).span
            noticed = (fault["symptom_host"], fault["symptom_attribute"]) if symptom else None
            found = explain([], read_samples(folder / fault["samples"]), *span, noticed, topology)
            names = [suspect.name for suspect in found.suspects]
            places.append(names.index(fault["cause"]) if fault["cause"] in names else np.inf)
        seconds = (time.perf_counter() - began) / len(rows)
        yield given, np.mean(np.array(places) == 0), np.mean(np.array(places) < 3), seconds


def quiet(_):
    """Periods of the test files that have no labelled anomaly in them or in the hour before."""
    random = Random(0)
    for minutes in (20, 60):
        answers = []
        for path in sorted((TEST_DATA / "metrics").glob("*.test.parquet")):
            samples = read_samples(path)
            times, anomaly = to_seconds(samples["time"]), samples["anomaly"].to_numpy()
            for at in random.sample(list(times[(times > times[0] + 86400) & (times < times[-1] - 3600)]), 30):
                if not anomaly[(times > at - 3600) & (times <= at + 60 * minutes)].any():
                    answers.append(
                        not explain([], samples.drop_columns("anomaly"), at, at + 60 * minutes).suspects
                    )
        yield minutes, len(answers), np.mean(answers)


def sizes(folder):
    random, times = np.random.default_rng(0), np.arange(START - 3600, START + 3600, 15)
    for hosts in (1000, 10_000):
        columns = {f"metric{number}": random.normal(50, 5, hosts * len(times)) for number in range(10)}
        names = np.tile([f"host{number}" for number in range(hosts)], len(times))
        table = pa.table({"time": to_times(np.repeat(times, hosts).tolist()), "host": names, **columns})
        pq.write_table(table, path := f"{folder}/samples.parquet")
        yield (
            f"explain, {10 * hosts:,} series",
            *time_command("explain", path, "--at", START, "--until", START + 3600),
        )


def audit(folder):
    for size in (20, 295):  # about 80,000 and a million alerts
        estate = Estate(days=30, services=size, nodes=size, vms_per_rack=size, noise_per_day=size * 5000 / 44)
        table, path = simulate_estate(estate).table(), f"{folder}/alerts.parquet"
        pq.write_table(table.drop_columns(["outage", "parent"]), path)
        yield f"audit, {len(table):,} alerts", *time_command("audit", path)


def main() -> None:
    run_parts(
        {
            faults: ("petshop-low", ["given", "cause first", "among three", "seconds a fault"]),
            quiet: ("Quiet periods", ["minutes", "periods", "nothing stands out"]),
            sizes: ("Whole commands", ["work", "seconds", "peak MiB"]),
            audit: ("Whole commands", ["work", "seconds", "peak MiB"]),
        }
    )


if __name__ == "__main__":
    main()
