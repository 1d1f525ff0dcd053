"""The body of a Prometheus remote write 1.0 request: protobuf, in snappy's block format.

WriteRequest { repeated TimeSeries timeseries = 1 }
TimeSeries   { repeated Label labels = 1; repeated Sample samples = 2 }
Label        { string name = 1; string value = 2 }
Sample       { double value = 1; int64 timestamp = 2 }
"""

import struct
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import pyarrow as pa

from knockon.core.errors import InputError

MAX_WRITE_BYTES = 32 << 20  # before and after decompression
NAME_LABEL = "__name__"

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_FIRST_MESSAGE, _SECOND_MESSAGE = 1 << 3 | _BYTES, 2 << 3 | _BYTES
_VALUE, _TIMESTAMP = 1 << 3 | _FIXED64, 2 << 3 | _VARINT


class TimeSeries(NamedTuple):
    labels: dict[str, str]
    points: list[tuple[float, float]]  # seconds since the epoch, and the value


def read_series(body: bytes, is_wanted: Callable[[str], bool]) -> list[TimeSeries]:
    """The series whose metric's name is wanted. The others, which are most, are read only up to that name."""
    try:
        size, _ = _varint(body, 0)
        if size > MAX_WRITE_BYTES:
            raise InputError(f"it decompresses to {size:,} bytes, and the limit is {MAX_WRITE_BYTES:,}")
        request = pa.decompress(body, size, codec="snappy", asbytes=True)
        read_label = cache(partial(_label, is_wanted=is_wanted))  # The same few recur throughout a request.
        series = (_series(value, read_label) for key, value in _fields(request) if key == _FIRST_MESSAGE)
        return [each for each in series if each]
    except (OSError, ValueError) as error:
        raise InputError(f"the body is not a remote write 1.0 request: {error}") from error


def _label(message: bytes, is_wanted: Callable[[str], bool]) -> tuple[str, str] | None:
    """None for the name of a metric that is not wanted."""
    label = dict(_fields(message))
    name, text = label.get(_FIRST_MESSAGE, b"").decode(), label.get(_SECOND_MESSAGE, b"").decode()
    return None if name == NAME_LABEL and not is_wanted(text) else (name, text)


def _series(message: bytes, read_label: Callable[[bytes], tuple[str, str] | None]) -> TimeSeries | None:
    labels, points = {}, []
    for key, value in _fields(message):
        if key == _FIRST_MESSAGE:
            if (label := read_label(value)) is None:
                return None
            labels[label[0]] = label[1]
        elif key == _SECOND_MESSAGE:
            # A field that is zero is left out.
            sample = dict(_fields(value))
            milliseconds, _ = _varint(sample.get(_TIMESTAMP, b"\0"), 0)
            (number,) = struct.unpack("<d", sample.get(_VALUE, bytes(8)))
            points.append((milliseconds / 1000, number))
    return TimeSeries(labels, points) if NAME_LABEL in labels else None


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """Each field's key, which joins its number and its wire type, with its bytes."""
    end = 0
    while end < len(message):
        key, start = _varint(message, end)
        wire_type = key & 7
        if wire_type == _BYTES:
            size, start = _varint(message, start)
            end = start + size
        elif wire_type == _VARINT:
            _, end = _varint(message, start)
        elif wire_type in (_FIXED64, _FIXED32):
            end = start + (8 if wire_type == _FIXED64 else 4)
        else:
            raise ValueError(f"a field has the unknown wire type {wire_type}")
        if end > len(message):
            raise ValueError("a field runs past the end of its message")
        yield key, message[start:end]


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """A number of up to 64 bits, and where it ends."""
    if start < len(data) and data[start] < 0x80:
        return data[start], start + 1
    number = 0
    for index, byte in enumerate(data[start : start + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, start + index + 1
    raise ValueError("a number is cut short or too long")
