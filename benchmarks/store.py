"""Reading files of events, one host's last hour in a large store, and appends as a store ages."""

import os
import time
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd
from pyarrow import fs

from benchmarks._harness import best_seconds, run_parts
from benchmarks._samples import HOSTS, INTERVAL_S, START, sample_store
from knockon.analysis.sandbox import Sandbox
from knockon.core.events import Event
from knockon.core.times import DAY_S
from knockon.reading import read_events
from knockon.sources.duck import connect
from knockon.store import Store
from testbed.s3 import local_s3, traffic

SIX_HOURS_OF_COMMITS, TIMED_APPENDS = 4320, 50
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


def appending(location: str, s3: dict[str, str]) -> Iterator[tuple[object, ...]]:
    """A store ages on a folder, with a node's usual upkeep. At each age, its log is also tried on S3.

    Replaced files stay in the log for six hours, so it is longest then. After that only the days add to it.
    """
    store, began = Store(location, create=True), time.time()

    def append(target: Store) -> None:
        done = target.committed("events", "journal") or 0
        events = [
            Event(START + 5 * done, f"host{host}", "busy", labels={"env": "prod"}) for host in range(20)
        ]
        assert target.append_events(events, transaction=("journal", done + 1, done))

    def cpu_ms(target: Store) -> float:
        """Of one append, over two rounds from checkpoint to checkpoint."""
        before = time.process_time()
        for _ in range(TIMED_APPENDS):
            append(target)
        return 1000 * (time.process_time() - before) / TIMED_APPENDS

    def measured(age: str) -> tuple[object, ...]:
        log, copy = "events/_delta_log", Store(f"s3://bucket/{uuid.uuid4().hex}", create=True)
        fs.copy_files(
            store.files.path(log), copy.files.path(log), destination_filesystem=copy.files.filesystem
        )
        append(copy)
        before, on_s3 = traffic(s3), cpu_ms(copy)
        used = traffic(s3) - before
        return (
            age,
            cpu_ms(store),
            on_s3,
            used["requests"] / TIMED_APPENDS,
            used["bytes"] / TIMED_APPENDS / 1024,
        )

    for commit in range(1, SIX_HOURS_OF_COMMITS + 1):
        append(store)
        if commit % 60 == 0:
            store.maintain(now=began + 5 * commit)
        if commit in (60, SIX_HOURS_OF_COMMITS):
            yield measured(f"{commit:,} commits")
    store.append_events(Event(START - day * DAY_S, "host0", "busy") for day in range(1, 366))
    store.maintain(now=began + DAY_S)
    yield measured("and a year's days")


def files(folder: str) -> Iterator[tuple[object, ...]]:
    return (row for size in (100_000, 10_000_000) for row in reading(Path(folder), size))


def samples(folder: str) -> Iterator[tuple[object, ...]]:
    return last_hour(Path(folder, "samples"), 100_000_000)


def appends(folder: str) -> Iterator[tuple[object, ...]]:
    with local_s3() as environment:
        os.environ.update(environment)
        yield from appending(f"{folder}/appends", environment)


def main() -> None:
    appended = ["age", "on a folder, CPU ms", "on S3, CPU ms", "requests", "KiB"]
    run_parts(
        {
            files: ("Reading events", ["file", "events", "knockon, s", "pandas, s", "times faster"]),
            samples: ("100,000,000 samples of 38 attributes", ["what", "s"]),
            appends: ("One append, of those that come every five seconds", appended),
        }
    )


if __name__ == "__main__":
    main()
