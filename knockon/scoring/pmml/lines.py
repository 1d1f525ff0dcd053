"""Scoring lines of JSON as they arrive."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from knockon.core.errors import InputError
from knockon.scoring.pmml.model import Model

MAX_LINE_BYTES = 1 << 24


def score_lines(model: Model, lines: Iterable[bytes], keep: Sequence[str] = ()) -> Iterator[bytes]:
    """A line of JSON for each object. A bad line gets an error, and the others go on."""
    stream, decoder = model.stream(), msgspec.json.Decoder(dict[str, Any])
    nothing = dict.fromkeys(field.name for field in model.outputs)
    error, inputs = model.error_column, {field.name for field in model.inputs}
    for number, line in enumerate(lines, 1):
        row: dict[str, Any] = {}
        if not line.strip():
            continue
        if len(line) > MAX_LINE_BYTES:
            raise InputError(f"standard input, line {number}: it is longer than {MAX_LINE_BYTES >> 20} MiB")
        try:
            row = decoder.decode(line.removeprefix(b"\xef\xbb\xbf"))
            if row and inputs and inputs.isdisjoint(row):
                raise InputError(f"it has none of the model's inputs, such as {model.inputs[0].name!r}")
            results = stream.predict(row) | {error: None}
        except (ValueError, RecursionError) as failure:
            results = nothing | {error: f"line {number}: {failure}"}
        yield msgspec.json.encode({name: row.get(name) for name in keep} | results) + b"\n"
