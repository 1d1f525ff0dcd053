"""A source cut into pieces that pickle. Those of a store or a Parquet file say only where to read."""

import copy
import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.times import DAY_S
from knockon.sources.files.parquet import ParquetRows
from knockon.sources.merge import merge_events
from knockon.sources.options import ReadOptions
from knockon.sources.reader import Reader
from knockon.sources.shapes import EVENTS
from knockon.store.reading import Source, is_prometheus, is_store, open_reader, open_store, read_events
from knockon.store.snapshot import DataFile, Snapshot, among
from knockon.store.store import Store

_ROWS_THAT_FIT = 20_000_000
_REREADS_TOLERATED = 5


@dataclass(frozen=True)
class Part:
    read: Callable[[], pa.Table]


@dataclass(frozen=True)
class Period:
    """The events of one UTC day. The fingerprint changes whenever they do."""

    start: float
    stop: float
    rows: int  # at most
    fingerprint: str
    read: Callable[[], pa.Table]


def event_periods(source: Source, options: ReadOptions | None = None) -> list[Period]:
    """A period for each day that has events, in order."""
    options = options or ReadOptions()
    if is_store(source):
        return list(_store_periods(open_store(source).tables["events"].snapshot(), options))
    if is_prometheus(source):
        return list(_table_periods(read_events(source, options)))
    reader = open_reader(source, options)
    # Bad rows are counted in one pass here, since a worker's log is not the user's.
    parquet = None if options.skip_bad_rows else _shared_parquet(reader)
    if parquet and len(parquet.groups) > 1 and (periods := _parquet_periods(reader, parquet)):
        return periods
    return list(_table_periods(merge_events(pa.concat_tables(reader.events()))))


def number_parts(
    source: Source, count: int, options: ReadOptions | None = None, text: Collection[str] = ()
) -> list[Part]:
    """Up to `count` parts of `read_numbers`, each with whole hosts or, with no hosts, a run of rows."""
    options = options or ReadOptions()
    if is_store(source):
        store = open_store(source)
        snapshot = store.tables["samples"].snapshot().between(*options.span)
        names, shares = _attributes_in_use(store, snapshot, options)
        return [Part(partial(store.samples, *options.span, hosts, names)) for hosts in _deal(shares, count)]
    reader = open_reader(source, options)
    if _shared_parquet(reader) and "host" in reader.roles:
        groups = _deal(_rows_by_host(reader.numbers(text)), count)
        return [Part(partial(_read_hosts, reader, text, hosts)) for hosts in groups]
    table = pa.concat_tables(reader.numbers(text))
    if "host" in reader.roles:
        return [
            Part(_Held(table.filter(among(hosts)))) for hosts in _deal(_rows_by_host(iter([table])), count)
        ]
    size = max(1, math.ceil(len(table) / count))
    return [Part(_Held(table.slice(start, size))) for start in range(0, max(1, len(table)), size)]


@dataclass(frozen=True)
class _Held:
    table: pa.Table

    def __call__(self) -> pa.Table:
        return self.table

    def __reduce__(self) -> tuple[type["_Held"], tuple[pa.Table]]:
        return _Held, (self.table.take(np.arange(len(self.table))),)  # a slice would pickle its whole parent


def _store_periods(snapshot: Snapshot, options: ReadOptions) -> Iterator[Period]:
    days: dict[int, list[DataFile]] = defaultdict(list)
    for file in snapshot.between(*options.span).files:
        days[file.period].append(file)
    for day, files in sorted(days.items()):
        span = _clipped(day, options)
        rows = sum(file.rows for file in files)
        # Records are only added or expired, and compaction changes neither their count nor their arrival.
        arrived = min(file.arrived[0] for file in files), max(file.arrived[1] for file in files)
        read = partial(_read_stored, replace(snapshot, files=files), *span)
        if span[0] < span[1]:
            yield _period(day, rows, (snapshot.location.address, span, rows, arrived), read)


def _read_stored(snapshot: Snapshot, since: float, until: float) -> pa.Table:
    return merge_events(snapshot.read(EVENTS.names, since, until))


