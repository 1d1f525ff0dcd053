"""A loaded model, and a stream of rows through it."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from knockon.core.errors import InputError
from knockon.pmml.compiling.dictionary import Dictionary
from knockon.pmml.compiling.program import Value
from knockon.pmml.reading.datatypes import Symbols
from knockon.pmml.running.host_memory import HostMemory
from knockon.pmml.running.interpreter import Routine
from knockon.pmml.running.linked import LinkedModel
from knockon.pmml.running.row import UNUSUAL, Row, RowLayout

if TYPE_CHECKING:
    import pyarrow as pa


class Model(LinkedModel):
    """A PMML model, ready to score. Unless it `remembers`, any number of threads may share it."""

    def __init__(
        self, kind: str, dictionary: Dictionary, results: Mapping[str, Value], extensions: dict[str, str]
    ) -> None:
        super().__init__(dictionary, results)
        self.kind, self.extensions = kind, extensions
        self.predict = self.stream().predict
        """The results for one row. With Lag, earlier calls for the same `host` are the earlier rows."""

    def predict_batch(self, table: Any) -> "pa.Table":
        """The results for each row of an Arrow table, or of what `pyarrow.table` takes.

        An invalid row gets nulls, and its reason under `error`. With Lag, the table is the whole history.
        """
        return self.stream().predict_batch(table)

    def stream(self) -> "Stream":
        return Stream(self)

    @cached_property
    def row_layout(self) -> RowLayout:
        return RowLayout(self.inputs, dict(zip(self.outputs, self.result_slots, strict=False)), self.symbols)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "row_layout"}

    def __repr__(self) -> str:
        outputs = ", ".join(field.name for field in self.outputs)
        return f"<{self.kind}: {len(self.inputs)} inputs, giving {outputs}>"


class Stream:
    """Rows that follow each other. It keeps the history of each host, for Lag and hidden Markov models."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.history = HostMemory(model.memory_plan)
        self._lasting_symbols = Symbols(model.symbols) if model.memory_plan.holds_text else None
        self._idle_frames: list[_RowFrame] = []

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle_frames": []}  # They hold addresses, which a copy cannot use.

    def symbols(self) -> Symbols:
        """A table for the texts of the next rows."""
        return self._lasting_symbols or Symbols(self.model.symbols)

    def predict(self, row: Row) -> dict[str, Any]:
        """The results for one row. Text is read by its field's type; None, or no key, is missing.

        An invalid row raises an InputError.
        """
        if type(row) is not dict:
            row = dict(row)  # A defaultdict would make up what is missing.
        try:
            frame = self._idle_frames.pop()  # atomic, so that no two threads get the same one
        except IndexError:
            frame = _RowFrame(self.model)
        model, numbers, layout = self.model, frame.numbers, frame.layout
        try:
            symbols = model.symbols if frame.run else self.symbols()
            try:
                layout.put_usual(numbers, row)
            except UNUSUAL:
                symbols = self.symbols()
                layout.put_any(numbers, row, symbols)
            if frame.run:
                frame.run()
            else:
                for blocks, slot in model.memory_plan.line_slots.items():
                    numbers[slot] = self.history.line(row.get("host"), blocks, map(row.get, blocks))
                model.executable.run(frame.array, self.history.memory, symbols)
            if numbers[frame.fault_slot] >= 0:
                raise InputError(model.explain(numbers[frame.fault_slot], row.get))
            return layout.take_results(numbers, symbols)
        finally:
            self._idle_frames.append(frame)

    def predict_batch(self, table: Any) -> "pa.Table":
        """As `Model.predict_batch`, but history carries on from call to call."""
        from knockon.pmml.running.batch import predict_table  # A caller of `predict` alone needs no Arrow.

        return predict_table(self.model, self.history, self.symbols(), table)

    def forget(self, host: object) -> None:
        self.history.forget(host)


class _RowFrame:
    """A frame for one row, which is used again and again."""

    def __init__(self, model: Model) -> None:
        stages = model.executable.stages
        self.array = model.executable.new_frame(1)
        self.numbers: Any = self.array.reshape(-1).data
        self.layout, self.fault_slot = model.row_layout, model.result_slots[-1]
        alone = stages[0] if len(stages) == 1 and not model.remembers else None
        self.run = alone.bound_to(self.array) if isinstance(alone, Routine) else None
