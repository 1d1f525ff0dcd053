"""What a file's columns hold, judged by their names and their cells."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.sources import cells
from knockon.sources.columns import (
    ATTRIBUTE_NAMES,
    VAGUE_ATTRIBUTE_NAMES,
    VAGUE_EVENT_NAMES,
    find_column,
    find_roles,
    is_a_code,
    plain,
)
from knockon.sources.files.rows import Rows, no_rows
from knockon.sources.options import ReadOptions
from knockon.sources.spellings import DateOrder, find_date_order

CHUNK_CELLS = 1 << 20


class Contents:
    def __init__(self, rows: Rows, options: ReadOptions) -> None:
        self.rows = rows
        self.options = options
        self.roles = find_roles(rows.schema.names, options.columns, rows.name)
        date = find_column(["date", "day"], rows.schema.names)
        self._date = None if date in self.roles.values() or "time" not in self.roles else date

    def holds_events(self) -> bool:
        if "event" in self.roles:
            return True
        return bool(find_column(VAGUE_EVENT_NAMES, self.rows.schema.names)) and not self._measures

    def require(self, *roles: str) -> None:
        if missing := [role for role in roles if role not in self.roles]:
            raise InputError(
                f"{self.rows.name}: no {' or '.join(missing)} column among {self._listed}; "
                f"name yours with --columns {','.join(f'{role}=NAME' for role in missing)}"
            )

    def _chunks(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """At least one chunk, so that a file with no rows still has its columns."""
        names = list(dict.fromkeys([*columns, *filter(None, [self._date])]))
        empty = no_rows(self.rows.schema).select(names)
        waiting, size = [empty], 0
        for batch in self.rows.batches(names):
            if size >= CHUNK_CELLS:
                yield _joined(waiting)
                waiting, size = [], 0
            waiting.append(batch)
            size += len(batch) * len(names)
        yield _joined(waiting)

    @cached_property
    def _has_date_apart(self) -> bool:
        if not self._date or "time" not in self.roles:
            return False
        chunk = next(self._chunks([self.roles["time"]]))
        return cells.are_clocks(chunk[self.roles["time"]], chunk[self._date])

    @cached_property
    def _date_order(self) -> DateOrder | None:
        if self.options.date_order:
            return self.options.date_order
        names = [name for name in (self.roles.get("time"), self.roles.get("end"), self._date) if name]
        days = (
            day
            for batch in self.rows.batches(list(dict.fromkeys(names)))
            for column in batch.columns
            for day in pc.unique(pc.utf8_slice_codeunits(cells.as_text(column), 0, 11))
            .drop_null()
            .to_pylist()
        )
        return find_date_order(map(str.strip, days), self.rows.name)

    @cached_property
    def _others(self) -> list[str]:
        keys = (self.roles.get("time"), self.roles.get("host"), self._has_date_apart and self._date)
        return [f.name for f in self.rows.schema if f.name not in keys and not pa.types.is_nested(f.type)]

    @cached_property
    def _holds_numbers(self) -> dict[str, bool | None]:
        """Each column is judged by the first batch in which it has a value; None if it has none."""
        verdicts: dict[str, bool | None] = {
            name: cells.is_number(self.rows.schema.field(name).type) or None for name in self._others
        }
        for batch in self.rows.batches(self._others) if None in verdicts.values() else ():
            undecided = [name for name, verdict in verdicts.items() if verdict is None]
            verdicts |= {name: cells.holds_numbers(batch[name].combine_chunks()) for name in undecided}
            if None not in verdicts.values():
                break
        return verdicts

    @cached_property
    def _numeric(self) -> list[str]:
        return [name for name, verdict in self._holds_numbers.items() if verdict is not False]

    @property
    def _measures(self) -> list[str]:
        """The columns of numbers that an export of events would not have."""
        filled = (name for name, verdict in self._holds_numbers.items() if verdict)
        return [name for name in filled if name != self.roles.get("end") and not is_a_code(name)]

    @cached_property
    def _long_form(self) -> list[str] | None:
        """The columns of an attribute's name and of its value, if each row has just one."""
        if list(map(plain, self._measures)) != ["value"]:
            return None
        texts = [name for name, verdict in self._holds_numbers.items() if verdict is False]
        if names := find_column(ATTRIBUTE_NAMES, texts):
            return [names, *self._measures]
        vague = find_column(VAGUE_ATTRIBUTE_NAMES, texts)
        return [vague, *self._measures] if vague and self._varies_on_a_host(vague) else None

    def _varies_on_a_host(self, column: str) -> bool:
        keys = [column, *filter(None, [self.roles.get("host")])]
        firsts: dict[tuple[str, ...], str] = {}
        for chunk in self._chunks(keys):
            pairs = pa.table({key: cells.as_text(cells.as_names(chunk[key])) for key in keys}).drop_null()
            for name, *host in zip(*pairs.group_by(keys).aggregate([]).to_pydict().values(), strict=True):
                if firsts.setdefault(tuple(host), name) != name:
                    return True
        return False

    @property
    def _key_columns(self) -> list[str]:
        return [self.roles[role] for role in ("time", "host") if role in self.roles]

    @property
    def _listed(self) -> str:
        return ", ".join(repr(name[:40]) for name in self.rows.schema.names[:20])


def _joined(tables: list[pa.Table]) -> pa.RecordBatch:
    table = pa.concat_tables([table for table in tables if len(table)] or tables)
    # `combine_chunks` would copy even a lone chunk.
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
    ]
    return pa.record_batch(columns, names=table.column_names)
