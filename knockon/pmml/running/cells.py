"""A caller's values as the numbers of a frame, and back, one cell at a time."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from knockon.pmml.reading.datatypes import (
    ABSENT,
    UNREADABLE,
    Decoder,
    Input,
    Symbols,
    decoder,
    to_number,
    to_text,
)

Reader = Callable[[Any, Symbols], float]

_COLLECTIONS = (list, tuple, set, frozenset)


def cell_reader(field: Input) -> Reader:
    """Reads a cell by the field's type."""
    data_type, missing_texts = field.data_type, field.missing_texts

    def read_text(cell: Any, symbols: Symbols) -> float:
        if cell is None:
            return ABSENT
        if type(cell) is not str:
            if isinstance(cell, float) and cell.is_integer() and str(cell) not in symbols:
                cell = int(cell)  # A data frame turns codes into floats as soon as one is missing.
            elif isinstance(cell, list | dict | tuple) or (isinstance(cell, float) and math.isnan(cell)):
                return math.nan if isinstance(cell, float) else UNREADABLE
            cell = to_text(cell)
        return symbols.code(cell)

    def read_basket(cell: Any, symbols: Symbols) -> float:
        if isinstance(cell, str) and cell.lstrip().startswith("["):
            with suppress(ValueError, RecursionError):
                cell = json.loads(cell)
        if cell is None:
            return ABSENT
        items = cell if isinstance(cell, _COLLECTIONS) else [cell]
        return symbols.code(tuple(map(to_text, items)))

    def read_other(cell: Any, symbols: Symbols) -> float:
        if cell is None or (isinstance(cell, str) and (cell in missing_texts or not cell.strip())):
            return ABSENT
        try:
            return to_number(cell, data_type)
        except (ValueError, OverflowError):
            return UNREADABLE

    def read_number(cell: Any, symbols: Symbols) -> float:
        if type(cell) is float:
            return cell
        if type(cell) is int or (type(cell) is str and "_" not in cell):
            try:
                return float(cell)
            except (ValueError, OverflowError):
                pass
        return read_other(cell, symbols)

    return {"string": read_text, "list": read_basket}.get(
        data_type, read_number if field.is_number else read_other
    )


def cell_writer(data_type: str) -> Decoder | None:
    """Turns a number that is not missing into what the caller gets. None if that is the number itself."""
    if data_type == "list":
        return lambda symbols, number: _as_list(symbols.symbol(number))
    return None if data_type in ("double", "float") else decoder(data_type)


def _as_list(value: Any) -> Any:
    return [_as_list(item) for item in value] if isinstance(value, tuple) else value