def _parquet_periods(reader: Reader, parquet: ParquetRows) -> list[Period]:
    """Periods that read their own row groups; none if the file is better read once, as a whole."""
    rows: Counter[int] = Counter()
    groups: dict[int, set[int]] = defaultdict(set)
    for group in parquet.groups:
        for chunk in _narrowed(reader, parquet.only([group]), reader.options.span).events():
            for counted in pc.value_counts(pa.array(_days(chunk))).to_pylist():
                rows[counted["values"]] += counted["counts"]
                groups[counted["values"]].add(group)
    rows_read = sum(parquet.group_rows[group] for day in groups.values() for group in day)
    if rows.total() < _ROWS_THAT_FIT and rows_read > _REREADS_TOLERATED * rows.total():
        return []
    periods = []
    status = parquet.file.path.stat()
    for day in sorted(rows):
        span = _clipped(day, reader.options)
        read = partial(_read_parquet, _narrowed(reader, parquet.only(sorted(groups[day])), span))
        state = (status.st_size, status.st_mtime_ns, reader.options, span)
        periods.append(_period(day, rows[day], state, read))
    return periods


def _narrowed(reader: Reader, rows: ParquetRows, span: tuple[float | None, float | None]) -> Reader:
    narrow = copy.copy(reader)
    narrow.options = replace(reader.options, since=span[0], until=span[1])
    narrow.rows = rows
    return narrow


def _read_parquet(reader: Reader) -> pa.Table:
    return merge_events(pa.concat_tables(reader.events()))


def _table_periods(events: pa.Table) -> Iterator[Period]:
    days = _days(events)
    edges = [0, *(np.flatnonzero(np.diff(days)) + 1).tolist(), len(days)] if len(days) else []
    for first, last in pairwise(edges):
        table = events.slice(first, last - first)
        yield _period(int(days[first]), len(table), _digest(table), _Held(table))


def _digest(table: pa.Table) -> str:
    digest = hashlib.sha256()
    for batch in table.combine_chunks().to_batches():
        digest.update(batch.serialize())
    return digest.hexdigest()


def _period(day: int, rows: int, state: object, read: Callable[[], pa.Table]) -> Period:
    fingerprint = hashlib.sha256(repr((day, state)).encode()).hexdigest()[:32]
    return Period(float(day * DAY_S), float((day + 1) * DAY_S), rows, fingerprint, read)


def _days(events: pa.Table) -> np.ndarray:
    days: np.ndarray = events["time"].cast(pa.int64()).to_numpy() // (DAY_S * 10**6)
    return days


def _clipped(day: int, options: ReadOptions) -> tuple[float, float]:
    since, until = options.span
    start, stop = float(day * DAY_S), float((day + 1) * DAY_S)
    return start if since is None else max(start, since), stop if until is None else min(stop, until)


def _shared_parquet(reader: Reader) -> ParquetRows | None:
    rows = reader.rows
    return rows if isinstance(rows, ParquetRows) and not rows.file.is_copy else None


def _attributes_in_use(
    store: Store, snapshot: Snapshot, options: ReadOptions
) -> tuple[list[str], Counter[str]]:
    """The attributes that have a value, so that every part has the same columns, and each host's rows."""
    names = store.attribute_names()
    unused = {name for name in names if name in snapshot.schema.names}
    shares: Counter[str] = Counter()
    for file in snapshot.files:
        table = replace(snapshot, files=[file]).read(["host", *unused], *options.span)
        unused = {name for name in unused if table[name].null_count == len(table)}
        shares += _rows_by_host(iter([table]))
    return [name for name in names if name not in unused], shares


def _rows_by_host(tables: Iterator[pa.Table]) -> Counter[str]:
    shares: Counter[str] = Counter()
    for table in tables:
        shares.update({row["values"]: row["counts"] for row in pc.value_counts(table["host"]).to_pylist()})
    return shares


def _deal(shares: Counter[str], count: int) -> list[list[str]]:
    """Runs of hosts by name, of about equal rows. With no hosts, one empty run."""
    runs: dict[int, list[str]] = defaultdict(list)
    before, total = 0, shares.total()
    for host in sorted(shares):
        runs[before * count // total].append(host)
        before += shares[host]
    return list(runs.values()) or [[]]


def _read_hosts(reader: Reader, text: Collection[str], hosts: list[str]) -> pa.Table:
    return pa.concat_tables(chunk.filter(among(hosts)) for chunk in reader.numbers(text))
