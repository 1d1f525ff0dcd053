"""A flow's source as a table of its database."""

import glob
import logging
import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from knockon.analysis.flow.spec import Source
from knockon.core.errors import InputError
from knockon.reading import is_prometheus, open_events, open_samples, read_events
from knockon.sources import cells
from knockon.sources.duck import literal
from knockon.sources.files.log import LogRows
from knockon.sources.files.unpack import Unpacked
from knockon.sources.sample_reader import SampleReader
from knockon.sources.shapes import TIME
from knockon.store import Store
from knockon.store.records import stored_events
from knockon.store.views import View, chosen, merged_events

_LOSES_DIGITS = {pa.int64(): r"^[-+]?(0\d|\d{19})", pa.float64(): r"^[-+]?(0\d|\d{16})"}

log = logging.getLogger(__name__)


def open_source(
    database: duckdb.DuckDBPyConnection,
    source: Source | pa.Table,
    name: str,
    hosts: Collection[str] | None = None,
) -> str:
    """A query for the source's rows. A store is read as the query runs; files are parsed now."""
    if isinstance(source, pa.Table):
        database.register(f"table_{name}", source)
        return f"FROM table_{name}"
    if source.store:
        store, table = Store(source.store), source.read or "events"
        view = View(database, store.tables[table].snapshot(), suffix=f"_{name}")
        if table == "events":
            view.events()
        else:
            view.samples(store.derived.all())
        since, until = source.options.span
        return f"FROM {table}_{name} WHERE {chosen(since, until, hosts)}"
    rows = _set_aside(database, _parsed(source))
    query = merged_events(rows) if source.read == "events" else f"FROM {rows}"
    database.execute(f"CREATE TEMP VIEW file_{name} AS {query}")
    return f"FROM file_{name}"


def _set_aside(database: duckdb.DuckDBPyConnection, files: Iterable[Iterator[pa.Table]]) -> str:
    """Keep the chunks in temporary files, and not in memory, for as long as the database lives."""
    folder = tempfile.mkdtemp(prefix="knockon-")
    weakref.finalize(database, shutil.rmtree, folder, ignore_errors=True)
    for number, chunks in enumerate(files):
        first = next(chunks)
        with pq.ParquetWriter(Path(folder, f"{number:09}.parquet"), first.schema) as writer:
            for chunk in chain([first], chunks):
                writer.write_table(chunk)
    everything = literal(f"{glob.escape(folder)}/*.parquet")
    return f"read_parquet({everything}, union_by_name = true, hive_partitioning = false)"


def _parsed(source: Source) -> Iterable[Iterator[pa.Table]]:
    """Each file as chunks of one shape, of which there is at least one."""
    pattern = str(source.file)
    if is_prometheus(pattern):
        if source.read != "events":
            raise InputError('Prometheus needs read = "events"')
        return [iter([stored_events(read_events(pattern, source.options))])]
    paths = [pattern]
    if not Path(pattern).exists():
        paths = sorted(glob.glob(str(Path(pattern).expanduser()), recursive=True))  # noqa: PTH207
    if not paths:
        raise InputError(f"no file matches {pattern}")
    if source.patterns:
        logs = (LogRows(Unpacked(Path(path), source.encoding), source.patterns, True) for path in paths)
        return (chain([rows.schema.empty_table()], rows.batches(rows.schema.names)) for rows in logs)
    if source.read == "events":
        return (map(stored_events, open_events(path, source.options).merged_chunks()) for path in paths)
    readers = (open_samples(path, source.options) for path in paths)
    if source.read == "samples":
        return (reader.samples() for reader in readers)
    opened = list(readers)
    types = _lossless_types(opened)
    return (_typed_rows(reader, types) for reader in opened)


def _lossless_types(readers: list[SampleReader]) -> dict[str, pa.DataType]:
    """For each column of text, a type of number or time that loses nothing in any file: `007` stays text."""
    fitting: dict[str, list[pa.DataType]] = defaultdict(lambda: [pa.int64(), pa.float64(), TIME, pa.string()])
    filled = set()
    for reader in readers:
        roles = {name: role for role, name in reader.roles.items()}
        names = [field.name for field in reader.rows.schema if field.type == pa.string()]
        for batch in reader.rows.batches(names) if names else ():
            for name in names:
                text = pc.unique(_tidy(batch[name]))
                if cells.is_missing(text).false_count:
                    filled.add(name)
                fitting[name] = [kind for kind in fitting[name] if _fits(text, kind, roles.get(name), reader)]
    return {name: fitting[name][0] for name in filled}


def _fits(text: pa.Array, kind: pa.DataType, role: str | None, reader: SampleReader) -> bool:
    if kind == pa.string():
        return True
    if role in ("host", "event") or (kind == TIME and role not in ("time", "end")):
        return False
    if kind != TIME and pc.match_substring_regex(text, _LOSES_DIGITS[kind]).true_count:
        return False
    if kind == pa.int64():
        return not pc.match_substring_regex(text, r"^-?\d+$").false_count
    return not pc.and_not(_converted(text, kind, reader).is_null(), cells.is_missing(text)).true_count


def _typed_rows(reader: SampleReader, types: dict[str, pa.DataType]) -> Iterator[pa.Table]:
    rows = reader.rows
    for batch in chain([rows.schema.empty_table()], rows.batches(rows.schema.names)):
        columns = {
            name: _converted(_tidy(column), types.get(name, pa.string()), reader)
            if column.type == pa.string()
            else column
            for name, column in zip(batch.column_names, batch.columns, strict=True)
        }
        blank = cells.all_of(column.is_null() for column in columns.values())
        yield pa.table(columns).filter(pc.invert(blank))
    if rows.malformed:
        log.warning(f"{rows.name}: skipped {rows.malformed:,} bad rows")


def _tidy(column: pa.ChunkedArray) -> pa.Array:
    return cells.as_text(cells.as_names(column.combine_chunks()))


def _converted(text: pa.Array, kind: pa.DataType, reader: SampleReader) -> pa.Array:
    if kind == TIME:
        return reader.times.as_times(text)
    return cells.as_numbers(text, reader.rows.decimal_comma) if kind == pa.float64() else text.cast(kind)
