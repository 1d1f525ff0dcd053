"""The rows inside an API's answers or saved webhooks, such as `{"data": {"alerts": [...]}}`."""

import mmap
import re
from collections.abc import Iterator
from itertools import chain, filterfalse, islice
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Raw

from knockon.core.errors import InputError
from knockon.sources.columns import EVENT_NAMES, find_column
from knockon.sources.files.json_faults import find_fault
from knockon.sources.files.json_shape import MAX_DEPTH, column_names
from knockon.sources.files.unpack import Unpacked

Keys = tuple[str, ...]

_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_LIST = msgspec.json.Decoder(list[Raw])
_BLOCK_PAGES, _BLOCK_ROWS = 256, 4096
_PAGED = ("alerts", "items", "incidents", "AlarmHistoryItems", "data", "result", "results", "hits")
_LOOKS_PAGED = re.compile(rf'\s*\{{[^[]*"({"|".join(_PAGED)})": ?\['.encode())
_TIMES = [name for names in EVENT_NAMES["time"] for name in names]


def enveloped_rows(file: Unpacked, by_line: bool) -> Unpacked | None:
    """The rows, one a line, if the file's objects only hold lists of them. A broken line stays broken."""
    with file.path.open("rb") as stream:
        keys: Keys = ()
        has_rows, empty_pages = False, 0
        try:
            whole = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            texts = filterfalse(bytes.isspace, stream) if by_line else iter(_values(whole))
            for first in texts:
                keys, has_rows = _keys_to_rows(_OBJECT.decode(first))
                if has_rows or not keys:
                    break
                empty_pages += 1
        except (ValueError, RecursionError) as error:
            # DuckDB forgives a NaN or a last comma, and would make one row of the whole answer.
            if file.suffix == ".json" and _LOOKS_PAGED.match(file.head(4096)):
                raise find_fault(file, by_line, str(error)) from error
            return None
        if keys and not has_rows:
            raise InputError(f"{file.name}: the list {'.'.join(keys)!r} is empty")
        second = list(islice(texts, 1))
        # Several objects may as well be rows that each have a list, unless they are plainly an API's pages.
        if not keys or ((second or empty_pages) and keys[-1] not in _PAGED):
            return None
        return file.converted(_lines(chain([first], second, texts), keys))


def _values(text: mmap.mmap) -> list[Any]:
    """The objects in one list, or one after another."""
    return _LIST.decode(text) if re.match(rb"\s*\[", text) else msgspec.json.Decoder(Raw).decode_lines(text)


def _keys_to_rows(envelope: dict[str, Raw]) -> tuple[Keys, bool]:
    """The keys that lead to its list of rows, if it has one, and whether there is a row in that list."""
    plain: list[str] = []
    lists = list(_lists_with_times(envelope, (), plain))
    # Whatever saved a webhook may have added the time at which it came.
    if alerts := [keys for keys, row in lists if keys[-1] == "alerts" and "startsAt" in row]:
        return alerts[0], True
    filled = [keys for keys, row in lists if row]
    found = filled or [keys for keys, _ in lists[:1]]
    return found[0] if len(found) == 1 and not find_column(_TIMES, plain) else (), bool(filled)


def _lists_with_times(
    members: dict[str, Raw], path: Keys, plain: list[str]
) -> Iterator[tuple[Keys, dict[str, Any]]]:
    """Each such list's keys and first row, if it has one. The keys of plain values go to `plain`."""
    for key, value in members.items():
        opening = bytes(memoryview(value)[:1])
        if opening == b"{" and len(path) < MAX_DEPTH:
            yield from _lists_with_times(_OBJECT.decode(value), (*path, key), plain)
        elif opening != b"[":
            plain.append(key)
        elif items := _LIST.decode(value):
            row = msgspec.json.decode(items[0])
            if isinstance(row, dict) and find_column(_TIMES, list(column_names(row))):
                yield (*path, key), row
        elif key in _PAGED:
            yield (*path, key), {}


def _lines(texts: Iterator[Any], keys: Keys) -> Iterator[bytes]:
    shape: Any = list[Raw]
    for key in reversed(keys):
        shape = msgspec.defstruct("Envelope", [("inner", shape)], rename={"inner": key}, gc=False)
    decode, rows_of = msgspec.json.Decoder(shape).decode, attrgetter(".".join(["inner"] * len(keys)))

    def rows_in(texts: list[Any]) -> list[Any]:
        try:
            return list(chain.from_iterable(map(rows_of, map(decode, texts))))
        except (ValueError, RecursionError):
            return [row for text in texts for row in rows_in([text])] if len(texts) > 1 else [b"?"]

    while some := list(islice(texts, _BLOCK_PAGES)):
        rows = rows_in(some)
        for first in range(0, len(rows), _BLOCK_ROWS):
            # JSON has no NUL, and has a newline only where a space will do.
            block = b"\0".join([*rows[first : first + _BLOCK_ROWS], b""])
            yield block.replace(b"\n", b" ").replace(b"\0", b"\n")
