"""CSV and TSV. Cells stay text, and an empty one is null."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from knockon.core.errors import InputError
from knockon.sources.files.delimited_layout import MAX_ROW_BYTES, find_layout
from knockon.sources.files.rows import RowSource
from knockon.sources.files.unpack import NOT_UTF8, Unpacked
from knockon.sources.options import ReadOptions

_TOO_LONG = f"a quote is not closed, or the row is longer than {MAX_ROW_BYTES >> 20} MiB"


def open_rows(file: Unpacked, options: ReadOptions) -> RowSource:
    return DelimitedRows(file, options.skip_bad_rows)


class DelimitedRows(RowSource):
    """Arrow splits the rows. It counts no lines, so Python's reader goes over the file to place an error."""

    is_delimited = True

    def __init__(self, file: Unpacked, skip_bad_rows: bool) -> None:
        self.name = file.name
        self._file = file
        self._skip_bad_rows = skip_bad_rows
        self._layout = layout = find_layout(file)
        self.decimal_comma = layout.decimal_comma
        self._spaced = len(layout.header) > 1 and all(name[:1] == " " for name in layout.header[1:])
        self._names = [name.strip() or f"column{index}" for index, name in enumerate(layout.header, 1)]
        named = self._names if layout.header[-1].strip() else self._names[:-1]
        self.schema = pa.schema([(name, pa.string()) for name in named])

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        left_out: Counter[str] = Counter()
        if self._layout.data_offset >= self._file.path.stat().st_size:
            return
        places = [str(self._names.index(name)) for name in columns]  # as two names may be the same
        last, last_cell = str(len(self._names) - 1), None
        try:
            for batch in self._open([*dict.fromkeys([*places, last])], left_out):
                if len(batch):
                    last_cell = batch.column(last)[-1].as_py()
                    cells = [self._trimmed(batch.column(place)) for place in places]
                    yield pa.Table.from_arrays(cells, names=list(columns))
        except pa.ArrowInvalid as error:
            self._raise_first_fault()
            raise InputError(f"{self.name}: {error}") from error
        self.malformed = left_out["malformed"]
        if last_cell and re.search("[\r\n]", last_cell):  # Arrow lets an open quote swallow the rest
            self._raise_first_fault()

    def locate(self, row: int) -> str:
        width = len(self._names)
        lines = (line for line, cells in self._records(strict=False) if max(len(cells), 1) == width)
        return f"line {next(islice(lines, row, None), '?')}"

    def _open(self, columns: list[str], left_out: Counter[str]) -> Any:
        stream = pa.OSFile(str(self._file.path))
        stream.seek(self._layout.data_offset)
        places = list(map(str, range(len(self._names))))
        return pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(column_names=places, block_size=MAX_ROW_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=self._layout.separator,
                newlines_in_values=True,
                ignore_empty_lines=len(self._names) > 1,  # with one column, that is a missing value
                invalid_row_handler=partial(self._on_wrong_width, left_out),
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(columns, pa.string()),
                include_columns=columns,
                null_values=["", " "] if self._spaced else [""],
                strings_can_be_null=True,
            ),
        )

    def _on_wrong_width(self, left_out: Counter[str], row: Any) -> str:
        if not row.text.replace(self._layout.separator, "").strip():
            left_out["blank"] += 1
            return "skip"
        if "\n" in row.text or not self._skips:
            return "error"
        if self.skipped is not None:
            self.skipped.append((row.number - 1 - left_out.total(), row.text))
        left_out["malformed"] += 1
        return "skip"

    @property
    def _skips(self) -> bool:
        return self._skip_bad_rows or self.skipped is not None

    def _trimmed(self, cells: pa.Array) -> pa.Array:
        return pc.utf8_trim(pc.utf8_ltrim(cells, " "), '"') if self._spaced else cells

    def _records(self, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Each record below the header, with its first line."""
        with self._file.path.open(encoding="utf-8", errors="surrogateescape", newline="") as text:
            above = self._layout.header_line
            reader = csv.reader(islice(text, above, None), delimiter=self._layout.separator, strict=strict)
            line = above + 1
            try:
                for cells in reader:
                    yield line, cells
                    line = above + reader.line_num + 1
            except csv.Error as error:
                raise InputError(f"{self.name}, line {line}: {_TOO_LONG} ({error})") from error

    def _raise_first_fault(self) -> None:
        width = len(self._names)
        for line, cells in self._records(strict=True):
            text = "".join(cells)
            if re.search("[\udc80-\udcff]", text):
                raise InputError(f"{self.name}, line {line}: {NOT_UTF8}")
            if len(text.encode()) + len(cells) > MAX_ROW_BYTES:
                raise InputError(f"{self.name}, line {line}: {_TOO_LONG}")
            if len(cells) != width and text.strip() and ("\n" in text or not self._skips):
                shown = self._layout.separator.join(cells)[:80]
                raise InputError(
                    f"{self.name}, line {line}: {shown!r} has {len(cells)} of the header's {width} cells"
                    if len(cells) < width
                    else f"{self.name}, line {line}: {shown!r} has more cells than the header's {width}"
                )
