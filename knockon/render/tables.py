"""Rows as text that stays text: in a terminal, in JSON and in a spreadsheet."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice, pairwise
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.json import Encoder

from knockon.sources.cells import is_text
from knockon.sources.columns import distinct_names

# Control characters, and those that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_FORMULA = r"^(?:[=@+\-][\s\S]|[\t\r])"
_SIGNED_NUMBER = r"^[-+](?:[\d.]+(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"

Batch: TypeAlias = pa.Table | pa.RecordBatch


def terminal_safe(text: str) -> str:
    r"""
    >>> print(terminal_safe("red\x1b[31m\n"))
    red\x1b[31m\n
    """
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def json_rows(rows: Batch) -> list[dict[str, Any]]:
    """Values that JSON can hold: times in ISO form, and null for NaN and infinity."""
    names = distinct_names(rows.schema.names)
    return [dict(zip(names, row, strict=True)) for row in zip(*map(json_values, rows.columns), strict=True)]


def json_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    kind = column.type
    if pa.types.is_map(kind):
        chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        return [each for chunk in chunks if len(chunk) for each in _dicts(chunk)]
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        column = text_values(column)
    elif kind == pa.float32():
        column = column.cast(pa.string()).cast(pa.float64())  # 0.1, not 0.10000000149
    if pa.types.is_floating(kind):
        column = pc.if_else(pc.is_finite(column), column, None)
    values: list[Any] = column.to_pylist(maps_as_pydicts="lossy" if pa.types.is_nested(kind) else None)
    simple = column.type == pa.string() or pa.types.is_floating(kind) or pa.types.is_integer(kind)
    return values if simple else [_json_value(value) for value in values]


def text_values(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A column as text: times in ISO form, and nested values as JSON."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        text = column.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        text = pc.replace_substring(pc.replace_substring(text, ".000000", ""), " ", "T")
        return pc.binary_join_element_wise(text, "Z", "") if kind.tz else text
    if (
        pa.types.is_nested(kind)
        or pa.types.is_interval(kind)
        or pa.types.is_duration(kind)
        or kind == pa.binary()
    ):
        return pa.array(list(map(_as_text, json_values(column))), pa.string())
    return column.cast(pa.string())


def csv_bytes(rows: Batch, header: bool = True) -> bytes:
    """CSV, quoted only where needed. Text that a spreadsheet would run as a formula gets a leading `'`."""
    text = b""
    if header:
        names = pa.table([[name] for name in rows.schema.names], names=rows.schema.names)
        text = csv_bytes(names, header=False)
    if not len(rows):
        return text
    cells = [_csv_cells(column) for column in rows.columns]
    if len(cells) == 1:  # an empty line would not count as a row
        cells = [pc.if_else(pc.equal(cells[0], ""), '""', cells[0])]
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, ","), "\n", "")
    whole = lines.cast(pa.large_binary()).combine_chunks()
    joined = pc.binary_join(pa.LargeListArray.from_arrays([0, len(whole)], whole), pa.scalar(b"", whole.type))
    return text + bytes(joined[0].as_py())


def _csv(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    yield csv_bytes(schema.empty_table())
    yield from (csv_bytes(batch, header=False) for batch in batches)


def _json_lines(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    return (Encoder().encode_lines(json_rows(batch)) for batch in batches if len(batch))


def _json(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    yield b"["
    for index, lines in enumerate(_json_lines(schema, batches)):
        yield b",\n" * bool(index) + lines[:-1].replace(b"\n", b",\n")
    yield b"]\n"


ENCODINGS = {"csv": _csv, "json": _json, "jsonl": _json_lines}
"""Each turns a stream of batches into the pieces of a file."""


def _csv_cells(column: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    text = text_values(column).fill_null("")
    if is_text(column.type) or pa.types.is_nested(column.type):
        if pc.any(formula := pc.match_substring_regex(text, _FORMULA)).as_py():
            formula = pc.and_not(formula, pc.match_substring_regex(text, _SIGNED_NUMBER))
            text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
        if pc.any(special := pc.match_substring_regex(text, '[",;\t\r\n]')).as_py():
            quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
            text = pc.if_else(special, quoted, text)
    return text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])


def _dicts(maps: pa.MapArray) -> Iterator[dict[str, Any] | None]:
    """Arrow's own way is far slower, and keeps a server's other threads waiting."""
    ends = maps.offsets.to_pylist()
    keys, items = (each[ends[0] : ends[-1]] for each in (maps.keys, maps.items))
    pairs = zip(map(str, keys.to_pylist()), json_values(items), strict=True)
    for (start, stop), is_valid in zip(pairwise(ends), maps.is_valid().to_pylist(), strict=True):
        found = dict(islice(pairs, stop - start))
        yield found if is_valid else None


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _json_value(value: Any) -> Any:
    match value:
        case float():
            return value if math.isfinite(value) else None
        case None | str() | int():
            return value
        case Decimal():
            return int(value) if value == value.to_integral_value() else float(value)
        case pa.MonthDayNano():
            return (value.months * 30 + value.days) * 86400 + value.nanoseconds / 1e9
        case timedelta():
            return value.total_seconds()
        case date() | time():
            return value.isoformat().replace("+00:00", "Z")
        case dict():
            return {str(key): _json_value(inner) for key, inner in value.items()}
        case list() | tuple():
            return [_json_value(inner) for inner in value]
        case bytes():
            return value.decode(errors="backslashreplace")
    return str(value)
