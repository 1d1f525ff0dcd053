"""One row through a model.

In Python, reading a dict and building another take longer than a small model does. So two more steps do that
through Python's C interface. They leave any row that is out of the ordinary to `RowFrame.score`.
"""

import math
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from numba import types

from knockon.core.errors import InputError
from knockon.engine.arrays import Floats
from knockon.engine.kernels import kernel
from knockon.pmml.reading.datatypes import ABSENT, NUMERIC, Symbols
from knockon.pmml.running.cells import cell_reader, cell_writer
from knockon.pmml.running.host_memory import HostMemory
from knockon.pmml.running.interpreter import Instruction, Routine, StepData, step_kernel
from knockon.pmml.running.linked import LinkedModel

Row = Mapping[str, Any]

_OBJECT = types.intp  # the address of a Python object; 0 if the call that gives it failed
_list_item = types.ExternalFunction("PyList_GetItem", _OBJECT(_OBJECT, types.intp))
_dict_item = types.ExternalFunction("PyDict_GetItem", _OBJECT(_OBJECT, _OBJECT))
_set_dict_item = types.ExternalFunction("PyDict_SetItem", types.intc(_OBJECT, _OBJECT, _OBJECT))
_as_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(_OBJECT))
_failed = types.ExternalFunction("PyErr_Occurred", _OBJECT())
_clear_failure = types.ExternalFunction("PyErr_Clear", types.void())
_release = types.ExternalFunction("Py_DecRef", types.void(_OBJECT))
# What these give has to be released.
_type_of = types.ExternalFunction("PyObject_Type", _OBJECT(_OBJECT))
_call = types.ExternalFunction("PyObject_CallOneArg", _OBJECT(_OBJECT, _OBJECT))
_new_float = types.ExternalFunction("PyFloat_FromDouble", _OBJECT(types.float64))
_parse_float = types.ExternalFunction("PyFloat_FromString", _OBJECT(_OBJECT))


class UnusualRowError(Exception):
    """The row has to be read cell by cell in Python, which also says what is wrong with it."""


class RowFrame:
    """A frame for one row, which is used again and again."""

    def __init__(self, model: LinkedModel, first_row: Row) -> None:
        self._model, self._array = model, model.executable.new_frame(1)
        self._numbers: Any = self._array.reshape(-1).data
        self._pack = struct.Struct(f"{len(model.inputs)}d").pack_into
        self._readers = [(field.name, cell_reader(field)) for field in model.inputs]
        self._writers = [
            (field.name, slot, cell_writer(field.data_type))
            for field, slot in zip(model.outputs, model.result_slots, strict=False)
        ]
        self.no_results = dict.fromkeys(field.name for field in model.outputs)
        self.row_and_results: list[Any] = [None, None]
        self.run: Callable[[], None] | None = None
        """Fills the results from the row, or raises UnusualRowError. Not every model has it."""
        self._read: Callable[[], None] | None = None
        self._objects: list[object] = []  # The steps hold only their addresses.
        if all(field.data_type in ("string", *NUMERIC) for field in model.inputs):
            self._add_steps({key: key for key in first_row})

    def score(self, row: Row, history: HostMemory, symbols: Symbols) -> dict[str, Any]:
        """The results for any row of any model."""
        model, numbers = self._model, self._numbers
        if not self._read_usual(row):
            self._pack(numbers, 0, *[read(row.get(name), symbols) for name, read in self._readers])
        for blocks, slot in model.memory_plan.line_slots.items():
            numbers[slot] = history.line(row.get("host"), blocks, map(row.get, blocks))
        model.executable.run(self._array, history.memory, symbols)
        if (fault := numbers[model.result_slots[-1]]) >= 0:
            raise InputError(model.explain(fault, row.get))
        results = self.no_results.copy()
        for name, slot, write in self._writers:
            if (number := numbers[slot]) == number:
                results[name] = write(symbols, number) if write else number
        return results

    def _read_usual(self, row: Row) -> bool:
        if self._read:
            self.row_and_results[0] = row
            with suppress(UnusualRowError):
                self._read()
                return True
        return False

    def _add_steps(self, keys: dict[str, str]) -> None:
        """`keys` are the caller's own objects. Later rows mostly share them, which speeds up a search."""
        model, codes = self._model, self._model.symbols.text_codes()
        parse = msgspec.json.Decoder(float).decode  # four times as quick as `float` on a long number
        objects: list[object] = [str, parse]
        for given in model.inputs:
            objects += [keys.get(given.name, given.name), codes if given.data_type == "string" else None]
        cells = self._addresses(objects)
        read = Instruction(_read_cells, numbers=[math.nan], integers=cells)
        self._read = Routine([read]).bound_to(self._array)

        texts = {code: text for text, code in codes.items()}
        makers = {"double": None, "float": None, "integer": int, "boolean": bool, "string": texts.__getitem__}
        routine, *later = model.executable.stages or [Routine([])]
        is_plain = not model.remembers and all(field.data_type in makers for field in model.outputs)
        if is_plain and isinstance(routine, Routine) and not later:
            objects = [part for field in model.outputs for part in (field.name, makers[field.data_type])]
            # Without steps in Python, all that matters of one new text is that it is none of the model's.
            read = Instruction(_read_cells, numbers=[-1], integers=cells)
            write = Instruction(_write_results, model.result_slots, integers=self._addresses(objects))
            self.run = Routine([read, *routine.instructions, write]).bound_to(self._array)

    def _addresses(self, objects: list[object]) -> list[int]:
        self._objects += objects
        return [id(self.row_and_results), id(None), *map(id, objects)]


