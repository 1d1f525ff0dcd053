"""A source's records added to a store, in one commit, except those that it already has."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from knockon.core.progress import Progress, no_progress
from knockon.reading import Kind, Source, is_prometheus, is_store, read_events, read_samples
from knockon.reading.duplicates import new_events, new_samples
from knockon.sources.columns import refuse_case_twins
from knockon.sources.event_reader import EventReader
from knockon.sources.files import open_rows
from knockon.sources.options import ReadOptions
from knockon.sources.sample_reader import SampleReader
from knockon.sources.shapes import gathered
from knockon.store.records import Arrival, fit_attributes, stored_events
from knockon.store.store import Store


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
    is_file, options = not (is_store(source) or is_prometheus(source)), options or ReadOptions()
    rows = open_rows(source, options) if is_file else None
    kind = kind or ("events" if rows is None or SampleReader(rows, options).holds_events() else "samples")
    result = Imported(kind)

    def chunks() -> Iterator[pa.Table]:
        if rows is None:
            return iter([(read_events if kind == "events" else read_samples)(source, options)])
        if kind == "events":
            return EventReader(rows, options).merged_chunks()
        return gathered(SampleReader(rows, options).samples())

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
                new, unlabelled = new_events(stored_events(chunk), stored)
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
