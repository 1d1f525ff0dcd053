"""One pass over a file's rows in chunks, with a bad row placed on its line or else skipped and counted."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.sources import cells
from knockon.sources.files.rows import RowSource, joined

CHUNK_CELLS = 1 << 20
NEEDS_YEAR = "a time with a year"

log = logging.getLogger(__name__)


class BadCells(NamedTuple):
    column: str
    expected: str  # such as "a time"
    mask: pa.Array


Faults = list[BadCells]


def chunks(rows: RowSource, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """At least one chunk, so that a file with no rows still has its columns."""
    names = list(dict.fromkeys(columns))
    waiting, size = [rows.schema.empty_table().select(names)], 0
    for batch in rows.batches(names):
        if size >= CHUNK_CELLS:
            yield joined(waiting)
            waiting, size = [], 0
        waiting.append(batch)
        size += len(batch) * len(names)
    yield joined(waiting)


def checked_chunks(
    rows: RowSource,
    columns: Sequence[str],
    convert: Callable[[pa.RecordBatch, Faults], pa.Table],
    skip_bad_rows: bool,
) -> Iterator[pa.Table]:
    """Each chunk converted, without blank rows. `convert` adds the cells that it cannot read to its list."""
    first_row = good = skipped = 0
    first_fault = "they do not have a cell for each column"
    for chunk in chunks(rows, columns):
        faults: Faults = []
        try:
            table = convert(chunk, faults)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            raise InputError(f"{rows.name}: a column has the wrong type: {error}") from error
        if faults:
            bad = reduce(pc.or_, (fault.mask for fault in faults))
            reported = pc.and_not(bad, rows.blank(chunk))
            if reported.true_count and not skipped:
                row = pc.index(reported, True).as_py()
                first_fault = _cause(rows, chunk, row, faults)
                if not skip_bad_rows:
                    advice = "" if "--year" in first_fault else "; --skip-bad-rows leaves such rows out"
                    raise InputError(f"{rows.name}, {rows.locate(first_row + row)}: {first_fault}{advice}")
            skipped += reported.true_count
            table = table.filter(pc.invert(bad))
        first_row, good = first_row + len(chunk), good + len(table)
        if len(table) or not (skipped or rows.malformed):
            yield table
    if skipped := skipped + rows.malformed:
        count = f"{skipped:,} bad row{'s' * (skipped > 1)}"
        if not good:
            raise InputError(f"{rows.name}: no row could be read, and it has {count}: {first_fault}")
        log.warning(f"{rows.name}: skipped {count}")


def note_missing(faults: Faults, name: str, expected: str, values: pa.Array) -> None:
    """Note the cells that gave no value."""
    if values.null_count:
        faults.append(BadCells(name, expected, values.is_null()))


def note_unread(faults: Faults, name: str, expected: str, column: pa.Array, values: pa.Array) -> None:
    """Note the cells that are filled, and yet gave no value."""
    if values.null_count > column.null_count:
        unread = values.is_null()
        filled = pc.invert(cells.is_missing(column.filter(unread)))
        faults.append(BadCells(name, expected, pc.replace_with_mask(unread, unread, filled)))


def _cause(rows: RowSource, chunk: pa.RecordBatch, row: int, faults: Faults) -> str:
    name, expected, _ = next(fault for fault in faults if fault.mask[row].as_py())
    cell = chunk[name][row : row + 1]
    text = (str(cell[0].as_py()) if pa.types.is_nested(cell.type) else cells.as_text(cell)[0].as_py()) or ""
    if not text.strip():
        return f"{rows.heading(name)!r} is empty"
    if expected == NEEDS_YEAR:
        return f"{text[:80]!r} has no year; give the first row's with --year"
    return f"{text[:80]!r} in column {rows.heading(name)!r} is not {expected}"
