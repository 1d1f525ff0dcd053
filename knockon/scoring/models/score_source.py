"""Scoring a source that may be larger than memory."""

import logging
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError, did_you_mean
from knockon.pmml.model import Model
from knockon.pmml.running.batch import row_hosts, row_times
from knockon.pmml.running.columns import distinct
from knockon.pmml.running.names import match_columns
from knockon.reading import is_store, stream_rows
from knockon.scoring.models.history import feature_rows, lacks_features
from knockon.sources.cells import with_decimal_points
from knockon.sources.columns import find_roles
from knockon.sources.files import open_rows
from knockon.sources.files.rows import RowSource
from knockon.sources.options import ReadOptions

_SORT_MEMORY = "256MB"
_ROW, _TIME = "knockon row", "knockon time"
_NEVER = -(1 << 63)

log = logging.getLogger(__name__)


def score_source(
    model: Model, source: str, keep: Sequence[str], options: ReadOptions
) -> pa.RecordBatchReader:
    """A row of results for each row of a file or a store, in the same order, after the columns to `keep`."""
    file = None if is_store(source) else _open(source, options)
    inputs = [field.name for field in model.inputs]
    misshapen: deque[tuple[int, str]] = deque()
    # A forecast's inputs, such as count(io_error, 1h), are worked out from the source's events.
    if lacks_features(inputs, file.schema.names if file else []):
        rows = feature_rows(source, inputs, options).to_reader()
    elif file:
        file.skipped = misshapen
        rows = _read_file(model, file, keep)
    else:
        rows = stream_rows(source, options=options)
    _columns_used(model, rows.schema.names, keep, source)
    timed = model.remembers and "time" in find_roles(rows.schema.names, {}, source)
    results = _in_time_order(model, rows, keep, source) if timed else _score(model, rows, keep)
    flaw = "does not have a cell for each column" if file and file.is_delimited else "is not a JSON object"
    batches = _count_errors(_with_misshapen_rows(results, misshapen, flaw), source)
    return pa.RecordBatchReader.from_batches(results.schema, batches)


def _open(source: str, options: ReadOptions) -> RowSource:
    try:
        return open_rows(source, options, allow_repeated_names=True)
    except InputError as error:
        with suppress(InputError):  # JSON Lines are checked on opening, and the lenient way is slower.
            return open_rows(source, replace(options, skip_bad_rows=True), allow_repeated_names=True)
        raise error


def _columns_used(model: Model, names: Sequence[str], keep: Sequence[str], source: str) -> list[str]:
    for column in keep:
        if column not in names:
            raise InputError(
                f"{source}: there is no column {column!r} to keep; {did_you_mean(column, names)}"
            )
    roles = find_roles(names, {}, source) if model.remembers else {}
    try:
        used = {*match_columns(model.inputs, names).values(), *keep}
        used |= {roles[role] for role in ("host", "time") if role in roles}
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    if repeated := next((name for name in used if names.count(name) > 1), None):
        raise InputError(f"{source}: there are two columns named {repeated!r}")
    return [name for name in names if name in used] or list(names[:1])


def _read_file(model: Model, file: RowSource, keep: Sequence[str]) -> pa.RecordBatchReader:
    names = _columns_used(model, file.schema.names, keep, file.name)
    columns, schema = match_columns(model.inputs, names), pa.schema(map(file.schema.field, names))
    numbers = {columns.get(field.name) for field in model.inputs if field.is_number and file.decimal_comma}

    def batches() -> Iterator[pa.RecordBatch]:
        for table in file.batches(names):
            cells = [_with_decimal_points(table[name]) if name in numbers else table[name] for name in names]
            yield from pa.Table.from_arrays(cells, schema=schema).to_batches()

    return pa.RecordBatchReader.from_batches(schema, batches())


