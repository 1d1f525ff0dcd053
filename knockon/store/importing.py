"""A source's records added to a store, in one commit, except those that it already has."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.progress import Progress, no_progress
from knockon.sources.columns import refuse_case_twins
from knockon.sources.merge import merge_events
from knockon.sources.options import ReadOptions
from knockon.sources.shapes import to_seconds, within
from knockon.store.reading import (
    Source,
    is_prometheus,
    is_store,
    open_reader,
    read_events,
    read_samples,
)
from knockon.store.records import Arrival, fit_attributes
from knockon.store.snapshot import Snapshot, among
from knockon.store.store import Store

Kind = Literal["events", "samples"]

_CHUNK_BYTES = 128 << 20


@dataclass
class Imported:
    kind: Kind
    read: int = 0
    added: int = 0

    def __str__(self) -> str:
        known = f"; left out {self.read - self.added:,} already there" if self.added < self.read else ""
        return f"Imported {self.added:,} {self.kind}{known}."


def import_source(
    source: Source,
    store: Source,
    options: ReadOptions | None = None,
    site: str = "",
    kind: Kind | None = None,
    progress: Progress = no_progress,
) -> Imported:
    """Add events or samples, making the store if need be. A bad row leaves the store as it was."""
    reader = None if is_store(source) or is_prometheus(source) else open_reader(source, options)
    kind = kind or ("events" if reader is None or reader.holds_events() else "samples")
    result = Imported(kind)

    def chunks() -> Iterator[pa.Table]:
        if reader is None:
            return iter([(read_events if kind == "events" else read_samples)(source, options)])
        return _gathered(reader.events() if kind == "events" else reader.samples())

    # A source that is plainly wrong should not leave an empty store behind.
    begun = chunks()
    first_pass = [chain([first := next(begun)], begun)]
    refuse_case_twins(first.column_names)
    target = store if isinstance(store, Store) else Store(store, create=True)
    table, arrival = target.writable(kind), Arrival(site, time.time(), imported=True)

    def records(schema: pa.Schema) -> Iterator[pa.Table]:
        result.read = result.added = 0
        stored = table.snapshot()
        for chunk in first_pass.pop() if first_pass else chunks():
            new = _unseen(merge_events(chunk) if kind == "events" else fit_attributes(chunk, schema), stored)
            result.read += len(chunk)
            result.added += len(new)
            progress(f"importing {kind}: {result.read:,}", 0, 0)
            if len(new):
                yield arrival.events(new) if kind == "events" else arrival.samples(new)

    # Of two imports at once, the later to commit must look again at what is new.
    table.append_in_turn(records, "knockon-import")
    return result


def _gathered(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for chunk in chunks:
        if sum(table.nbytes for table in waiting) >= _CHUNK_BYTES:
            yield pa.concat_tables(waiting)
            waiting = []
        waiting.append(chunk)
    yield pa.concat_tables(waiting)


def _unseen(chunk: pa.Table, stored: Snapshot) -> pa.Table:
    """The rows that no stored record equals in all of the chunk's columns."""
    if not len(chunk):
        return chunk
    first, last = to_seconds(pa.array(pc.min_max(chunk["time"]).values()))
    nearby = stored.between(first, last + 1)
    if not nearby.files:
        return chunk
    from knockon.sources.duck import connect, identifier

    database = connect()
    database.register("chunk", chunk)
    hosts = pc.unique(chunk["host"]).to_pylist()
    database.register("stored", nearby.dataset().filter(within(first - 1, last + 1) & among(hosts)))
    same = " AND ".join(
        f"chunk.{identifier(name)} IS NOT DISTINCT FROM "
        + (f"stored.{identifier(name)}" if name in stored.schema.names else "NULL")
        for name in chunk.column_names
    )
    return database.sql(f"FROM chunk ANTI JOIN stored ON {same}").to_arrow_table().cast(chunk.schema)
