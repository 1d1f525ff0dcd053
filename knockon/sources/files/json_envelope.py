"""The rows inside an API's answers or saved webhooks, such as `{"data": {"alerts": [...]}}`."""

import mmap
import re
from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse, islice
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Raw

from knockon.sources.columns import EVENT_NAMES, find_column
from knockon.sources.files.json_shape import MAX_DEPTH, column_names
from knockon.sources.files.unpack import Unpacked

Keys = tuple[str, ...]

_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_LIST = msgspec.json.Decoder(list[Raw])
_BLOCK_ROWS = 4096
_ONE_ROW_A_LINE = bytes.maketrans(b"\n\0", b" \n")
_PAGED = ("alerts", "items", "incidents", "AlarmHistoryItems", "data", "result", "results", "hits")
_TIMES = [name for names in EVENT_NAMES["time"] for name in names]


def enveloped_rows(file: Unpacked, by_line: bool) -> Unpacked | None:
    """The rows, one a line, if the file's objects only hold lists of them. A broken line stays broken."""
    with file.path.open("rb") as stream:
        try:
            whole = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            texts = filterfalse(bytes.isspace, stream) if by_line else iter(_values(whole))
            firsts = list(islice(texts, 2))
            keys = _keys_to_rows(_OBJECT.decode(firsts[0]))
        except (ValueError, RecursionError, IndexError):  # reading it as plain JSON will say where
            return None
        # Several objects may as well be rows that each have a list, unless they are plainly an API's pages.
        if not keys or (len(firsts) > 1 and keys[-1] not in _PAGED):
            return None
        return file.converted(_lines(chain(firsts, texts), keys))


def _values(text: mmap.mmap) -> list[Any]:
    """The objects in one list, or one after another."""
    return _LIST.decode(text) if re.match(rb"\s*\[", text) else msgspec.json.Decoder(Raw).decode_lines(text)


def _keys_to_rows(envelope: dict[str, Raw]) -> Keys:
    plain: list[str] = []
    found = list(_lists_with_times(envelope, (), plain))
    # Whatever saved a webhook may have added the time at which it came.
    alerts = [keys for keys, row in found if keys[-1] == "alerts" and "startsAt" in row]
    return alerts[0] if alerts else found[0][0] if len(found) == 1 and not find_column(_TIMES, plain) else ()


def _lists_with_times(
    members: dict[str, Raw], path: Keys, plain: list[str]
) -> Iterator[tuple[Keys, dict[str, Any]]]:
    """Each such list's keys and first row. The keys of plain values go to `plain`."""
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


def _lines(texts: Iterable[Any], keys: Keys) -> Iterator[bytes]:
    shape: Any = list[Raw]
    for key in reversed(keys):
        shape = msgspec.defstruct("Envelope", [("inner", shape)], rename={"inner": key}, gc=False)
    decode, rows_of = msgspec.json.Decoder(shape).decode, attrgetter(".".join(["inner"] * len(keys)))
    waiting: list[Any] = []
    for text in texts:
        try:
            waiting += rows_of(decode(text))
        except (ValueError, RecursionError):
            waiting.append(b"?")
        if len(waiting) >= _BLOCK_ROWS:
            yield from _blocks(waiting)
            waiting = []
    yield from _blocks(waiting)


def _blocks(rows: list[Any]) -> Iterator[bytes]:
    for first in range(0, len(rows), _BLOCK_ROWS):
        # JSON has no NUL, and has a newline only where a space will do.
        yield b"\0".join([*rows[first : first + _BLOCK_ROWS], b""]).translate(_ONE_ROW_A_LINE)
