"""A file or a table cut into pieces that pickle. Those of a Parquet file say only where to read."""

import copy
import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.times import DAY_S
from knockon.sources.event_reader import EventReader
from knockon.sources.files.parquet import ParquetRows
from knockon.sources.files.rows import RowSource
from knockon.sources.merge import merge_events
from knockon.sources.options import ReadOptions
from knockon.sources.sample_reader import SampleReader
from knockon.sources.shapes import as_events, time_span, to_days

_ROWS_THAT_FIT = 20_000_000
_REREADS_TOLERATED = 1.5


@dataclass(frozen=True)
class Part:
    """Some hosts' rows of a table of numbers."""

    read: Callable[[], pa.Table]


@dataclass(frozen=True)
class Period:
    """The events of one UTC day, without their annotations. The fingerprint changes whenever they do."""

    start: float
    stop: float
    rows: int  # at most
    fingerprint: str
    read: Callable[[], pa.Table]


def day_period(day: int, rows: int, state: object, read: Callable[[], pa.Table]) -> Period:
    """`state` is anything whose text changes with the day's events."""
    fingerprint = hashlib.sha256(repr((day, state)).encode()).hexdigest()[:32]
    return Period(float(day * DAY_S), float((day + 1) * DAY_S), rows, fingerprint, read)


def day_span(day: int, options: ReadOptions) -> tuple[float, float]:
    """The part of a day that lies between `since` and `until`."""
    since, until = options.span
    start, stop = float(day * DAY_S), float((day + 1) * DAY_S)
    return start if since is None else max(start, since), stop if until is None else min(stop, until)


def file_periods(reader: EventReader) -> list[Period]:
    """A period for each day of a file. A large Parquet file is read a day at a time, and any other whole."""
    reader.columns.annotations.clear()
    # Bad rows are counted in one pass here, since a worker's log is not the user's.
    needs_all_rows = reader.options.skip_bad_rows or reader.options.year or "status" in reader.roles
    parquet = None if needs_all_rows else _shared_parquet(reader.rows)
    if parquet and len(parquet.groups) > 1 and (periods := _parquet_periods(reader, parquet)):
        return periods
    return list(table_periods(reader.read()))


def table_periods(events: pa.Table) -> Iterator[Period]:
    """The days of a table that is in order of time."""
    events = as_events(events.drop_columns("annotations"))
    days = to_days(events["time"])
    edges = [0, *(np.flatnonzero(np.diff(days)) + 1).tolist(), len(days)] if len(days) else []
    for first, last in pairwise(edges):
        table = events.slice(first, last - first)
        yield day_period(int(days[first]), len(table), _digest(table), _Held(table))


def file_parts(reader: SampleReader, count: int, text: Collection[str]) -> list[Part]:
    """As `number_parts`, for a file."""
    if _shared_parquet(reader.rows) and "host" in reader.roles:
        groups = deal_hosts(rows_by_host(reader.numbers(text)), count)
        return [Part(partial(_read_hosts, reader, text, hosts)) for hosts in groups]
    table = pa.concat_tables(reader.numbers(text))
    if "host" in reader.roles:
        return [Part(_Held(_of_hosts(table, hosts))) for hosts in deal_hosts(rows_by_host([table]), count)]
    size = max(1, math.ceil(len(table) / count))
    return [Part(_Held(table.slice(start, size))) for start in range(0, max(1, len(table)), size)]


@dataclass(frozen=True)
class _Held:
    table: pa.Table

    def __call__(self) -> pa.Table:
        return self.table

    def __reduce__(self) -> tuple[type["_Held"], tuple[pa.Table]]:
        return _Held, (self.table.take(np.arange(len(self.table))),)  # a slice would pickle its whole parent


def _parquet_periods(reader: EventReader, parquet: ParquetRows) -> list[Period]:
    """Periods that read their own row groups; none if the file is better read once, as a whole."""
    rows: Counter[int] = Counter()
    groups: dict[int, set[int]] = defaultdict(set)
    times: list[float] = []
    for group in parquet.groups:
        for chunk in _narrowed(reader, parquet.only([group]), reader.options.span).times():
            times += time_span(chunk)
            for counted in pc.value_counts(pa.array(to_days(chunk["time"]))).to_pylist():
                rows[counted["values"]] += counted["counts"]
                groups[counted["values"]].add(group)
    rows_read = sum(parquet.group_rows[group] for day in groups.values() for group in day)
    if rows.total() < _ROWS_THAT_FIT and rows_read > _REREADS_TOLERATED * rows.total():
        return []
    reader.report(rows.total(), times)
    periods = []
    status = parquet.file.path.stat()
    for day in sorted(rows):
        span = day_span(day, reader.options)
        read = partial(_read_parquet, _narrowed(reader, parquet.only(sorted(groups[day])), span))
        state = (status.st_size, status.st_mtime_ns, reader.options, span)
        periods.append(day_period(day, rows[day], state, read))
    return periods


def _narrowed(reader: EventReader, rows: ParquetRows, span: tuple[float | None, float | None]) -> EventReader:
    narrow = copy.copy(reader)
    narrow.options = replace(reader.options, since=span[0], until=span[1])
    narrow.rows = rows
    return narrow


def _read_parquet(reader: EventReader) -> pa.Table:
    return merge_events(pa.concat_tables(reader.records()))


def _digest(table: pa.Table) -> str:
    digest = hashlib.sha256()
    for batch in table.combine_chunks().to_batches():
        digest.update(batch.serialize())
    return digest.hexdigest()


def _shared_parquet(rows: RowSource) -> ParquetRows | None:
    return rows if isinstance(rows, ParquetRows) and not rows.file.is_copy else None


def rows_by_host(tables: Iterable[pa.Table]) -> Counter[str]:
    shares: Counter[str] = Counter()
    for table in tables:
        shares.update({row["values"]: row["counts"] for row in pc.value_counts(table["host"]).to_pylist()})
    return shares


def deal_hosts(shares: Counter[str], count: int) -> list[list[str]]:
    """Runs of hosts by name, of about equal rows. With no hosts, one empty run."""
    runs: dict[int, list[str]] = defaultdict(list)
    before, total = 0, shares.total()
    for host in sorted(shares):
        runs[before * count // total].append(host)
        before += shares[host]
    return list(runs.values()) or [[]]


def _read_hosts(reader: SampleReader, text: Collection[str], hosts: list[str]) -> pa.Table:
    return pa.concat_tables(_of_hosts(chunk, hosts) for chunk in reader.numbers(text))


def _of_hosts(table: pa.Table, hosts: list[str]) -> pa.Table:
    return table.filter(pc.is_in(table["host"], pa.array(hosts, pa.string())))
