"""A user's file as batches of rows, whatever its format. Nothing is interpreted here."""

from collections import Counter
from functools import cache
from pathlib import Path

from knockon.core.errors import InputError
from knockon.sources.files.rows import Rows
from knockon.sources.files.unpack import Unpacked

_SUFFIXES = {
    **dict.fromkeys((".csv", ".tsv"), "delimited"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}

_drained = cache(Unpacked)  # a pipe gives its bytes once, and a command may open its source twice


def open_rows(path: str | Path, skip_bad_rows: bool = False) -> Rows:
    rows = _open(Unpacked(Path(path)) if Path(path).is_file() else _drained(Path(path)), skip_bad_rows)
    for name, count in Counter(rows.schema.names).items():
        if count > 1:
            raise InputError(f"{path}: two columns are named {name!r}")
    return rows


def _open(file: Unpacked, skip_bad_rows: bool) -> Rows:
    start = file.head(4096).lstrip()
    if not start:
        raise InputError(f"{file.name}: the file is empty")
    form = _SUFFIXES.get(file.suffix)
    if form == "parquet" or start.startswith(b"PAR1\x15"):
        from knockon.sources.files.parquet import ParquetRows

        return ParquetRows(file)
    if form == "json" or (form is None and start.startswith((b"[", b"{"))):
        from knockon.sources.files.json import JsonRows

        return JsonRows(file, skip_bad_rows)
    from knockon.sources.files.delimited import DelimitedRows

    return DelimitedRows(file, skip_bad_rows)
