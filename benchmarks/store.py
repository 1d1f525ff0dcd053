"""Reading files of events, and one host's last hour in a large store. An argument sets the store's rows."""

import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks._harness import best_seconds, print_table
from benchmarks._samples import HOSTS, INTERVAL_S, START, sample_store
from knockon.analysis.sandbox import Sandbox
from knockon.sources.duck import connect
from knockon.store import read_events

FORMS = {
    "epoch.csv": "epoch(moment)::BIGINT",
    "iso.csv": "strftime(moment, '%Y-%m-%dT%H:%M:%SZ')",
    "iso.jsonl": "strftime(moment, '%Y-%m-%dT%H:%M:%SZ')",
    "typed.parquet": "moment",
}


def with_pandas(path: Path) -> pd.DataFrame:
    """The same job: parse the times, sort, and drop repeats."""
    read = {".csv": pd.read_csv, ".jsonl": partial(pd.read_json, lines=True), ".parquet": pd.read_parquet}
    rows = read[path.suffix](path, engine="pyarrow")
    rows["time"] = pd.to_datetime(rows["time"], utc=True, unit="s" if path.stem == "epoch" else None)
    return rows.drop_duplicates().sort_values(["time", "host", "event"])


def reading(folder: Path, rows: int) -> Iterator[tuple[object, ...]]:
    for name, spelling in FORMS.items():
        path = folder / name
        connect().execute(
            f"""COPY (SELECT {spelling} AS time, 'host' || hash(range) % 10000 AS host,
                             'event' || hash(-range) % 40 AS event
                      FROM (SELECT range, to_timestamp({START} + range // 8) AS moment FROM range({rows})))
                TO '{path}'"""
        )
        ours, theirs = (best_seconds(partial(read, path)) for read in (read_events, with_pandas))
        yield name, rows, ours, theirs, theirs / ours


def last_hour(folder: Path, rows: int) -> Iterator[tuple[object, ...]]:
    began = time.perf_counter()
    store = sample_store(folder, rows)
    yield "making and importing them", time.perf_counter() - began
    since = START + rows // HOSTS * INTERVAL_S - 3600
    sql = f"FROM samples WHERE host = 'host0500' AND time >= to_timestamp({since})"
    sandbox = Sandbox(store.location)
    try:
        for name, read in (
            ("one host's last hour, as its page reads it", lambda: store.samples(since, hosts=["host0500"])),
            ("the same as SQL in Explore", lambda: sandbox.run(sql, None).table),
        ):
            assert read().num_rows == 60
            yield name, best_seconds(read)
    finally:
        sandbox.close()


def main() -> None:
    rows = int(sys.argv[1]) if sys.argv[1:] else 100_000_000
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            "Reading events",
            ["file", "events", "knockon, s", "pandas, s", "times faster"],
            (row for size in (rows // 1000, rows // 10) for row in reading(Path(scratch), size)),
        )
        print_table(
            f"{rows:,} samples of 38 attributes", ["what", "s"], last_hour(Path(scratch, "store"), rows)
        )


if __name__ == "__main__":
    main()
