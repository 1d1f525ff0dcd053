"""JSON and JSON Lines. Values become text, as in a CSV file, so that "007" and a time's offset survive."""

import glob
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.sources.cells import all_of
from knockon.sources.duck import literal, session
from knockon.sources.files.json_envelope import enveloped_rows
from knockon.sources.files.json_faults import find_fault
from knockon.sources.files.json_shape import MAX_DEPTH, Shape, column_names, read_shape, text_types
from knockon.sources.files.rows import BATCH_ROWS, RowSource, flatten
from knockon.sources.files.unpack import Unpacked
from knockon.sources.options import ReadOptions

MAX_OBJECT_BYTES = 16 << 20  # DuckDB's buffer is twice this, so a larger one may still fit

_SAMPLE_ROWS = 4096


def open_rows(file: Unpacked, options: ReadOptions) -> RowSource:
    return JsonRows(file, options.skip_bad_rows)


class JsonRows(RowSource):
    def __init__(self, file: Unpacked, skip_bad_rows: bool) -> None:
        self.name = file.name
        self._file = self._original = file
        first_line = file.head(1 << 20).lstrip().partition(b"\n")[0].strip()
        self._by_line = first_line.startswith(b"{") and first_line.endswith(b"}")
        self._by_line |= (
            file.suffix in (".jsonl", ".ndjson") and first_line[:1] != b"[" and first_line != b"{"
        )
        self._was_by_line = self._by_line
        if inner := enveloped_rows(file, self._by_line):
            self._file, self._by_line = inner, True
        # A line that DuckDB ignores becomes a row of nulls, which is then counted as a bad row.
        self._ignores_errors = skip_bad_rows and self._by_line
        self._arguments = (
            f"{literal(glob.escape(str(self._file.path)))}, hive_partitioning = false, "
            f"format = '{'newline_delimited' if self._by_line else 'auto'}', compression = 'uncompressed', "
            f"ignore_errors = {self._ignores_errors}, maximum_object_size = {MAX_OBJECT_BYTES}"
        )
        try:
            self._shape, count = self._survey(_SAMPLE_ROWS)
            if count == _SAMPLE_ROWS and not self._is_uniform():
                self._shape, count = self._survey()
        except duckdb.Error as error:
            raise self._explain(str(error)) from error
        self.schema = pa.schema((name, pa.string()) for name in dict.fromkeys(column_names(self._shape)))

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        try:
            batches = self._relation(set(columns)).to_arrow_reader(BATCH_ROWS)
            for batch in self._without_broken_lines(batches):
                yield _coalesced(flatten(pa.Table.from_batches([batch])), self.name).select(columns)
        except (duckdb.Error, OSError) as error:
            raise self._explain(str(error)) from error

    def locate(self, row: int) -> str:
        if self._file is not self._original or not self._by_line:
            return f"record {row + 1}"
        return f"line {next(islice((number for number, _ in self._file.lines()), row, None), '?')}"

    def _without_broken_lines(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Lists them in `skipped`, if that is set. DuckDB gives each as a row of nulls, as it does `{}`."""
        if self.skipped is None or not self._ignores_errors:
            yield from batches
            return
        lines, good = self._file.lines(), 0
        for batch in batches:
            kept = []
            empty = all_of(column.is_null() for column in batch.columns).to_pylist()
            for is_empty, (_, line) in zip(empty, lines, strict=False):
                kept.append(not is_empty or _is_object(line))
                good += kept[-1]
                if not kept[-1]:
                    self.skipped.append((good, line.strip().decode(errors="replace")))
            yield batch.filter(pa.array(kept, pa.bool_()))

    def _survey(self, rows: int | None = None) -> tuple[Shape, int]:
        """The shape that fits all the rows, or the first ones, and how many they are."""
        some = f"FROM read_json_objects({self._arguments}) LIMIT {rows or 'ALL'}"
        objects = f"SELECT CASE WHEN json ^@ '{{' THEN json END AS object {some}"
        query = f"SELECT json_group_structure(object), count(object), count(*) FROM ({objects})"
        ((structure, good, count),) = _sql(query).fetchall()
        if good < count and not self._ignores_errors:
            raise self._explain("expected an object for each row")
        shape = read_shape(structure, self.name)
        if not shape and count != rows:
            raise self._explain("no object has a key")
        return shape, count

    def _is_uniform(self) -> bool:
        """Checking that all rows are like the first costs a quarter of surveying them."""
        if self._ignores_errors:
            return False
        with suppress(duckdb.Error):  # DuckDB refuses a key that its sample lacked
            rows = _sql(
                f"FROM read_json({self._arguments}, records = true, sample_size = {_SAMPLE_ROWS // 4}, "
                f"maximum_depth = {MAX_DEPTH}, map_inference_threshold = -1, field_appearance_threshold = 0, "
                "dateformat = '~%Y', timestampformat = '~%Y')"  # so that it spends no time on parsing times
            )
            # Such a type is of a field that has not shown its shape yet.
            if not re.search("JSON|NULL|MAP", str(rows.types)):
                return bool(rows.aggregate("count(COLUMNS(*))").fetchall())
        return False

    def _relation(self, wanted: Collection[str]) -> duckdb.DuckDBPyRelation:
        types = text_types(self._shape, wanted, self.name)
        columns = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in types.items())
        return _sql(f"FROM read_json({self._arguments}, records = true, columns = {{{columns}}})")

    def _explain(self, failure: str) -> InputError:
        if "maximum_object_size" in failure:
            return InputError(f"{self.name}: an object is larger than {MAX_OBJECT_BYTES >> 20} MiB")
        return find_fault(self._original, self._was_by_line, failure.splitlines()[0])


def _sql(query: str) -> duckdb.DuckDBPyRelation:
    return session().sql(query)  # with its own session, one pass can begin within another


def _coalesced(table: pa.Table, where: str) -> pa.Table:
    """Logs spell one field both as `{"log.level": 1}` and as `{"log": {"level": 1}}`."""
    columns: dict[str, pa.ChunkedArray] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in columns and pc.any(pc.not_equal(columns[name], column)).as_py():
            raise InputError(f"{where}: an object has two values for {name!r}")
        columns[name] = pc.coalesce(columns[name], column) if name in columns else column
    return pa.table(columns)


def _is_object(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
