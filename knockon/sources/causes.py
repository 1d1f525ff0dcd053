"""A file of past faults and their known causes."""

from datetime import UTC, tzinfo
from pathlib import Path

import pyarrow as pa

from knockon.core.alerts import KnownCause
from knockon.core.errors import InputError
from knockon.sources.cells import as_names, as_times
from knockon.sources.columns import find_column
from knockon.sources.files import open_rows

_COLUMNS = ("start", "end", "cause")


def read_causes(path: str | Path, zone: tzinfo = UTC) -> list[KnownCause]:
    """From the columns `start`, `end` and `cause`. `zone` is for a time that states none."""
    rows = open_rows(path)
    names = [name for wanted in _COLUMNS if (name := find_column([wanted], rows.schema.names))]
    if len(names) < len(_COLUMNS):
        raise InputError(f"{path}: a file of causes has the columns start, end and cause")
    table = pa.concat_tables(list(rows.batches(names)) or [rows.schema.empty_table().select(names)])
    cells = [table[name].combine_chunks() for name in names]
    starts, ends = (as_times(each, zone, lambda: None) for each in cells[:2])
    causes = []
    for row, name in enumerate(as_names(cells[2]).to_pylist()):
        if not any(str(each[row].as_py() or "").strip() for each in cells):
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