@step_kernel
def _read_cells(frame: Floats, step: StepData) -> None:
    """Fill the first slots from the row. numbers: the code of a text that the model lacks, if one may come.

    integers: the addresses of `row_and_results`, None, `str` and the parser of numbers; then for each input,
    those of its name and, if it is a text, of the texts' codes.
    """
    row, spare_code = _list_item(step.integers[0], 0), step.numbers[0]
    none, text, parse = step.integers[1], step.integers[2], step.integers[3]
    for slot in range(len(step.integers) // 2 - 2):
        cell, codes = _dict_item(row, step.integers[4 + 2 * slot]), step.integers[5 + 2 * slot]
        if not cell or cell == none:
            frame[slot, 0] = ABSENT
            continue
        kind = _type_of(cell)
        _release(kind)
        if codes == none:
            number = _parse_number(parse, cell) if kind == text else _as_float(cell)
        else:
            code = _dict_item(codes, cell) if kind == text else 0
            if not code and (kind != text or spare_code != spare_code):
                raise UnusualRowError
            number, spare_code = (_as_float(code), spare_code) if code else (spare_code, math.nan)
        if number == -1 and _failed():
            _clear_failure()
            raise UnusualRowError
        frame[slot, 0] = number


@kernel
def _parse_number(parse: int, cell: int) -> float:
    parsed = _call(parse, cell)
    if parsed and _as_float(parsed) == 0:  # msgspec drops the sign of -0.
        _release(parsed)
        parsed = _parse_float(cell)
    number: float = _as_float(parsed) if parsed else -1.0
    _release(parsed)
    return number


@step_kernel
def _write_results(frame: Floats, step: StepData) -> None:
    """inputs: the results, then the fault.

    integers: the addresses of `row_and_results` and None; then for each result, those of its name and of what
    turns its number into a value, if anything does.
    """
    if frame[step.inputs[-1], 0] >= 0:
        raise UnusualRowError
    results, none = _list_item(step.integers[0], 1), step.integers[1]
    for at in range(len(step.inputs) - 1):
        number, name, make = frame[step.inputs[at], 0], step.integers[2 + 2 * at], step.integers[3 + 2 * at]
        if number != number:
            continue
        value = plain = _new_float(number)
        if plain and make != none:
            value = _call(make, plain)
            _release(plain)
        stored = value and _set_dict_item(results, name, value) == 0
        _release(value)
        if not stored:
            _clear_failure()
            raise UnusualRowError
