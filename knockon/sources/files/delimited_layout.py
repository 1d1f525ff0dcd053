"""Where the table is in a delimited file: its separator, and its header below any title."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from knockon.core.errors import InputError
from knockon.sources.columns import is_usual
from knockon.sources.exports import UNNAMED_LAST_COLUMN
from knockon.sources.files.unpack import NOT_UTF8, Unpacked

MAX_ROW_BYTES = 1 << 20
MAX_ROWS_ABOVE = 60

_ROWS_SEARCHED = 2 * MAX_ROWS_ABOVE + 2  # so that a table's own rows can outnumber those above it
_DECIMAL_COMMA = re.compile(r'(?:^|;)[" ]*[-+]?\d[\d.\xa0\u202f ]{0,20},\d+[" ]*(?:;|\r?$)', re.MULTILINE)
_VALUE = re.compile(r"\s*[-+]?\d[\d\W]*(?:T\d.*)?")

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))  # Python has no setting for one reader


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]  # as wide as the rows below it
    header_line: int  # its last, from 1
    data_offset: int
    decimal_comma: bool


def find_layout(file: Unpacked) -> Layout:
    head = file.head(MAX_ROW_BYTES)
    if head.startswith(b"\x1f\x8b"):
        raise InputError(f"{file.name}: {NOT_UTF8}")
    text = io.TextIOWrapper(io.BytesIO(head), "utf-8", "surrogateescape", newline="")
    lines = list(islice(text, 2 * _ROWS_SEARCHED))
    top = "".join(lines)
    readings = {mark: list(_records(lines, mark)) for mark in ",\t;|" if mark in top or mark == ","}
    separator = max(readings, key=lambda mark: _usual_width(cells for _, cells in readings[mark]))
    records = readings[separator]
    if not records:
        raise InputError(f"{file.name}: no header with column names was found")
    _, width = _usual_width(cells for _, cells in records)
    line, header = _header(records, width)
    if re.search("[\udc80-\udcff\0]", "".join(header)):
        raise InputError(f"{file.name}, line {line}: {NOT_UTF8}")
    below = [cells for number, cells in records if number > line]
    if header[-1] in UNNAMED_LAST_COLUMN and width == len(header) + 1:
        header = [*header, UNNAMED_LAST_COLUMN[header[-1]]]
    # A separator may end the rows and not the header, or the header and not the rows.
    if below and not any(cell.strip() for cells in (header, *below) for cell in cells[len(below[0]) :]):
        header = header[: len(below[0])]
    if below and all(len(cells) == len(header) + 1 and not cells[-1].strip() for cells in below):
        header = [*header, ""]
    offset = len("".join(lines[:line]).encode(errors="surrogateescape"))
    decimal_comma = separator == ";" and bool(_DECIMAL_COMMA.search(head.decode(errors="replace")))
    return Layout(separator, header, line, offset, decimal_comma)


def _records(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader((line.lstrip("\ufeff") for line in lines), delimiter=separator)
    with suppress(csv.Error):
        for cells in islice(reader, _ROWS_SEARCHED):
            if _filled(cells):
                yield reader.line_num, cells


def _usual_width(rows: Iterable[list[str]]) -> tuple[int, int]:
    """How many rows have the commonest width above 1, and that width."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _header(records: list[tuple[int, list[str]]], width: int) -> tuple[int, list[str]]:
    """The most header-like of the rows down to the first full one."""
    full = max(_filled(cells) for _, cells in records if len(cells) == width)
    last = next(index for index, (_, cells) in enumerate(records) if _filled(cells[1:]) >= full - 1)

    def likeness(record: tuple[int, list[str]]) -> tuple[bool, bool, int, bool]:
        cells = record[1]
        only_words = not any(_VALUE.fullmatch(cell) for cell in cells)
        mostly_filled = 2 * _filled(cells) > full or record is records[last]
        return mostly_filled, only_words, sum(map(is_usual, cells)), len(cells) == width

    return max(records[: last + 1], key=likeness)


def _filled(cells: list[str]) -> int:
    return len(list(filter(str.strip, cells)))
