"""Arrow columns as the numbers of a frame, and back."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from knockon.engine.arrays import Floats, Integers
from knockon.pmml.reading.datatypes import ABSENT, CALENDAR, SYMBOLIC, Field, Input, Symbols
from knockon.pmml.running.cells import cell_reader, cell_writer
from knockon.sources.cells import is_number, is_text

_ARROW_TYPES = {
    **{"double": pa.float64(), "float": pa.float64(), "boolean": pa.bool_(), "string": pa.string()},
    **{"date": pa.date32(), "dateTime": pa.timestamp("us"), "time": pa.time64("us")},
}


def read_column(column: pa.ChunkedArray, field: Input, symbols: Symbols) -> Floats:
    """Arrow converts plain numbers. Any other cell is read as in a single row, each distinct one once."""
    if field.is_number and (is_number(column.type) or is_text(column.type)):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            column[:64].cast(pa.float64(), safe=False)  # Arrow is slow to fail on a long column.
            numbers = column.cast(pa.float64(), safe=False)
            return np.asarray((numbers.fill_null(ABSENT) if numbers.null_count else numbers).to_numpy())
    cells, places = distinct(column)
    read = cell_reader(field)
    return np.array([read(cell, symbols) for cell in cells], np.float64).take(places)


def distinct(column: pa.ChunkedArray) -> tuple[list[object], Integers]:
    """The distinct cells, None among them, and each row's place in that list."""
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        return column.to_pylist(), np.arange(len(column))
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    coded = column.combine_chunks().dictionary_encode()
    return [*coded.dictionary.to_pylist(), None], coded.indices.fill_null(len(coded.dictionary)).to_numpy()


def arrow_type(data_type: str, item_type: str = "string") -> pa.DataType:
    return pa.list_(arrow_type(item_type)) if data_type == "list" else _ARROW_TYPES.get(data_type, pa.int64())


def write_column(numbers: Floats, field: Field, symbols: Symbols) -> pa.Array:
    data_type, missing = field.data_type, np.isnan(numbers)
    mask = missing if missing.any() else None
    if (write := cell_writer(data_type)) is None:
        return pa.array(numbers, mask=mask)
    known = numbers if mask is None else np.where(missing, 0, numbers)
    if data_type not in (*SYMBOLIC, *CALENDAR):
        return pa.array(known != 0 if data_type == "boolean" else known.astype(np.int64), mask=mask)
    coded = pa.array(known, mask=mask).dictionary_encode()
    values = [write(symbols, number) for number in coded.dictionary.to_pylist()]
    return pa.array(values, arrow_type(data_type, field.item_type)).take(coded.indices)
