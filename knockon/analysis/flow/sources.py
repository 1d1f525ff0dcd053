"""A flow's source as a table of its database."""

import glob
import logging
import re
from collections.abc import Collection
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from knockon.analysis.flow.spec import Source
from knockon.core.errors import InputError
from knockon.store import Store, cells, read_events, read_samples
from knockon.store.duck import connect, identifier, literal, rows_of
from knockon.store.files.unpack import Unpacked
from knockon.store.sources import is_prometheus, open_reader
from knockon.store.sql import Views, chosen

_LOG_BLOCK_BYTES = 16 << 20

log = logging.getLogger(__name__)


def open_source(
    database: duckdb.DuckDBPyConnection,
    source: Source | pa.Table,
    name: str,
    hosts: Collection[str] | None = None,
) -> str:
    """A query for the source's rows. A store is read as the query runs; files are read now."""
    if isinstance(source, Source) and source.store:
        store, table = Store(source.store), source.read or "events"
        views = Views(database, store, suffix=f"_{name}")
        if table == "events":
            views.events()
        else:
            views.samples(store.derived.all())
        return f"FROM {table}_{name} WHERE {chosen(*source.options.span, hosts)}"
    database.register(f"file_{name}", source if isinstance(source, pa.Table) else read_files(source))
    return f"FROM file_{name}"


def read_files(source: Source) -> pa.Table:
    pattern = str(source.file)
    paths = [pattern]
    if not is_prometheus(pattern) and not Path(pattern).exists():
        paths = sorted(glob.glob(str(Path(pattern).expanduser()), recursive=True))  # noqa: PTH207
    if not paths:
        raise InputError(f"no file matches {pattern}")
    if source.patterns:
        return pa.concat_tables(_read_log(path, source.patterns) for path in paths)
    if source.read in ("events", "samples"):
        read = read_events if source.read == "events" else read_samples
        return pa.concat_tables((read(path, source.options) for path in paths), promote_options="default")
    return _read_rows(paths, source)


def _read_rows(paths: list[str], source: Source) -> pa.Table:
    """The files' own columns, as numbers or times only where that loses nothing: `007` stays text."""
    readers = [open_reader(path, source.options) for path in paths]
    tables = [reader.rows.schema.empty_table() for reader in readers]
    for reader in readers:
        tables += reader.rows.batches(reader.rows.schema.names)
        if reader.rows.malformed:
            log.warning(f"{reader.rows.name}: skipped {reader.rows.malformed:,} bad rows")
    table = pa.concat_tables(tables, promote_options="permissive")
    first = readers[0]
    roles = {name: role for role, name in first.roles.items()}
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type == pa.string():
            column = cells.as_text(cells.as_names(column.combine_chunks()))
            if roles.get(name) not in ("host", "event"):
                column = _as_numbers(column, first.rows.decimal_comma)
            if roles.get(name) in ("time", "end") and column.type == pa.string():
                column = _if_whole(first.as_times(column), column)
        columns[name] = column
    table = pa.table(columns)
    blank = cells.all_of(column.is_null() for column in table.columns)
    return table.filter(pc.invert(blank))


def _as_numbers(text: pa.Array, decimal_comma: bool) -> pa.Array:
    if pc.any(pc.match_substring_regex(text, r"^[-+]?(0\d|\d{19})")).as_py() or not cells.holds_numbers(text):
        return text
    if pc.all(pc.match_substring_regex(text, r"^-?\d+$")).as_py():
        return text.cast(pa.int64())
    return _if_whole(cells.as_numbers(text, decimal_comma), text)


def _if_whole(values: pa.Array, text: pa.Array) -> pa.Array:
    return text if pc.and_not(values.is_null(), cells.is_missing(text)).true_count else values


def _read_log(path: str, patterns: dict[str, str]) -> pa.Table:
    """A row for each line that a pattern matches: the first such pattern's name, its groups, and the line."""
    database, structure = connect(), _structure(patterns)
    file = Unpacked(Path(path))
    tables: list[pa.Table] = []
    total = 0
    with file.path.open(encoding="utf-8-sig", errors="replace") as text:
        while (block := text.readlines(_LOG_BLOCK_BYTES)) or not tables:
            lines = pc.utf8_rtrim(pa.array(block, pa.string()), "\n")
            total += pc.not_equal(pc.utf8_trim_whitespace(lines), "").true_count
            tables.append(rows_of(database.from_arrow(pa.table({"line": lines})), "lines", structure))
    table = pa.concat_tables(tables)
    if len(table) < total:
        log.warning(f"{path}: {total - len(table):,} of {total:,} lines match no pattern")
    return table


def _structure(patterns: dict[str, str]) -> str:
    groups: dict[str, list[str]] = {}
    extracts = []
    for index, (name, pattern) in enumerate(patterns.items()):
        try:
            compiled = re.compile(pattern)
        except re.error as error:
            raise InputError(f"pattern {name!r}: {error}") from error
        for group, number in compiled.groupindex.items():
            groups.setdefault(group, []).append(f"WHEN {literal(name)} THEN groups{index}.g{number}")
        if compiled.groupindex:
            fields = [f"g{number + 1}" for number in range(compiled.groups)]
            extract = f"regexp_extract(line, {literal(pattern)}, {fields})"
            extracts.append(f"CASE WHEN pattern = {literal(name)} THEN {extract} END AS groups{index}")
    tests = (
        f"WHEN regexp_matches(line, {literal(text)}) THEN {literal(name)}" for name, text in patterns.items()
    )
    matched = f"SELECT line, CASE {' '.join(tests)} END AS pattern FROM lines"
    values = (
        f"nullif(CASE pattern {' '.join(whens)} END, '') AS {identifier(name)}"
        for name, whens in groups.items()
    )
    return (
        f"SELECT {', '.join(['pattern', *values, 'line'])} "
        f"FROM (SELECT {', '.join(['*', *extracts])} FROM ({matched}) WHERE pattern IS NOT NULL)"
    )
