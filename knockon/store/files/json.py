"""JSON and JSON Lines. Values become text, as in a CSV file, so that "007" and a time's offset survive."""

import glob
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import duckdb
import pyarrow as pa

from knockon.core.errors import InputError
from knockon.store.cells import all_of
from knockon.store.duck import connect, identifier, literal
from knockon.store.files.rows import BATCH_ROWS, Rows, flatten
from knockon.store.files.unpack import Unpacked

MAX_DEPTH = 8  # deeper objects stay JSON text
MAX_OBJECT_BYTES = 16 << 20

_SAMPLE_ROWS = 2048


class JsonRows(Rows):
    def __init__(self, file: Unpacked, skip_bad_rows: bool) -> None:
        self.name = file.name
        self._file = file
        first_line = file.head(1 << 20).lstrip().partition(b"\n")[0].strip()
        self._by_line = first_line.startswith(b"{") and first_line.endswith(b"}")
        self._by_line |= (
            file.suffix in (".jsonl", ".ndjson") and first_line[:1] != b"[" and first_line != b"{"
        )
        # A line that DuckDB ignores becomes a row of nulls, which is then counted as a bad row.
        self._ignores_errors = skip_bad_rows and self._by_line
        self._arguments = (
            f"{literal(glob.escape(str(file.path)))}, records = true, hive_partitioning = false, "
            f"format = '{'newline_delimited' if self._by_line else 'auto'}', compression = 'uncompressed', "
            f"ignore_errors = {self._ignores_errors}, maximum_object_size = {MAX_OBJECT_BYTES}"
        )
        try:
            self._database = connect()
            found = self._shape_despite_bad_rows() if skip_bad_rows else self._shape()
            self._types = {
                name: _as_text(kind) for name, kind in zip(found.columns, found.types, strict=True)
            }
            self.schema = flatten(self._relation().limit(0).to_arrow_table()).schema
        except duckdb.Error as error:
            raise self._explain(error) from error

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        try:
            batches = self._relation().to_arrow_reader(BATCH_ROWS)
            for batch in self._without_broken_lines(batches):
                yield flatten(pa.Table.from_batches([batch])).select(columns)
        except (duckdb.Error, OSError) as error:
            raise self._explain(error) from error

    def locate(self, row: int) -> str:
        if not self._by_line:
            return f"record {row + 1}"
        return f"line {next(islice((number for number, _ in self._lines()), row, None), '?')}"

    def _without_broken_lines(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Lists them in `skipped`, if that is set. DuckDB gives each as a row of nulls, as it does `{}`."""
        if self.skipped is None or not self._ignores_errors:
            yield from batches
            return
        lines, good = self._lines(), 0
        for batch in batches:
            kept = []
            empty = all_of(column.is_null() for column in batch.columns).to_pylist()
            for is_empty, (_, line) in zip(empty, lines, strict=False):
                kept.append(not is_empty or _is_object(line))
                good += kept[-1]
                if not kept[-1]:
                    self.skipped.append((good, line.strip().decode(errors="replace")))
            yield batch.filter(pa.array(kept, pa.bool_()))

    def _shape(self) -> duckdb.DuckDBPyRelation:
        """Inferring from every row costs three times as much as checking that all are like the first."""
        first = self._inferred(_SAMPLE_ROWS)
        if not re.search("JSON|NULL|MAP", str(first.types)):  # else a field has not shown its shape yet
            with suppress(duckdb.Error):  # DuckDB refuses a key that the first rows lacked
                first.aggregate("count(COLUMNS(*))").fetchall()
                return first
        return self._inferred(-1)

    def _shape_despite_bad_rows(self) -> duckdb.DuckDBPyRelation:
        try:
            return self._inferred(-1)
        except duckdb.BinderException:  # A line such as 12 is good JSON, so DuckDB's inference trips on it.
            if not self._by_line:
                raise
        path = literal(glob.escape(str(self._file.path)))
        lines = f"read_ndjson_objects({path}, ignore_errors = true, compression = 'uncompressed')"
        query = f"SELECT json_group_structure(json) FROM {lines} WHERE json_type(json) = 'OBJECT'"
        structure = self._database.sql(query).fetchall()[0][0]
        return self._database.sql(f"SELECT unnest(json_transform('{{}}', {literal(str(structure))}))")

    def _inferred(self, rows: int) -> duckdb.DuckDBPyRelation:
        return self._database.sql(
            f"FROM read_json({self._arguments}, sample_size = {rows}, maximum_depth = {MAX_DEPTH}, "
            "map_inference_threshold = -1, field_appearance_threshold = 0)"
        )

    def _relation(self) -> duckdb.DuckDBPyRelation:
        columns = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in self._types.items())
        cursor = self._database.cursor()  # so that one pass can begin within another
        return cursor.sql(f"FROM read_json({self._arguments}, columns = {{{columns}}})")

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        with self._file.path.open("rb") as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())

    def _explain(self, failure: Exception) -> InputError:
        """DuckDB places a fault by its byte within a buffer, so Python's parser finds the line."""
        for number, text in self._lines() if self._by_line else [(1, self._file.path.read_bytes())]:
            try:
                value = json.loads(text.rstrip().decode())
            except json.JSONDecodeError as error:
                return InputError(f"{self.name}, line {number + error.lineno - 1}: not JSON: {error.msg}")
            except (ValueError, RecursionError) as error:
                return InputError(f"{self.name}, line {number}: not JSON: {error}")
            records = value if isinstance(value, list) and not self._by_line else [value]
            if not records:
                return InputError(f"{self.name}: the list is empty")
            if not all(isinstance(record, dict) for record in records):
                return InputError(f"{self.name}, line {number}: expected an object for each row")
        return InputError(f"{self.name}: {str(failure).splitlines()[0]}")


def _is_object(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _as_text(kind: Any) -> str:
    if kind.id != "struct" or not kind.children:
        return "VARCHAR"
    return f"STRUCT({', '.join(f'{identifier(name)} {_as_text(child)}' for name, child in kind.children)})"
