"""Scoring lines of JSON as they arrive. Their keys are understood as a file's columns are."""

import functools
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import msgspec

from knockon.core.errors import InputError
from knockon.pmml.model import Model
from knockon.pmml.running.names import match_names
from knockon.sources.columns import distinct_names, find_roles

MAX_LINE_BYTES = 1 << 24


def score_lines(model: Model, source: BinaryIO, keep: Sequence[str] = ()) -> Iterator[bytes]:
    """A line of JSON for each object. A bad line gets an error, and the others go on."""
    stream, decoder = model.stream(), msgspec.json.Decoder(dict[str, Any])
    names = distinct_names([*keep, *(field.name for field in model.outputs), model.error_column])
    keys_to_read = functools.lru_cache(16)(functools.partial(_keys_to_read, model))
    for number, line in _numbered_lines(source):
        row: dict[str, Any] = {}
        try:
            row = _flattened(decoder.decode(line))
            cells = {name: row[key] for name, key in keys_to_read(tuple(row)).items()}
            results = [*stream.predict(cells).values(), None]
        except (ValueError, RecursionError) as failure:
            results = [*[None] * len(model.outputs), f"line {number}: {failure}"]
        yield msgspec.json.encode(dict(zip(names, [*map(row.get, keep), *results], strict=True))) + b"\n"


def _numbered_lines(source: BinaryIO) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: source.readline(MAX_LINE_BYTES + len(b"\r\n")), b""), 1):
        if len(line.removesuffix(b"\n").removesuffix(b"\r")) > MAX_LINE_BYTES:
            raise InputError(f"standard input, line {number}: it is longer than {MAX_LINE_BYTES >> 20} MiB")
        if line := line.removeprefix(BOM_UTF8).strip():
            yield number, line


def _flattened(row: dict[str, Any]) -> dict[str, Any]:
    """With the members of inner objects too, under keys such as `labels.instance`."""
    if dict not in map(type, row.values()):
        return row
    inner = ((key, _flattened(value)) for key, value in row.items() if isinstance(value, dict))
    return {f"{outer}.{key}": value for outer, members in inner for key, value in members.items()} | row


def _keys_to_read(model: Model, keys: Sequence[str]) -> dict[str, str]:
    """The key for each input that has one, and for the host."""
    found = match_names(model.inputs, keys)
    if keys and model.inputs and not found:
        raise InputError(f"it has none of the model's inputs, such as {model.inputs[0].name!r}")
    host = find_roles(keys, {}, "standard input").get("host") if model.remembers else None
    return {"host": host} | found if host else found
