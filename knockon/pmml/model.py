"""A loaded model, and a stream of rows through it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from knockon.pmml.compiling.dictionary import Dictionary
from knockon.pmml.compiling.program import Value
from knockon.pmml.reading.datatypes import Symbols
from knockon.pmml.running.host_memory import HostMemory
from knockon.pmml.running.linked import LinkedModel
from knockon.pmml.running.row import Row, RowFrame, UnusualRowError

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

    def __repr__(self) -> str:
        outputs = ", ".join(field.name for field in self.outputs)
        return f"<{self.kind}: {len(self.inputs)} inputs, giving {outputs}>"


class Stream:
    """Rows that follow each other. It keeps the history of each host, for Lag and hidden Markov models."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.history = HostMemory(model.memory_plan)
        self._lasting_symbols = Symbols(model.symbols) if model.memory_plan.holds_text else None
        self._idle_frames: list[RowFrame] = []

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
            frame = RowFrame(self.model, row)
        try:
            if run := frame.run:
                frame.row_and_results[0] = row
                frame.row_and_results[1] = results = frame.no_results.copy()
                try:
                    run()
                    return results
                except UnusualRowError:
                    pass
            return frame.score(row, self.history, self.symbols())
        finally:
            self._idle_frames.append(frame)

    def predict_batch(self, table: Any) -> "pa.Table":
        """As `Model.predict_batch`, but history carries on from call to call."""
        from knockon.pmml.running.batch import predict_table  # A caller of `predict` alone needs no Arrow.

        return predict_table(self.model, self.history, self.symbols(), table)

    def forget(self, host: object) -> None:
        self.history.forget(host)
