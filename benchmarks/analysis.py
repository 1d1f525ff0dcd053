"""The five analysis tasks, derived attributes and a fused flow."""

import subprocess
import sys
from collections.abc import Iterator, Sized
from functools import cache, partial
from pathlib import Path
from types import CodeType

import pyarrow.compute as pc

from benchmarks._harness import KNOCKON, best_seconds, run_parts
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

SMALL, LARGE = 20_000, 4_000_000  # rows of 38 attributes
CHANGE = "cpu - lag(cpu) OVER (PARTITION BY host ORDER BY time)"
ATTRIBUTES = {"average for each host": ("avg(cpu)", "host"), "successive difference": (CHANGE, "record")}

# Each task's SQL, and the same in pandas and Polars, which also read only the columns that they need.
TASKS = {
    "average for each host": (
        "SELECT host, avg(cpu) FROM samples GROUP BY host",
        "read(['host', 'cpu']).groupby('host')['cpu'].mean()",
        "scan.group_by('host').agg(pl.col('cpu').mean())",
    ),
    "difference from it": (
        "SELECT cpu - avg(cpu) OVER (PARTITION BY host) FROM samples",
        "(rows := read(['host', 'cpu']))['cpu'] - rows.groupby('host')['cpu'].transform('mean')",
        "scan.select(pl.col('cpu') - pl.col('cpu').mean().over('host'))",
    ),
    "histogram": (
        "SELECT floor(cpu / 10) * 10 AS bin, count(*) FROM samples GROUP BY bin",
        "(read(['cpu'])['cpu'] // 10 * 10).value_counts()",
        "scan.group_by(pl.col('cpu') // 10 * 10).len()",
    ),
    "successive difference": (
        f"SELECT {CHANGE} FROM samples",
        "read(['time', 'host', 'cpu']).sort_values('time').groupby('host')['cpu'].diff()",
        "scan.select(pl.col('cpu').diff().over('host', order_by='time'))",
    ),
    "search": (
        "SELECT time, host FROM samples WHERE cpu = 100 AND mem = 100",
        "read(['time', 'host'], filters=[('cpu', '=', 100), ('mem', '=', 100)])",
        "scan.filter(pl.col('cpu') == 100, pl.col('mem') == 100).select('time', 'host')",
    ),
}
PANDAS = """import pandas as pd
read = lambda columns, **more: pd.read_parquet({files}, columns=columns, partitioning=None, **more)
result = {task}"""
POLARS = "import polars as pl; scan = pl.scan_parquet({files}); result = {task}.collect()"

STEPS = (
    FlowStep(cleanse=Cleanse(ranges={"cpu": (0, 99)}, required=("cpu",))),
    FlowStep(derive={"pressure": "(cpu + mem) / 2"}),
    FlowStep(filter="pressure > 20"),
    FlowStep(select=("time", "host", "pressure")),
    FlowStep(resample=Resample(Duration(3600))),
)


@cache
def store_of(folder: str, rows: int) -> Store:
    return sample_store(Path(folder, str(rows)), rows)


def paths(store: Store) -> list[str]:
    return [file.path for file in store.tables["samples"].snapshot().files]


def deriving(scratch: str) -> Iterator[tuple[object, ...]]:
    store, folder = store_of(scratch, LARGE), Path(scratch)

    def add_and_read(expression: str, per: str, materialize: bool) -> None:
        derive(store, "added", expression, per, materialize)
        assert pc.count(query("SELECT added FROM samples", store).to_arrow_table()[0]).as_py()

    for name, definition in ATTRIBUTES.items():
        stored = best_seconds(partial(add_and_read, *definition, True))
        on_read = best_seconds(partial(add_and_read, *definition, False))
        rewrite = best_seconds(lambda: query("FROM samples", store).to_parquet(str(folder / "all.parquet")))
        drop_attribute(store, "added")
        yield name, rewrite, on_read, rewrite / on_read, stored, rewrite / stored


def tasks(folder: str) -> Iterator[tuple[object, ...]]:
    def result_of(program: CodeType) -> Sized:
        exec(program, names := {})
        return names["result"]

    for rows in (SMALL, LARGE):
        store, bare = store_of(folder, rows), connect()
        bare.read_parquet(files := paths(store), hive_partitioning=False).create_view("samples")
        for name, (sql, *peers) in TASKS.items():
            programs = (
                form.format(files=files, task=task)
                for form, task in zip((PANDAS, POLARS), peers, strict=True)
            )
            works = (
                lambda sql=sql, store=store: query(sql, store).to_arrow_table(),
                lambda sql=sql, bare=bare: bare.sql(sql).to_arrow_table(),
                *(partial(result_of, compile(program, name, "exec")) for program in programs),
            )
            assert len({len(work()) for work in works}) == 1
            ours, *others = (best_seconds(work, 10, 1) for work in works)
            yield name, rows, 1000 * ours, *(seconds / ours for seconds in others)


def commands(folder: str) -> Iterator[tuple[object, ...]]:
    store = store_of(folder, SMALL)
    for name, (sql, in_pandas, in_polars) in TASKS.items():
        lines = (
            [*KNOCKON, "query", sql, "--store", store.location, "--format", "csv"],
            [
                sys.executable,
                "-c",
                PANDAS.format(files=paths(store), task=in_pandas) + "; print(result.to_csv())",
            ],
            [
                sys.executable,
                "-c",
                POLARS.format(files=paths(store), task=in_polars) + "; print(result.write_csv())",
            ],
        )
        ours, *others = (best_seconds(partial(subprocess.check_output, line), 3) for line in lines)
        yield name, ours, *(seconds / ours for seconds in others)


def flows(scratch: str) -> Iterator[tuple[object, ...]]:
    store, folder = store_of(scratch, LARGE), Path(scratch)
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
    peers = ["times as fast as pandas", "as Polars"]
    run_parts(
        {
            tasks: (
                "The five tasks, in process",
                ["task", "rows", "ms", "times as fast as DuckDB alone", "as pandas", "as Polars"],
            ),
            commands: (f"`knockon query` against a script, {SMALL:,} rows", ["task", "s", *peers]),
            deriving: (
                f"Deriving an attribute and reading it once, {LARGE:,} rows",
                ["attribute", "rewrite, s", "derive, s", "times faster", "--materialize, s", "times faster"],
            ),
            flows: (f"A flow, {LARGE:,} rows", ["steps", "fused, s", "written out, s", "times faster"]),
        }
    )


if __name__ == "__main__":
    main()
