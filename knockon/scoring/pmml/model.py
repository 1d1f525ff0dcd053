"""A loaded model, and a stream of rows through it."""

import struct
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from knockon.core.errors import InputError
from knockon.scoring.pmml.cells import cell_reader, cell_writer
from knockon.scoring.pmml.datatypes import SYMBOLIC, Symbols
from knockon.scoring.pmml.dictionary import Dictionary, Field
from knockon.scoring.pmml.history import History
from knockon.scoring.pmml.machine import Routine
from knockon.scoring.pmml.program import Value

if TYPE_CHECKING:
    import pyarrow as pa

Row = Mapping[str, Any]

_LONGEST_QUOTE = 60


class Model:
    """A PMML model, ready to score. Unless it `remembers`, any number of threads may share it."""

    def __init__(
        self, kind: str, dictionary: Dictionary, results: Mapping[str, Value], extensions: dict[str, str]
    ) -> None:
        program = dictionary.program
        fault = program.first_fault()
        self.kind = kind
        self.extensions = extensions
        self.inputs = tuple(dictionary.inputs)
        self.outputs = tuple(Field(name, value.data_type, value.item_type) for name, value in results.items())
        self.error_column = next(name for marks in count() if (name := "_" * marks + "error") not in results)
        self.remembers = dictionary.memory.width > 0
        self.result_slots = [*(value.slot for value in results.values()), fault.slot]
        self.executable = program.link([*results.values(), fault])
        self.symbols = program.symbols
        self.memory_plan = dictionary.memory
        self._faults = program.faults
        self._stream = self.stream()

    def predict(self, row: Row) -> dict[str, Any]:
        """The results for one row. Text is read by its field's type; None, or no key, is missing.

        An invalid row raises an InputError. With Lag, earlier calls for the same `host` are the earlier rows.
        """
        return self._stream.predict(row)

    def predict_batch(self, table: Any) -> "pa.Table":
        """The results for each row of an Arrow table, or of what `pyarrow.table` takes.

        An invalid row gets nulls, and its reason under `error`. With Lag, the table is the whole history.
        """
        return self.stream().predict_batch(table)

    def stream(self) -> "Stream":
        return Stream(self)

    def explain(self, fault: float, cell_of: Callable[[str], object]) -> str:
        """Why a row was refused."""
        found = self._faults[int(fault)]
        if found.field is None:
            return found.reason
        quoted = repr(cell_of(found.field))
        return f"{quoted if len(quoted) <= _LONGEST_QUOTE else quoted[:_LONGEST_QUOTE] + '…'} {found.reason}"

    def __repr__(self) -> str:
        outputs = ", ".join(field.name for field in self.outputs)
        return f"<{self.kind}: {len(self.inputs)} inputs, giving {outputs}>"


class Stream:
    """Rows that follow each other. It keeps the history of each host, for Lag and hidden Markov models."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.history = History(model.memory_plan)
        self._lasting_symbols = Symbols(model.symbols) if model.memory_plan.holds_text else None
        self._names = [field.name for field in model.inputs]
        self._readers = [(field.name, cell_reader(field)) for field in model.inputs]
        self._results = [
            (field.name, slot, cell_writer(field.data_type))
            for field, slot in zip(model.outputs, model.result_slots, strict=False)
        ]
        self._fault_slot = model.result_slots[-1]
        self._idle_frames: list[_RowFrame] = []
        only_numbers = len(self._names) > 1 and all(field.is_number for field in model.inputs)
        self._numbers_of = itemgetter(*self._names) if only_numbers else None
        self._adds_symbols = model.executable.calls_python or any(
            field.data_type in SYMBOLIC for field in model.inputs
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle_frames": []}  # They hold addresses, which a copy cannot use.

    def symbols(self) -> Symbols:
        """A table for the texts of the next rows."""
        return self._lasting_symbols or Symbols(self.model.symbols)

    def predict(self, row: Row) -> dict[str, Any]:
        """As `Model.predict`."""
        try:
            frame = self._idle_frames.pop()  # atomic, so that no two threads get the same one
        except IndexError:
            frame = _RowFrame(self.model)
        model = self.model
        symbols = self.symbols() if self._adds_symbols else model.symbols
        try:
            if not self._put_numbers(frame, row):
                cell_of = row.get
                frame.put(*[read(cell_of(name), symbols) for name, read in self._readers])
            if frame.run:
                frame.run()
            else:
                for blocks, slot in model.memory_plan.line_slots.items():
                    frame.numbers[slot] = self.history.line(row.get("host"), blocks, map(row.get, blocks))
                model.executable.run(frame.array, self.history.memory, symbols)
            numbers = frame.numbers
            if numbers[self._fault_slot] >= 0:
                raise InputError(model.explain(numbers[self._fault_slot], row.get))
            results = {}
            for name, slot, write in self._results:
                value = numbers[slot]
                results[name] = None if value != value else write(symbols, value) if write else value
            return results
        finally:
            self._idle_frames.append(frame)

    def predict_batch(self, table: Any) -> "pa.Table":
        """As `Model.predict_batch`, but history carries on from call to call."""
        from knockon.scoring.pmml.batch import predict_table  # A caller of `predict` alone needs no Arrow.

        return predict_table(self, table)

    def forget(self, host: object) -> None:
        self.history.forget(host)

    def _put_numbers(self, frame: "_RowFrame", row: Row) -> bool:
        """The quick way in, for a row of nothing but numbers, or of nothing but their texts."""
        if self._numbers_of is None:
            return False
        try:
            cells = self._numbers_of(row)
            spelled = type(cells[0]) is str and "_" not in "".join(cells)
            frame.put(*(map(float, cells) if spelled else cells))
        except (KeyError, TypeError, ValueError, struct.error):
            return False
        return True


class _RowFrame:
    """A frame for one row, which is used again and again, with the quickest ways in and out of it."""

    def __init__(self, model: Model) -> None:
        stages = model.executable.stages
        self.array = model.executable.new_frame(1)
        self.numbers: Any = self.array.reshape(-1).data
        self.put = partial(struct.Struct(f"{len(model.inputs)}d").pack_into, self.numbers, 0)
        alone = stages[0] if len(stages) == 1 and not model.remembers else None
        self.run = alone.bound_to(self.array) if isinstance(alone, Routine) else None
