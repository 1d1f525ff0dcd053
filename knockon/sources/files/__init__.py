"""A user's file as batches of rows, whatever its format. Nothing is interpreted here.

To add a format, write a module with `open_rows(file, options) -> RowSource`, and list it in `FORMATS`.
"""

import re
from collections import Counter
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from knockon.core.errors import InputError
from knockon.sources.exports import log_patterns
from knockon.sources.files.rows import RowSource, TableRows
from knockon.sources.files.unpack import NOT_UTF8, Unpacked
from knockon.sources.options import ReadOptions


class FileFormat(NamedTuple):
    module: str  # imported only when a file needs it
    suffixes: tuple[str, ...]
    signature: bytes  # a regular expression for the start of a file that has none of the suffixes


FORMATS = (
    FileFormat("parquet", (".parquet", ".pq"), rb"PAR1\x15"),
    FileFormat("spreadsheet", (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    FileFormat("json", (".json", ".jsonl", ".ndjson"), rb"\{|\[\s*[{\]]"),
    FileFormat("delimited", (".csv", ".tsv"), rb""),
)

_drained = cache(Unpacked)  # a pipe gives its bytes once, and a command may open its source twice


def open_rows(
    source: str | Path | pa.Table, options: ReadOptions | None = None, allow_repeated_names: bool = False
) -> RowSource:
    """The rows of a file, or of anything that Arrow can make a table of."""
    if not isinstance(source, str | Path):
        return TableRows(pa.table(source))
    options = options or ReadOptions()
    file = (Unpacked if Path(source).is_file() else _drained)(Path(source), options.encoding)
    rows: RowSource = import_module(f"{__name__}.{_format(file, options)}").open_rows(file, options)
    for name, count in Counter(rows.schema.names).items():
        if count > 1 and not allow_repeated_names:
            raise InputError(f"{source}: two columns are named {name!r}")
    return rows


def _format(file: Unpacked, options: ReadOptions) -> str:
    start = file.head(4096).lstrip()
    if not start:
        raise InputError(f"{file.name}: the file is empty")
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{file.name}: {NOT_UTF8}")
    named = next((form.module for form in FORMATS if file.suffix in form.suffixes), None)
    if options.pattern or (not named and log_patterns(start.decode(errors="replace"))):
        return "log"
    signed = next(form.module for form in FORMATS if re.match(form.signature, start))
    return signed if signed in ("parquet", "spreadsheet") else named or signed
