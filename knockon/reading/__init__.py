"""Reads a SOURCE, whichever kind it is: a store, a Prometheus URL, a file or a table."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, TypeAlias

import pyarrow as pa

from knockon.reading.parts import Part as Part
from knockon.reading.parts import Period as Period
from knockon.reading.parts import file_parts, file_periods, table_periods
from knockon.reading.store_parts import store_parts, store_periods
from knockon.sources.cells import with_decimal_points
from knockon.sources.event_reader import EventReader
from knockon.sources.files import open_rows
from knockon.sources.options import ReadOptions
from knockon.sources.sample_reader import SampleReader
from knockon.store import Store

Kind = Literal["events", "samples"]
Source: TypeAlias = str | Path | pa.Table | Store


def read_events(source: Source, options: ReadOptions | None = None) -> pa.Table:
    """A table shaped as `EVENTS`, with one row for each time and series, and in that order."""
    options = options or ReadOptions()
    if is_store(source):
        return open_store(source).events(*options.span)
    if is_prometheus(source):
        from knockon.sources.prometheus.history import read_alerts

        return read_alerts(str(source), options)
    return open_events(source, options).read()


def read_samples(source: Source, options: ReadOptions | None = None) -> pa.Table:
    """`time`, `host` and a float column for each attribute, in order of time."""
    options = options or ReadOptions()
    if is_store(source):
        return open_store(source).samples(*options.span)
    return open_samples(source, options).read()


def read_events_or_samples(source: Source, options: ReadOptions | None = None) -> tuple[Kind, pa.Table]:
    """Whichever it holds. A file is opened only once."""
    if is_store(source) or is_prometheus(source):
        return "events", read_events(source, options)
    reader = open_samples(source, options)
    if reader.holds_events():
        return "events", EventReader(reader.rows, reader.options).read()
    return "samples", reader.read()


def read_numbers(source: Source, options: ReadOptions | None = None, text: Collection[str] = ()) -> pa.Table:
    """A table to learn from: `time` and `host` if there are any, numbers as floats, the rest as text."""
    if is_store(source):
        return read_samples(source, options)
    return pa.concat_tables(open_samples(source, options).numbers(text))


def event_periods(source: Source, options: ReadOptions | None = None) -> list[Period]:
    """A period for each day that has events, in order."""
    options = options or ReadOptions()
    if is_store(source):
        return list(store_periods(open_store(source).tables["events"].snapshot(), options))
    if is_prometheus(source):
        return list(table_periods(read_events(source, options)))
    return file_periods(open_events(source, options))


def number_parts(
    source: Source, count: int, options: ReadOptions | None = None, text: Collection[str] = ()
) -> list[Part]:
    """Up to `count` parts of `read_numbers`, each with whole hosts or, with no hosts, a run of rows."""
    if is_store(source):
        return store_parts(open_store(source), count, options or ReadOptions())
    return file_parts(open_samples(source, options), count, text)


def stream_rows(
    source: Source, batch_rows: int = 65536, options: ReadOptions | None = None
) -> pa.RecordBatchReader:
    """A file's own columns, uninterpreted, or a store's samples, in flat memory."""
    if is_store(source):
        from knockon.store.views import sample_batches

        store = open_store(source)
        snapshot = store.tables["samples"].snapshot()
        return sample_batches(snapshot, store.derived.all(), store.attribute_names(), batch_rows=batch_rows)
    rows = open_rows(source, options)

    def batches() -> Iterator[pa.RecordBatch]:
        for table in rows.batches(rows.schema.names):
            if rows.decimal_comma:
                table = pa.table(list(map(with_decimal_points, table.columns)), schema=rows.schema)
            yield from table.to_batches(batch_rows)

    return pa.RecordBatchReader.from_batches(rows.schema, batches())


def source_kind(source: Source, options: ReadOptions | None = None) -> Kind:
    """Whether a file holds events or samples. A store and Prometheus count as events."""
    if is_store(source) or is_prometheus(source) or open_samples(source, options).holds_events():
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


def open_events(file: Source, options: ReadOptions | None = None) -> EventReader:
    return EventReader(open_rows(file, options), options or ReadOptions())


def open_samples(file: Source, options: ReadOptions | None = None) -> SampleReader:
    return SampleReader(open_rows(file, options), options or ReadOptions())
