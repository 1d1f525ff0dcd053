"""A known export's rows, with the columns that its declaration computes."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from knockon.sources.cells import as_text
from knockon.sources.columns import plain
from knockon.sources.duck import session
from knockon.sources.exports import EXPORTS, Export
from knockon.sources.files.rows import RowSource

_COLUMN = re.compile(r"\{([^{}]+)\}")


def recognise(rows: RowSource) -> "ExportRows | None":
    """The rows as a known export, if they have its columns: at the top, or all nested under one key."""
    parents = dict.fromkeys(name[: name.find(".") + 1] for name in ["", *rows.schema.names])
    for parent in list(parents)[:20]:
        inside = (name for name in reversed(rows.schema.names) if name.startswith(parent))
        names = {_key(name.removeprefix(parent)): name for name in inside}
        for export in EXPORTS:
            if all(any(_key(name) in names for name in need.split("|")) for need in export.needs):
                return ExportRows(rows, export, names)
    return None


class ExportRows(RowSource):
    def __init__(self, rows: RowSource, export: Export, names: dict[str, str]) -> None:
        self.name, self.is_delimited, self.export = rows.name, rows.is_delimited, export
        self._rows, self._names = rows, names
        self.columns: dict[str, str] = {}  # for each key of the declaration that the file can fill
        self._formulas: dict[str, str] = {}
        for key, formula in export.columns.items():
            if not (used := self._used(formula)):
                continue
            if re.fullmatch(r"\{[^{}]+\}|coalesce\([^()']+\)", formula) and len(used) == 1:
                self.columns[key] = used[0]
            else:
                self.columns[key] = f"={key}"
                self._formulas[f"={key}"] = formula
        self.schema = pa.schema([*rows.schema, *((name, pa.string()) for name in self._formulas)])

    def heading(self, column: str) -> str:
        return " + ".join(self._used(self._formulas[column])) if column in self._formulas else column

    def locate(self, row: int) -> str:
        return self._rows.locate(row)

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        formulas = {name: self._formulas[name] for name in columns if name in self._formulas}
        inputs = list(dict.fromkeys(name for formula in formulas.values() for name in self._used(formula)))
        own = list(dict.fromkeys([*(name for name in columns if name not in formulas), *inputs]))
        batches = self._rows.batches(own)
        for batch in self._computed(batches, formulas, inputs) if formulas else batches:
            yield batch.select(columns)
        self.malformed = self._rows.malformed

    def _computed(
        self, batches: Iterator[pa.Table], formulas: dict[str, str], inputs: list[str]
    ) -> Iterator[pa.Table]:
        def column(found: re.Match[str]) -> str:
            name = self._names.get(_key(found[1]))
            return "(NULL::VARCHAR)" if name is None else f"nullif(c{inputs.index(name)}, '')"

        database, select = session(), ", ".join(_COLUMN.sub(column, each) for each in formulas.values())
        for batch in batches:
            text = pa.table({f"c{number}": as_text(batch[name]) for number, name in enumerate(inputs)})
            values = database.from_arrow(text).project(select).to_arrow_table().columns
            if self.is_delimited:  # an empty row, or the header of a file that was joined on, stays as blank
                values = [pc.if_else(self._rows.blank(batch), None, each) for each in values]
            yield pa.table([*batch.columns, *values], names=[*batch.column_names, *formulas])

    def _used(self, formula: str) -> list[str]:
        keys = dict.fromkeys(map(_key, _COLUMN.findall(formula)))
        return [self._names[key] for key in keys if key in self._names]


def _key(name: str) -> str:
    """A name without its case and spacing. The journal's `_PID` is not its `PID`."""
    return name if name.startswith("_") else ".".join(map(plain, name.split(".")))
