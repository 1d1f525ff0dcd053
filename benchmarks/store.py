"""Reading files of events, one host's last hour in a large store, and appends as a store ages."""

import logging
import os
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._harness import best_seconds, run_parts
from benchmarks._samples import HOSTS, INTERVAL_S, START, sample_store
from knockon.analysis.sandbox import Sandbox
from knockon.core.events import Event
from knockon.core.times import DAY_S
from knockon.reading import read_events
from knockon.sources.duck import connect
from knockon.store import Store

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


def appending(location: str, commits: int) -> Iterator[tuple[object, ...]]:
    """A year of events in this many commits, with a node's usual upkeep after every 60."""
    store, began = Store(location, create=True), time.time()
    spent: list[tuple[float, float]] = []
    for commit in range(commits):
        moment = START + commit * 365 * DAY_S / commits
        events = [Event(moment, f"host{host}", "busy", labels={"env": "prod"}) for host in range(20)]
        wall, cpu = time.perf_counter(), time.process_time()
        store.append_events(events, transaction=("journal", commit + 1))
        spent.append((time.perf_counter() - wall, time.process_time() - cpu))
        if commit % 60 == 59:
            store.maintain(now=began + 5 * commit)
        if commit + 1 in (100, commits // 4, commits // 2, commits):
            log = len(store.files.listing("events/_delta_log"))
            yield commit + 1, log, *(1000 * np.mean(spent[-100:], axis=0)).tolist()


@contextmanager
def local_s3() -> Iterator[str]:
    """A bucket on moto, whose own cost of listing grows with the whole bucket, unlike S3's."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    os.environ.pop("AWS_ENDPOINT_URL_S3", None)
    os.environ.update(AWS_ENDPOINT_URL=endpoint, AWS_REGION="us-east-1", AWS_EC2_METADATA_DISABLED="true")
    os.environ.update(AWS_ACCESS_KEY_ID="x", AWS_SECRET_ACCESS_KEY="x")
    try:
        urllib.request.urlopen(urllib.request.Request(f"{endpoint}/bucket", method="PUT")).close()
        yield "s3://bucket/store"
    finally:
        server.stop()


def files(folder: str) -> Iterator[tuple[object, ...]]:
    return (row for size in (100_000, 10_000_000) for row in reading(Path(folder), size))


def samples(folder: str) -> Iterator[tuple[object, ...]]:
    return last_hour(Path(folder, "samples"), 100_000_000)


def appends(folder: str) -> Iterator[tuple[object, ...]]:
    # More than six hours' commits, after which replaced files are forgotten as fast as they come.
    return appending(f"{folder}/appends", 4800)


def appends_s3(_: str) -> Iterator[tuple[object, ...]]:
    with local_s3() as location:
        yield from appending(location, 800)


def main() -> None:
    appended = ["commits", "files in the log", "an append, ms", "its CPU, ms"]
    run_parts(
        {
            files: ("Reading events", ["file", "events", "knockon, s", "pandas, s", "times faster"]),
            samples: ("100,000,000 samples of 38 attributes", ["what", "s"]),
            appends: ("Appending to a folder", appended),
            appends_s3: ("Appending to S3", appended),
        }
    )


if __name__ == "__main__":
    main()
