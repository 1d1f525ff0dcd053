"""One way to read every source: a store, a file, an Arrow table, or Prometheus."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, TypeAlias

import pyarrow as pa

from knockon.sources.cells import with_decimal_points
from knockon.sources.files import open_rows
from knockon.sources.files.rows import Rows, TableRows
from knockon.sources.merge import merge_events
from knockon.sources.options import ReadOptions
from knockon.sources.reader import Reader
from knockon.store.store import Store

Source: TypeAlias = str | Path | pa.Table | Store


def read_events(source: Source, options: ReadOptions | None = None) -> pa.Table:
    """A table shaped as `EVENTS`, with one row for each (time, host, event) and in that order."""
    options = options or ReadOptions()
    if is_store(source):
        return open_store(source).events(*options.span)
    if is_prometheus(source):
        from knockon.sources.prometheus.history import read_alerts

        return read_alerts(str(source), options)
    return merge_events(pa.concat_tables(open_reader(source, options).events()))


def read_samples(source: Source, options: ReadOptions | None = None) -> pa.Table:
    """`time`, `host` and a float column for each attribute, in order of time."""
    options = options or ReadOptions()
    if is_store(source):
        return open_store(source).samples(*options.span)
    samples = pa.concat_tables(open_reader(source, options).samples())
    return samples.sort_by([("time", "ascending"), ("host", "ascending")])


def read_numbers(source: Source, options: ReadOptions | None = None, text: Collection[str] = ()) -> pa.Table:
    """A table to learn from: `time` and `host` if there are any, numbers as floats, the rest as text."""
    if is_store(source):
        return read_samples(source, options)
    return pa.concat_tables(open_reader(source, options).numbers(text))


def stream_rows(source: Source, batch_rows: int = 65536) -> pa.RecordBatchReader:
    """A file's own columns, uninterpreted, or a store's samples, in flat memory."""
    if is_store(source):
        from knockon.store.views import sample_batches

        store = open_store(source)
        snapshot = store.tables["samples"].snapshot()
        return sample_batches(snapshot, store.derived.all(), store.attribute_names(), batch_rows=batch_rows)
    rows = _open_rows(source, skip_bad_rows=False)

    def batches() -> Iterator[pa.RecordBatch]:
        for table in rows.batches(rows.schema.names):
            if rows.decimal_comma:
                table = pa.table(list(map(with_decimal_points, table.columns)), schema=rows.schema)
            yield from table.to_batches(batch_rows)

    return pa.RecordBatchReader.from_batches(rows.schema, batches())


def source_kind(source: Source, options: ReadOptions | None = None) -> Literal["events", "samples"]:
    if is_store(source) or is_prometheus(source) or open_reader(source, options).holds_events():
        return "events"
    return "samples"


def is_store(source: Source) -> bool:
    if isinstance(source, str | Path):
        return str(source).startswith("s3://") or (not is_prometheus(source) and Path(source).is_dir())
    return isinstance(source, Store)


def is_prometheus(source: Source) -> bool:
    return isinstance(source, str) and bool(re.match("https?://", source, re.IGNORECASE))


def open_store(source: Source) -> Store:
    return source if isinstance(source, Store) else Store(source)


def open_reader(source: Source, options: ReadOptions | None) -> Reader:
    options = options or ReadOptions()
    return Reader(_open_rows(source, options.skip_bad_rows), options)


def _open_rows(source: Source, skip_bad_rows: bool) -> Rows:
    return open_rows(source, skip_bad_rows) if isinstance(source, str | Path) else TableRows(pa.table(source))
