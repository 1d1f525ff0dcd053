"""Scoring a source that may be larger than memory, and lines of JSON as they arrive."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError, did_you_mean
from knockon.scoring.history import feature_rows, lacks_features
from knockon.scoring.pmml.batch import error_column, row_times
from knockon.scoring.pmml.columns import match_columns
from knockon.scoring.pmml.model import Model
from knockon.store import is_store, stream_rows
from knockon.store.columns import find_roles
from knockon.store.files import open_rows
from knockon.store.files.rows import Rows, no_rows

MAX_LINE_BYTES = 1 << 24

_SORT_MEMORY = "256MB"
_ROW, _TIME = "knockon row", "knockon time"

log = logging.getLogger(__name__)


def score_source(model: Model, source: str, keep: Sequence[str] = ()) -> pa.RecordBatchReader:
    """A row of results for each row of a file or a store, in the same order, after the columns to `keep`."""
    rows = _read(model, source)
    names = rows.schema.names
    _input_columns(model, names, source)
    for column in keep:
        if column not in names:
            raise InputError(
                f"{source}: there is no column {column!r} to keep; {did_you_mean(column, names)}"
            )
    time = find_roles(names, {}, source).get("time")
    results = (
        _in_time_order(model, rows, time, keep) if model.remembers and time else _score(model, rows, keep)
    )
    return pa.RecordBatchReader.from_batches(results.schema, _count_errors(results, source))


def score_lines(model: Model, lines: Iterable[bytes], keep: Sequence[str] = ()) -> Iterator[bytes]:
    """A line of JSON for each object. A bad line gets an error, and the others go on."""
    stream, decoder = model.stream(), msgspec.json.Decoder(dict[str, Any])
    nothing = dict.fromkeys(field.name for field in model.outputs)
    error, inputs = error_column(nothing), {field.name for field in model.inputs}
    for number, line in enumerate(lines, 1):
        row: dict[str, Any] = {}
        if not line.strip():
            continue
        if len(line) > MAX_LINE_BYTES:
            raise InputError(f"standard input, line {number}: it is longer than {MAX_LINE_BYTES >> 20} MiB")
        try:
            row = decoder.decode(line.removeprefix(b"\xef\xbb\xbf"))
            if row and inputs and inputs.isdisjoint(row):
                raise InputError(f"it has none of the model's inputs, such as {model.inputs[0].name!r}")
            results = stream.predict(row) | {error: None}
        except (ValueError, RecursionError) as failure:
            results = nothing | {error: f"line {number}: {failure}"}
        yield msgspec.json.encode({name: row.get(name) for name in keep} | results) + b"\n"


def _input_columns(model: Model, names: Sequence[str], source: str) -> dict[str, str]:
    try:
        return match_columns(model.inputs, names)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _read(model: Model, source: str) -> pa.RecordBatchReader:
    file = None if is_store(source) else open_rows(source)
    inputs = [field.name for field in model.inputs]
    if lacks_features(
        inputs, file.schema.names if file else []
    ):  # as a forecast's, such as count(io_error, 1h)
        return feature_rows(source, inputs).to_reader()
    return _read_file(model, file) if file else stream_rows(source)


def _read_file(model: Model, file: Rows) -> pa.RecordBatchReader:
    columns = _input_columns(model, file.schema.names, file.name)
    numbers = {columns.get(field.name) for field in model.inputs if field.is_number and file.decimal_comma}

    def batches() -> Iterator[pa.RecordBatch]:
        for table in file.batches(file.schema.names):
            cells = [
                _with_decimal_points(table[name]) if name in numbers else table[name]
                for name in table.column_names
            ]
            yield from pa.Table.from_arrays(cells, schema=file.schema).to_batches()

    return pa.RecordBatchReader.from_batches(file.schema, batches())


def _with_decimal_points(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(pc.match_substring(cells, ",")).as_py():
        return cells
    return pc.replace_substring_regex(cells, r"^(\s*[-+]?\d+),(\d+(?:[eE][-+]?\d+)?\s*)$", r"\1.\2")


def _score(model: Model, rows: pa.RecordBatchReader, keep: Sequence[str]) -> pa.RecordBatchReader:
    stream = model.stream()

    def score(batch: pa.Table) -> pa.Table:
        results = stream.predict_batch(batch)
        kept = [batch[name] for name in keep]
        return pa.Table.from_arrays([*kept, *results.columns], [*keep, *results.column_names])

    batches = (part for batch in rows for part in score(pa.table(batch)).to_batches())
    return pa.RecordBatchReader.from_batches(score(no_rows(rows.schema)).schema, batches)


def _count_errors(results: pa.RecordBatchReader, name: str) -> Iterator[pa.RecordBatch]:
    rows = refused = 0
    for batch in results:
        rows, refused = rows + len(batch), refused + len(batch) - batch.columns[-1].null_count
        yield batch
    if refused:
        log.warning(f"{name}: {refused:,} of {rows:,} rows are invalid; see the last column")


def _in_time_order(
    model: Model, rows: pa.RecordBatchReader, time: str, keep: Sequence[str]
) -> pa.RecordBatchReader:
    """Sort by time, score, and sort back."""

    def numbered() -> Iterator[pa.RecordBatch]:
        first = 0
        for batch in rows:
            times = row_times(pa.table(batch), time)
            yield batch.append_column(_TIME, times).append_column(_ROW, pa.arange(first, first + len(batch)))
            first += len(batch)

    schema = rows.schema.append(pa.field(_TIME, pa.int64())).append(pa.field(_ROW, pa.int64()))
    ordered = _sorted(pa.RecordBatchReader.from_batches(schema, numbered()), [_TIME, _ROW])
    restored = _sorted(_score(model, ordered, [_ROW, *keep]), [_ROW])
    schema = restored.schema.remove(0)
    return pa.RecordBatchReader.from_batches(schema, (batch.remove_column(0) for batch in restored))


def _sorted(rows: pa.RecordBatchReader, keys: Sequence[str]) -> pa.RecordBatchReader:
    """DuckDB sorts on disk what does not fit in memory."""
    import pyarrow.parquet as pq

    from knockon.store.duck import connect

    def batches() -> Iterator[pa.RecordBatch]:
        # Columns go by number, as DuckDB would rename those whose names differ only in case.
        numbers = [f"c{place}" for place in range(len(rows.schema))]
        with tempfile.TemporaryDirectory(prefix="knockon-") as folder, connect() as database:
            path = f"{folder}/rows.parquet"
            with pq.ParquetWriter(path, no_rows(rows.schema).rename_columns(numbers).schema) as file:
                for batch in rows:
                    file.write_batch(batch.rename_columns(numbers))
            database.execute(f"SET memory_limit = '{_SORT_MEMORY}'")
            order = ", ".join(numbers[rows.schema.names.index(key)] for key in keys)
            for batch in database.read_parquet(path).order(order).to_arrow_reader(1 << 16):
                yield batch.rename_columns(rows.schema.names).cast(rows.schema)

    return pa.RecordBatchReader.from_batches(rows.schema, batches())
