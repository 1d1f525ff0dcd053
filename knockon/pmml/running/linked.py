"""A compiled model's steps, inputs and results: what scoring a row and scoring a table both need."""

from collections.abc import Callable, Mapping
from itertools import count

from knockon.pmml.compiling.dictionary import Dictionary
from knockon.pmml.compiling.program import Value
from knockon.pmml.reading.datatypes import Field

_LONGEST_QUOTE = 60


class LinkedModel:
    def __init__(self, dictionary: Dictionary, results: Mapping[str, Value]) -> None:
        program = dictionary.program
        fault = program.first_fault()
        self.inputs = tuple(dictionary.inputs)
        self.outputs = tuple(Field(name, value.data_type, value.item_type) for name, value in results.items())
        self.error_column = next(name for marks in count() if (name := "_" * marks + "error") not in results)
        self.remembers = dictionary.memory.width > 0
        self.result_slots = [*(value.slot for value in results.values()), fault.slot]
        self.executable = program.link([*results.values(), fault])
        self.symbols = program.symbols
        self.memory_plan = dictionary.memory
        self._faults = program.faults

    def explain(self, fault: float, cell_of: Callable[[str], object]) -> str:
        """Why a row was refused."""
        found = self._faults[int(fault)]
        if found.field is None:
            return found.reason
        quoted = repr(cell_of(found.field))
        return f"{quoted if len(quoted) <= _LONGEST_QUOTE else quoted[:_LONGEST_QUOTE] + '…'} {found.reason}"