def _with_decimal_points(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    # Beside 12,5 nobody can tell what 1.234 means, so it is made invalid.
    doubtful = r"^\s*[-+]?[1-9]\d{0,2}\.\d{3}\s*$"
    return with_decimal_points(pc.replace_substring_regex(cells, doubtful, r"\0 beside decimal commas"))


def _with_misshapen_rows(
    results: pa.RecordBatchReader, misshapen: deque[tuple[int, str]], flaw: str
) -> Iterator[pa.RecordBatch]:
    """Put in an error for each row that the reader skipped, which it lists with the count of rows before."""
    done = 0
    for batch in chain(results, [pa.RecordBatch.from_pylist([], results.schema)]):
        places, errors = [], []
        while misshapen and misshapen[0][0] <= done + len(batch):
            before, text = misshapen.popleft()
            places.append(before - done)
            errors.append({results.schema.names[-1]: f"{text[:60]!r} {flaw}"})
        done += len(batch)
        if places:
            order = np.insert(np.arange(len(batch)), places, np.arange(len(places)) + len(batch))
            batch = pa.concat_batches([batch, pa.RecordBatch.from_pylist(errors, results.schema)]).take(order)
        yield batch


def _score(model: Model, rows: pa.RecordBatchReader, keep: Sequence[str]) -> pa.RecordBatchReader:
    stream = model.stream()

    def score(batch: pa.Table) -> pa.Table:
        results = stream.predict_batch(batch)
        kept = [batch[name] for name in keep]
        return pa.Table.from_arrays([*kept, *results.columns], [*keep, *results.column_names])

    batches = (part for batch in rows for part in score(pa.table(batch)).to_batches())
    return pa.RecordBatchReader.from_batches(score(rows.schema.empty_table()).schema, batches)


def _count_errors(results: Iterable[pa.RecordBatch], name: str) -> Iterator[pa.RecordBatch]:
    rows = refused = 0
    for batch in results:
        rows, refused = rows + len(batch), refused + len(batch) - batch.columns[-1].null_count
        yield batch
    if refused:
        log.warning(f"{name}: {refused:,} of {rows:,} rows are invalid; see the last column")


def _in_time_order(
    model: Model, rows: pa.RecordBatchReader, keep: Sequence[str], source: str
) -> pa.RecordBatchReader:
    """Copy the rows to disk. If a host's time ever goes back, sort them, score, and sort back."""
    roles = find_roles(rows.schema.names, {}, source)
    numbered = rows.schema.append(pa.field(_TIME, pa.int64())).append(pa.field(_ROW, pa.int64()))

    def batches() -> Iterator[pa.RecordBatch]:
        latest: dict[object, int] = {}
        in_order, first = True, 0
        with tempfile.TemporaryFile() as file:
            with pa.ipc.new_stream(file, numbered) as writer:
                for batch in rows:
                    table = pa.table(batch)
                    times, places = row_times(table, roles["time"]), pa.arange(first, first + len(batch))
                    in_order = in_order and _follow(latest, row_hosts(table, roles), times)
                    writer.write_batch(batch.append_column(_TIME, times).append_column(_ROW, places))
                    first += len(batch)
            file.seek(0)
            saved = pa.ipc.open_stream(file)
            if in_order:
                yield from _score(model, saved, keep)
            else:
                results = _score(model, _sorted(saved, [_TIME, _ROW]), [_ROW, *keep])
                yield from (batch.remove_column(0) for batch in _sorted(results, [_ROW]))

    return pa.RecordBatchReader.from_batches(_score(model, rows, keep).schema, batches())


def _follow(latest: dict[object, int], hosts: pa.ChunkedArray, times: pa.Array) -> bool:
    """Whether no row is earlier than its host's `latest` time, which then moves on."""
    names, places = distinct(hosts.filter(times.is_valid()))
    moments = times.drop_null().to_numpy()
    lasts = np.array([latest.get(name, _NEVER) for name in names], np.int64)
    if (moments < lasts[places]).any():
        return False
    np.maximum.at(lasts, places, moments)
    latest.update(zip(names, lasts.tolist(), strict=True))
    return True


def _sorted(rows: pa.RecordBatchReader, keys: Sequence[str]) -> pa.RecordBatchReader:
    """DuckDB sorts on disk what does not fit in memory."""
    import pyarrow.parquet as pq

    from knockon.sources.duck import connect

    def batches() -> Iterator[pa.RecordBatch]:
        # Columns go by number, as DuckDB would rename those whose names differ only in case.
        numbers = [f"c{place}" for place in range(len(rows.schema))]
        with tempfile.TemporaryDirectory(prefix="knockon-") as folder, connect() as database:
            path = f"{folder}/rows.parquet"
            with pq.ParquetWriter(path, rows.schema.empty_table().rename_columns(numbers).schema) as file:
                for batch in rows:
                    file.write_batch(batch.rename_columns(numbers))
            database.execute(f"SET memory_limit = '{_SORT_MEMORY}'")
            order = ", ".join(numbers[rows.schema.names.index(key)] for key in keys)
            for batch in database.read_parquet(path).order(order).to_arrow_reader(1 << 16):
                yield batch.rename_columns(rows.schema.names).cast(rows.schema)

    return pa.RecordBatchReader.from_batches(rows.schema, batches())
