"""Events and samples as Arrow tables."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.events import Event, Sample
from knockon.core.times import DAY_S
from knockon.sources.label_maps import LABELS, from_dicts, has_labels, json_texts, no_labels, to_dicts

TIME = pa.timestamp("us", "UTC")
EVENTS = pa.schema(
    {
        "time": TIME,
        "host": pa.string(),
        "event": pa.string(),
        "severity": pa.string(),
        "end": TIME,
        "onset": TIME,
        "labels": LABELS,
        "annotations": LABELS,
        "lasting": pa.bool_(),
        "expired": pa.bool_(),
    }
)
"""The fields of `Event`. Only `end` and `onset` may be null; a null `onset` means `time`."""
SAMPLE_KEYS = pa.schema([("time", TIME), ("host", pa.string())])
MAX_ATTRIBUTES = 2000
GATHERED_BYTES = 128 << 20

_EVENTS_AT_ONCE = 8192  # from a generator, no more are held as objects


def to_times(seconds: Sequence[float | None]) -> pa.Array:
    """Arrow times from seconds since the epoch."""
    return pc.round(pc.multiply(pa.array(seconds, pa.float64()), 1e6)).cast(pa.int64()).cast(TIME)


def to_seconds(times: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Seconds since the epoch, with NaN for a null."""
    seconds: np.ndarray = np.asarray(times.cast(TIME).cast(pa.int64())) / 1e6
    return seconds


def to_days(times: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """The number of each time's UTC day."""
    days: np.ndarray = np.asarray(times.cast(pa.int64())) // (DAY_S * 10**6)
    return days


def within(since: float | None, until: float | None) -> pc.Expression:
    """The filter `since <= time < until`."""
    condition = pc.scalar(True)
    if since is not None:
        condition &= pc.field("time") >= to_times([since])[0]
    if until is not None:
        condition &= pc.field("time") < to_times([until])[0]
    return condition


def in_period(table: pa.Table, since: float | None, until: float | None) -> pa.Table:
    return table if since is None and until is None else table.filter(within(since, until))


def time_span(table: pa.Table) -> list[float]:
    """The first and the last `time`; nothing for an empty table."""
    return [time.value / 1e6 for time in pc.min_max(table["time"]).values()] if len(table) else []


def gathered(chunks: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The chunks joined into ones of about `GATHERED_BYTES`."""
    waiting: list[pa.Table] = []
    for chunk in chunks:
        if sum(table.nbytes for table in waiting) >= GATHERED_BYTES:
            yield pa.concat_tables(waiting)
            waiting = []
        waiting.append(chunk)
    yield pa.concat_tables(waiting)


def events_table(events: Iterable[Event], shape: pa.Schema = EVENTS) -> pa.Table:
    """A row for each record, in their order. Where `shape` has text in place of a map, that is JSON."""
    events, batches = iter(events), []
    while records := list(islice(events, _EVENTS_AT_ONCE)):
        columns: tuple[list[Any], ...] = (  # three times as quick as attrgetter
            [each.time for each in records],
            [each.host for each in records],
            [each.event for each in records],
            [each.severity for each in records],
            [each.end for each in records],
            [each.onset for each in records],
            [each.labels for each in records],
            [each.annotations for each in records],
            [each.lasting for each in records],
            [each.expired for each in records],
        )
        batches.append(pa.record_batch(list(map(_column, columns, shape.types)), shape))
    return pa.Table.from_batches(batches, shape).combine_chunks() if batches else shape.empty_table()


def _column(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if isinstance(values[0], dict):
        return from_dicts(values) if kind == LABELS else json_texts(values)
    # Most events leave most fields at their defaults.
    if (
        (values[0] is None or kind != TIME)
        and values[0] is values[-1]
        and values.count(values[0]) == len(values)
    ):
        return pa.repeat(pa.scalar(values[0], kind), len(values))
    return to_times(values) if kind == TIME else pa.array(values, kind)


def as_events(table: pa.Table) -> pa.Table:
    """The columns of `EVENTS`, with defaults for those that a table lacks. Names may stay dictionaries."""
    columns = {}
    for name, kind in zip(EVENTS.names, EVENTS.types, strict=True):
        if name in table.column_names:
            column = table[name]
        else:
            column = no_labels(len(table)) if kind == LABELS else pa.nulls(len(table), kind)
        columns[name] = column.fill_null(False) if kind == pa.bool_() else column
    return pa.table(columns)


def samples_table(samples: Iterable[Sample]) -> pa.Table:
    """`time`, `host`, and a column for each attribute that some sample has."""
    records = list(samples)
    attributes: dict[str, np.ndarray] = {}
    for row, record in enumerate(records):
        for name, value in record.values.items():
            if name not in attributes:
                attributes[name] = np.full(len(records), np.nan)
            attributes[name][row] = value
    times = to_times([record.time for record in records])
    hosts = pa.array([record.host for record in records], pa.string())
    values = [pa.array(column, mask=np.isnan(column)) for column in attributes.values()]
    names = [f"{name}_" if name in SAMPLE_KEYS.names else name for name in attributes]
    return pa.table([times, hosts, *values], names=["time", "host", *names])


def iter_events(table: pa.Table) -> Iterator[Event]:
    """An event for each row. Those with equal labels or annotations share the dict."""
    return chain.from_iterable(map(_events_in, as_events(table).to_batches(1 << 16)))


def _events_in(batch: pa.RecordBatch) -> Iterator[Event]:
    time, host, event, severity, end, onset, labels, annotations, lasting, expired = map(
        _values, batch.columns
    )
    return map(
        Event, time, host, event, severity, end, lasting, repeat(""), onset, labels, annotations, expired
    )


def _values(column: pa.Array) -> Iterable[Any]:
    if column.type == LABELS:
        return to_dicts(column) if has_labels(column) else repeat({}, len(column))
    if column.null_count == len(column):
        return repeat(None, len(column))
    if column.type == pa.bool_() and not column.true_count:
        return repeat(False, len(column))
    if pa.types.is_timestamp(column.type):
        seconds = to_seconds(column)
        values = np.where(np.isnan(seconds), np.array(None), seconds) if column.null_count else seconds
    else:
        coded = column.dictionary_encode()  # so that rows share their names
        values = np.array(coded.dictionary.to_pylist(), object)[coded.indices.to_numpy()]
    return cast(list[Any], values.tolist())
