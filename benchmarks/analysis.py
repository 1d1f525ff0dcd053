"""Derived attributes, the five analysis tasks and a fused flow. An argument sets the number of rows."""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow.compute as pc

from benchmarks._harness import best_seconds, print_table
from benchmarks._samples import sample_store
from knockon.analysis.derive import derive, drop_attribute
from knockon.analysis.flow import Flow, run_flow
from knockon.analysis.flow.fused_query import FusedQuery
from knockon.analysis.flow.spec import Cleanse, FlowStep, Resample, Sink, Source
from knockon.analysis.flow.steps import Before, step_sql
from knockon.analysis.query import query
from knockon.core.times import Duration
from knockon.sources.duck import connect
from knockon.store import Store

CHANGE = "cpu - lag(cpu) OVER (PARTITION BY host ORDER BY time)"
ATTRIBUTES = {"average for each host": ("avg(cpu)", "host"), "successive difference": (CHANGE, "record")}

# Each task's SQL, and the same in pandas and Polars, which also read only the columns that they need.
TASKS = {
    "average for each host": (
        "SELECT host, avg(cpu) FROM samples GROUP BY host",
        lambda read: read(["host", "cpu"]).groupby("host")["cpu"].mean(),
        lambda scan: scan.group_by("host").agg(pl.col("cpu").mean()),
    ),
    "difference from it": (
        "SELECT cpu - avg(cpu) OVER (PARTITION BY host) FROM samples",
        lambda read: (rows := read(["host", "cpu"]))["cpu"] - rows.groupby("host")["cpu"].transform("mean"),
        lambda scan: scan.select(pl.col("cpu") - pl.col("cpu").mean().over("host")),
    ),
    "histogram": (
        "SELECT floor(cpu / 10) * 10 AS bin, count(*) FROM samples GROUP BY bin",
        lambda read: (read(["cpu"])["cpu"] // 10 * 10).value_counts(),
        lambda scan: scan.group_by(pl.col("cpu") // 10 * 10).len(),
    ),
    "successive difference": (
        f"SELECT {CHANGE} FROM samples",
        lambda read: read(["time", "host", "cpu"]).sort_values("time").groupby("host")["cpu"].diff(),
        lambda scan: scan.select(pl.col("cpu").diff().over("host", order_by="time")),
    ),
    "search": (
        "SELECT time, host FROM samples WHERE cpu = 100 AND mem = 100",
        lambda read: read(["time", "host"], filters=[("cpu", "=", 100), ("mem", "=", 100)])["host"],
        lambda scan: scan.filter(pl.col("cpu") == 100, pl.col("mem") == 100).select("time", "host"),
    ),
}

STEPS = (
    FlowStep(cleanse=Cleanse(ranges={"cpu": (0, 99)}, required=("cpu",))),
    FlowStep(derive={"pressure": "(cpu + mem) / 2"}),
    FlowStep(filter="pressure > 20"),
    FlowStep(select=("time", "host", "pressure")),
    FlowStep(resample=Resample(Duration(3600))),
)


def deriving(store: Store, folder: Path) -> Iterator[tuple[object, ...]]:
    def add_and_read(expression: str, per: str, materialize: bool) -> None:
        derive(store, "added", expression, per, materialize)
        assert pc.count(query("SELECT added FROM samples", store).to_arrow_table()[0]).as_py()

    for name, definition in ATTRIBUTES.items():
        stored = best_seconds(partial(add_and_read, *definition, True))
        on_read = best_seconds(partial(add_and_read, *definition, False))
        rewrite = best_seconds(lambda: query("FROM samples", store).to_parquet(str(folder / "all.parquet")))
        drop_attribute(store, "added")
        yield name, rewrite, on_read, rewrite / on_read, stored, rewrite / stored


def tasks(store: Store) -> Iterator[tuple[object, ...]]:
    files = [file.path for file in store.tables["samples"].snapshot().files]

    def read(columns: list[str], **options: object) -> pd.DataFrame:
        return pd.read_parquet(files, columns=columns, partitioning=None, **options)

    for name, (sql, in_pandas, in_polars) in TASKS.items():
        works = (
            lambda sql=sql: query(sql, store).to_arrow_table(),
            partial(in_pandas, read),
            in_polars(pl.scan_parquet(files)).collect,
        )
        assert len({len(work()) for work in works}) == 1
        ours, pandas, polars = map(best_seconds, works)
        yield name, ours, pandas, pandas / ours, polars, polars / ours


def flows(store: Store, folder: Path) -> Iterator[tuple[object, ...]]:
    source = Source(store=store.location, read="samples")

    def step_by_step() -> None:
        database, path = connect(), folder / "step0.parquet"
        first = FusedQuery("flow", source, STEPS[:1])
        first.database.sql(first.sql()).to_parquet(str(path))
        for number, step in enumerate(STEPS[1:], 1):
            rows = database.read_parquet(str(path))
            rows.create_view("previous")
            before, path = (
                Before(database, "previous", rows.limit(0).to_arrow_table().schema),
                folder / f"step{number}.parquet",
            )
            database.sql(step_sql(step, before)).to_parquet(str(path))

    fused = best_seconds(lambda: run_flow(Flow(source, STEPS, (Sink(folder / "fused.parquet"),)), "flow"))
    apart = best_seconds(step_by_step)
    yield "cleanse, derive, filter, select, resample", fused, apart, apart / fused


def main() -> None:
    rows = int(sys.argv[1]) if sys.argv[1:] else 20_000_000
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        store = sample_store(folder / "store", rows)
        size = f"{rows:,} rows of 38 attributes"
        print_table(
            f"Deriving an attribute and reading it once, {size}",
            ["attribute", "rewrite, s", "derive, s", "times faster", "--materialize, s", "times faster"],
            deriving(store, folder),
        )
        print_table(
            f"The five tasks, {size}",
            ["task", "knockon, s", "pandas, s", "times faster", "Polars, s", "times faster"],
            tasks(store),
        )
        print_table(
            f"A flow, {size}", ["steps", "fused, s", "written out, s", "times faster"], flows(store, folder)
        )


if __name__ == "__main__":
    main()
