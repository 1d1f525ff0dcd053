"""Rows on standard output, as a table, JSON or CSV. Each is printed as it comes."""

import sys
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa

from knockon.render.tables import ENCODINGS, terminal_safe, text_values
from knockon.sources.cells import is_number

_SLICE_ROWS = 1 << 14


def print_rows(rows: pa.Table | pa.RecordBatchReader, output_format: str) -> None:
    source = rows.to_batches() if isinstance(rows, pa.Table) else rows
    batches = (batch.slice(at, _SLICE_ROWS) for batch in source for at in range(0, len(batch), _SLICE_ROWS))
    # Nothing is printed until the first rows are in, so that an early error leaves no half result.
    first = next(batches, None) or pa.RecordBatch.from_pylist([], rows.schema)
    render = _table if output_format == "table" else ENCODINGS[output_format]
    sys.stdout.flush()
    on_terminal = sys.stdout.isatty()
    for piece in render(rows.schema, chain([first], batches)):
        if on_terminal:
            piece = "\n".join(map(terminal_safe, piece.decode().split("\n"))).encode()
        sys.stdout.buffer.write(piece)
    sys.stdout.buffer.flush()


def _table(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    """Columns are as wide as their widest cell so far, and numbers stand to the right."""
    names = [terminal_safe(name) for name in schema.names]
    to_right = [is_number(field.type) for field in schema]
    widths = list(map(_width, names))
    for index, batch in enumerate(batches):
        columns = list(map(_cells, batch.columns))
        widths = [max([width, *map(_width, cells)]) for width, cells in zip(widths, columns, strict=True)]
        heading = [] if index else [names, ["─" * width for width in widths]]
        lines = (
            "  ".join(map(_padded, row, widths, to_right)).rstrip() + "\n"
            for row in chain(heading, zip(*columns, strict=True))
        )
        yield "".join(lines).encode()


def _cells(column: pa.Array) -> list[str]:
    if pa.types.is_floating(column.type):
        return ["" if value is None else _rounded(value) for value in column.to_pylist()]
    return [terminal_safe(text or "") for text in text_values(column).to_pylist()]


def _rounded(value: float) -> str:
    return f"{value:.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.6g}"


def _padded(cell: str, width: int, to_right: bool) -> str:
    padding = " " * (width - _width(cell))
    return padding + cell if to_right else cell + padding


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(sign) in "WF") - bool(unicodedata.combining(sign)) for sign in text
    )
