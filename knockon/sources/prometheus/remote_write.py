"""The body of a Prometheus remote write 1.0 request: protobuf, in snappy's block format."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa

from knockon.core.errors import InputError
from knockon.core.events import Labels
from knockon.sources.prometheus.settings import NAME_LABEL

MAX_WRITE_BYTES = 32 << 20  # before and after decompression

_SCHEMA = """
name: "remote_write.proto" syntax: "proto3"
message_type {
  name: "WriteRequest"
  field { name: "timeseries" number: 1 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: "TimeSeries" }
}
message_type {
  name: "TimeSeries"
  field { name: "labels" number: 1 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: "Label" }
  field { name: "samples" number: 2 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: "Sample" }
}
message_type {
  name: "Label"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type: TYPE_STRING }
}
message_type {
  name: "Sample"
  field { name: "value" number: 1 type: TYPE_DOUBLE }
  field { name: "timestamp" number: 2 type: TYPE_INT64 }
}
"""


class TimeSeries(NamedTuple):
    labels: Labels
    points: list[tuple[float, float]]  # seconds since the epoch, and the value


def read_series(body: bytes, is_wanted: Callable[[str], bool]) -> list[TimeSeries]:
    """The series whose metric's name is wanted. The others, which are most, are read only up to that name."""
    from google.protobuf.message import DecodeError  # A server that gets no remote write never loads it.

    try:
        if (size := _decompressed_size(body)) > MAX_WRITE_BYTES:
            raise InputError(f"it decompresses to {size:,} bytes, and the limit is {MAX_WRITE_BYTES:,}")
        request = _request_class().FromString(pa.decompress(body, size, codec="snappy", asbytes=True))
    except (OSError, ValueError, DecodeError) as error:
        raise InputError(f"the body is not a remote write 1.0 request: {error}") from error
    found, is_wanted = [], cache(is_wanted)
    for series in request.timeseries:
        for label in series.labels:
            if label.name == NAME_LABEL:
                if is_wanted(label.value):
                    points = [(sample.timestamp / 1000, sample.value) for sample in series.samples]
                    found.append(TimeSeries({each.name: each.value for each in series.labels}, points))
                break
    return found


@cache
def _request_class() -> Any:
    from google.protobuf import descriptor_pb2, message_factory, text_format

    schema = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([schema])["WriteRequest"]


def _decompressed_size(body: bytes) -> int:
    """Arrow must be told it. A snappy block opens with it, seven bits a byte, the lowest first."""
    size = 0
    for index, byte in enumerate(body[:5]):
        size |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return size
    raise ValueError("it does not open as a snappy block does")
