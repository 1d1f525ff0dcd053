"""A store's tables cut into pieces that pickle, and say only which files to read."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from knockon.reading.parts import Part, Period, day_period, day_span, deal_hosts, rows_by_host
from knockon.sources.merge import merge_events
from knockon.sources.options import ReadOptions
from knockon.sources.shapes import EVENTS
from knockon.store.snapshot import DataFile, TableSnapshot
from knockon.store.store import Store


def store_parts(store: Store, count: int, options: ReadOptions) -> list[Part]:
    """The samples in up to `count` parts, each with whole hosts."""
    snapshot = store.tables["samples"].snapshot().between(*options.span)
    names, shares = _attributes_in_use(store, snapshot, options)
    return [Part(partial(store.samples, *options.span, hosts, names)) for hosts in deal_hosts(shares, count)]


def store_periods(snapshot: TableSnapshot, options: ReadOptions) -> Iterator[Period]:
    """A period for each day of the table of events."""
    days: dict[int, list[DataFile]] = defaultdict(list)
    for file in snapshot.between(*options.span).files:
        days[file.period].append(file)
    for day, files in sorted(days.items()):
        span = day_span(day, options)
        rows = sum(file.rows for file in files)
        # Records are only added or expired, and compaction changes neither their count nor their arrival.
        arrived = min(file.arrived[0] for file in files), max(file.arrived[1] for file in files)
        read = partial(_read_stored, snapshot.only(files), *span)
        if span[0] < span[1]:
            yield day_period(day, rows, (snapshot.location.address, span, rows, arrived), read)


def _read_stored(snapshot: TableSnapshot, since: float, until: float) -> pa.Table:
    return merge_events(snapshot.read([name for name in EVENTS.names if name != "annotations"], since, until))


def _attributes_in_use(
    store: Store, snapshot: TableSnapshot, options: ReadOptions
) -> tuple[list[str], Counter[str]]:
    """The attributes that have a value, so that every part has the same columns, and each host's rows."""
    names = store.attribute_names()
    unused = {name for name in names if name in snapshot.schema.names}
    shares: Counter[str] = Counter()
    for file in snapshot.files:
        table = snapshot.only([file]).read(["host", *unused], *options.span)
        unused = {name for name in unused if table[name].null_count == len(table)}
        shares += rows_by_host([table])
    return [name for name in names if name not in unused], shares
