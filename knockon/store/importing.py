"""A source's records added to a store, in one commit, except those that it already has."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import pyarrow as pa

from knockon.core.progress import Progress, no_progress
from knockon.sources.columns import refuse_case_twins
from knockon.sources.merge import merge_events
from knockon.sources.options import ReadOptions
from knockon.store.duplicates import new_events, new_samples
from knockon.store.reading import (
    Source,
    is_prometheus,
    is_store,
    open_reader,
    read_events,
    read_samples,
)
from knockon.store.records import Arrival, fit_attributes, stored_events
from knockon.store.store import Store

Kind = Literal["events", "samples"]

_CHUNK_BYTES = 128 << 20


@dataclass
class Imported:
    kind: Kind
    read: int = 0
    added: int = 0
    replaced: int = 0  # stored events that had no labels, and now have

    def __str__(self) -> str:
        known = f"; left out {self.read - self.added:,} already there" if self.added < self.read else ""
        replaced = f", in place of {self.replaced:,} that had no labels" if self.replaced else ""
        return f"Imported {self.added:,} {self.kind}{replaced}{known}."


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
    replaced: list[pa.Table] = []

    def records(schema: pa.Schema) -> Iterator[pa.Table]:
        result.read = result.added = 0
        replaced.clear()
        stored = table.snapshot()
        for chunk in first_pass.pop() if first_pass else chunks():
            if kind == "events":
                new, unlabelled = new_events(stored_events(merge_events(chunk)), stored)
                replaced.extend([unlabelled] if unlabelled else [])
            else:
                new = new_samples(fit_attributes(chunk, schema), stored)
            result.read += len(chunk)
            result.added += len(new)
            progress(f"importing {kind}: {result.read:,}", 0, 0)
            if len(new):
                yield arrival.events(new) if kind == "events" else arrival.samples(new)

    # Of two imports at once, the later to commit must look again at what is new.
    table.append_in_turn(records, "knockon-import")
    if replaced:  # only now, so that a crash loses nothing; importing again finishes the job
        keys = pa.concat_tables(replaced).group_by(replaced[0].column_names).aggregate([])
        table.delete_unlabelled(keys)
        result.replaced = len(keys)
    return result


def _gathered(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for chunk in chunks:
        if sum(table.nbytes for table in waiting) >= _CHUNK_BYTES:
            yield pa.concat_tables(waiting)
            waiting = []
        waiting.append(chunk)
    yield pa.concat_tables(waiting)
