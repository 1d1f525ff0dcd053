"""One row into a frame, and its results out of it.

A loop over the fields would take longer than a small model does, so reading and writing are generated as one
expression each, as `dataclasses` writes an `__init__`. No text of the model goes into their source.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import msgspec

from knockon.pmml.reading.datatypes import SYMBOLIC, Field, Input, Symbols
from knockon.pmml.running.cells import cell_reader, cell_writer

Row = Mapping[str, Any]

UNUSUAL = (KeyError, TypeError, ValueError, struct.error, msgspec.ValidationError)
"""What `put_usual` raises for a row that has to be read cell by cell."""


class RowLayout:
    def __init__(self, inputs: Sequence[Input], results: Mapping[Field, int], symbols: Symbols) -> None:
        """`results` gives each one's slot. The inputs are in the first slots."""
        self._pack = struct.Struct(f"{len(inputs)}d").pack_into
        self._readers = [(field.name, cell_reader(field)) for field in inputs]
        self.put_usual = _reader_of_usual_rows(inputs, self._pack, symbols)
        self.take_results = _writer_of_results(results, symbols)

    def put_any(self, frame: memoryview, row: Row, symbols: Symbols) -> None:
        cell_of = row.get
        self._pack(frame, 0, *[read(cell_of(name), symbols) for name, read in self._readers])


def _reader_of_usual_rows(
    inputs: Sequence[Input], pack: Callable[..., None], symbols: Symbols
) -> Callable[[memoryview, Row], None]:
    """For a row with no missing value, and no text that the model has not heard of."""
    names: dict[str, Any] = {"pack": pack, "codes": symbols.text_codes()}
    cells, numbers = [], {}
    for at, field in enumerate(inputs):
        names[f"name{at}"], cell = field.name, f"row[name{at}]"
        if field.is_number:
            numbers[at] = cell
        elif field.data_type in SYMBOLIC:
            cell = f"codes[{cell}]" if field.data_type == "string" else "None"  # No basket is usual.
        else:
            names[f"read{at}"], cell = cell_reader(field), f"read{at}({cell}, None)"
        cells.append(cell)
    source = f"pack(frame, 0, {', '.join(cells)})"
    if len(numbers) == len(inputs) > 1:
        names["fetch"], source = itemgetter(*(field.name for field in inputs)), "pack(frame, 0, *fetch(row))"
    if numbers:
        names["parse"], given = _number_parser(len(numbers)), list(numbers.values())
        for place, at in enumerate(numbers):
            cells[at] = f"parsed.n{place}"
        spelled = f"(parsed := parse(({', '.join(given)},))) and pack(frame, 0, {', '.join(cells)})"
        source = f"{source} if type({given[0]}) is not str else {spelled}"
    return eval(f"lambda frame, row: {source}", names)  # type: ignore[no-any-return]


def _number_parser(count: int) -> Callable[[tuple[Any, ...]], Any]:
    """msgspec reads a long number in a quarter of the time that `float` takes."""
    numbers = msgspec.defstruct("Numbers", [(f"n{at}", float) for at in range(count)], array_like=True)

    def parse(cells: tuple[Any, ...]) -> Any:
        if "-0" in cells:
            raise ValueError("msgspec would drop its sign")
        return msgspec.convert(cells, numbers, strict=False)

    return parse


def _writer_of_results(
    results: Mapping[Field, int], symbols: Symbols
) -> Callable[[memoryview, Symbols], dict[str, Any]]:
    names: dict[str, Any] = {"known": {code: text for text, code in symbols.text_codes().items()}.get}
    entries = []
    for at, (field, slot) in enumerate(results.items()):
        names[f"name{at}"], names[f"write{at}"] = field.name, (write := cell_writer(field.data_type))
        value = f"write{at}(symbols, number)" if write else "number"
        if field.data_type == "string":  # A text of the model's own needs no call in Python.
            value = f"known(number) or {value}"
        entries.append(f"name{at}: {value} if (number := frame[{slot}]) == number else None")
    return eval(f"lambda frame, symbols: {{{', '.join(entries)}}}", names)  # type: ignore[no-any-return]
