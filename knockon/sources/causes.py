"""A file of past faults and their known causes."""

from pathlib import Path

from knockon.core.alerts import KnownCause
from knockon.core.errors import InputError
from knockon.sources.cells import as_names
from knockon.sources.columns import find_column
from knockon.sources.files import open_rows
from knockon.sources.options import ReadOptions
from knockon.sources.time_reader import TimeReader

_COLUMNS = ("start", "end", "cause")


def read_causes(path: str | Path, options: ReadOptions | None = None) -> list[KnownCause]:
    """From the columns `start`, `end` and `cause`. Of `options`, only those for reading a time apply."""
    rows = open_rows(path)
    names = [name for wanted in _COLUMNS if (name := find_column([wanted], rows.schema.names))]
    if len(names) < len(_COLUMNS):
        raise InputError(f"{path}: a file of causes has the columns start, end and cause")
    times = TimeReader(rows, options or ReadOptions(), names[0], names[1:2])
    chunk = rows.read([*names, *times.date_columns])
    starts = times.times(chunk, [])
    ends = times.beside(chunk, names[1], starts)
    causes = []
    for row, name in enumerate(as_names(chunk[names[2]]).to_pylist()):
        if not any(each[row].is_valid for each in chunk.columns):
            continue
        if not (starts[row].is_valid and ends[row].is_valid and name):
            raise InputError(
                f"{path}, {rows.locate(row)}: expected two times, such as 2027-01-31 14:00, and a name"
            )
        start, end = starts[row].value / 1e6, ends[row].value / 1e6
        if end < start:
            raise InputError(f"{path}, {rows.locate(row)}: the fault ends before it starts")
        causes.append(KnownCause(start, end, name))
    return causes
