"""A file's rows as events or as numbers, checked, with any fault placed on its line."""

import logging
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.store import cells
from knockon.store.columns import VAGUE_EVENT_NAMES, VAGUE_TIME_NAMES, find_column, find_roles, plain
from knockon.store.files.rows import Rows
from knockon.store.options import ReadOptions
from knockon.store.shapes import TIME, within
from knockon.store.spellings import DateOrder, find_date_order

CHUNK_CELLS = 1 << 20

_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|jsonl?|ndjson|parquet|pq|gz|bz2|xz|zst|lz4|zip))+$", re.I)

log = logging.getLogger(__name__)

Faults = list[tuple[str, str, pa.Array]]
"""A column, what its cells should be, and a mask of those that are not."""


class Reader:
    def __init__(self, rows: Rows, options: ReadOptions) -> None:
        self.rows = rows
        self.options = options
        self.roles = find_roles(rows.schema.names, options.columns, rows.name)
        date = find_column(["date", "day"], rows.schema.names)
        self._date = None if date in self.roles.values() or "time" not in self.roles else date

    def holds_events(self) -> bool:
        if "event" in self.roles:
            return True
        return bool(find_column(VAGUE_EVENT_NAMES, self.rows.schema.names)) and not self._numeric

    def events(self) -> Iterator[pa.Table]:
        """Chunks of records, in the file's order."""
        if "event" not in self.roles and (vague := find_column(VAGUE_EVENT_NAMES, self._others)):
            self.roles["event"] = vague
        self.require("time", "host", "event")
        return self._read(list(self.roles.values()), self._events)

    def numbers(self, text: Collection[str] = ()) -> Iterator[pa.Table]:
        """Chunks with `time` and `host` where the file has them, numbers as floats and the rest as text."""
        if "time" not in self.options.columns and plain(self.roles.get("time", "")) in VAGUE_TIME_NAMES:
            del self.roles["time"]
        return self._number_chunks(text)

    def samples(self) -> Iterator[pa.Table]:
        self.require("time")
        name = self.rows.name
        if not self._numeric:
            raise InputError(f"{name}: no column holds numbers; the columns are {self._listed}")
        if left_out := [column for column in self._others if column not in self._numeric]:
            log.info(f"{name}: left out the columns that hold no numbers: {', '.join(map(repr, left_out))}")
        host = _SUFFIXES.sub("", Path(name).name)
        if "host" not in self.roles:
            log.info(f"{name}: with no host column, the host is {host!r}")
        for chunk in self._number_chunks():
            if "host" not in self.roles:
                chunk = chunk.add_column(1, "host", pa.repeat(host, len(chunk)))
            yield chunk.drop_columns(left_out)

    def require(self, *roles: str) -> None:
        if missing := [role for role in roles if role not in self.roles]:
            raise InputError(
                f"{self.rows.name}: no {' or '.join(missing)} column among {self._listed}; "
                f"name yours with --columns {','.join(f'{role}=NAME' for role in missing)}"
            )

    def _read(
        self, columns: list[str], convert: Callable[[pa.Table, Faults], pa.Table]
    ) -> Iterator[pa.Table]:
        since, until = self.options.span
        if since is not None or until is not None:
            self.require("time")
        first_row = skipped = 0
        for chunk in self._chunks(columns):
            faults: Faults = []
            try:
                table = convert(chunk, faults)
            except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
                raise InputError(f"{self.rows.name}: a column has the wrong type: {error}") from error
            if faults:
                bad = reduce(pc.or_, (mask for _, _, mask in faults))
                reported = pc.and_not(bad, self._blank(chunk))
                if reported.true_count and not self.options.skip_bad_rows:
                    raise self._fault(chunk, first_row, pc.index(reported, True).as_py(), faults)
                skipped += reported.true_count
                table = table.filter(pc.invert(bad))
            first_row += len(chunk)
            yield table if since is None and until is None else table.filter(within(since, until))
        if skipped := skipped + self.rows.malformed:
            log.warning(f"{self.rows.name}: skipped {skipped:,} bad row{'s' * (skipped > 1)}")

    def _chunks(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """At least one chunk, so that a file with no rows still has its columns."""
        names = list(dict.fromkeys([*columns, *filter(None, [self._date])]))
        empty = self.rows.schema.empty_table().select(names)
        waiting, size = [empty], 0
        for batch in self.rows.batches(names):
            if size >= CHUNK_CELLS:
                yield _joined(waiting)
                waiting, size = [], 0
            waiting.append(batch)
            size += len(batch) * len(names)
        yield _joined(waiting)

    def _number_chunks(self, text: Collection[str] = ()) -> Iterator[pa.Table]:
        numeric = [name for name in self._numeric if name not in text]
        keys = [self.roles[role] for role in ("time", "host") if role in self.roles]
        return self._read(keys + self._others, lambda chunk, faults: self._numbers(chunk, numeric, faults))

    def _events(self, chunk: pa.RecordBatch, faults: Faults) -> pa.Table:
        columns = self._keys(chunk, ("time", "host", "event"), faults)
        if name := self.roles.get("severity"):
            columns["severity"] = cells.as_severities(chunk[name]).dictionary_encode()
        else:
            columns["severity"] = pa.DictionaryArray.from_arrays(pa.repeat(0, len(chunk)), ["warning"])
        columns["end"] = pa.nulls(len(chunk), TIME)
        if name := self.roles.get("end"):
            ends = self.as_times(chunk[name])
            _note_unread(faults, name, "a time", chunk[name], ends)
            # Exports mark an open event with an end of 0, of the year 1 or of the year 9999.
            columns["end"] = pc.if_else(pc.greater_equal(ends, columns["time"]), cells.plausible(ends), None)
        return pa.table(columns)

    def _numbers(self, chunk: pa.RecordBatch, numeric: list[str], faults: Faults) -> pa.Table:
        columns = self._keys(chunk, [role for role in ("time", "host") if role in self.roles], faults)
        if "host" in columns:
            columns["host"] = cells.as_text(columns["host"])
        for name in self._others:
            if name in numeric:
                values = cells.as_numbers(chunk[name], self.rows.decimal_comma)
                _note_unread(faults, name, "a number", chunk[name], values)
            else:
                values = cells.as_text(cells.as_names(chunk[name]))
            columns[f"{name}_" if name in columns else name] = values
        if "time" not in columns:  # else a blank row is a fault already
            faults.append(("", "", self._blank(chunk)))
        return pa.table(columns)

    def _keys(self, chunk: pa.RecordBatch, roles: Sequence[str], faults: Faults) -> dict[str, pa.Array]:
        columns = {}
        for role in roles:
            name = self.roles[role]
            columns[role] = self._times(chunk) if role == "time" else cells.as_names(chunk[name])
            if columns[role].null_count:
                faults.append((name, "a time" if role == "time" else "a name", columns[role].is_null()))
        return columns

    def _times(self, chunk: pa.RecordBatch) -> pa.Array:
        column = chunk[self.roles["time"]]
        if self._has_date_apart:
            column = pc.binary_join_element_wise(cells.as_text(chunk[self._date]), cells.as_text(column), " ")
        times = self.as_times(column)
        if self.rows.is_delimited and cells.counts_days(times):
            raise InputError(
                f"{self.rows.name}: times such as {column[0]} look like a spreadsheet's count of days; "
                "format that column as dates and save the file again"
            )
        return cells.plausible(times)

    def as_times(self, column: pa.Array) -> pa.Array:
        return cells.as_times(column, self.options.zone, lambda: self._date_order)

    def _blank(self, chunk: pa.RecordBatch) -> pa.Array:
        """The rows with nothing in them, such as a spreadsheet leaves below a table."""
        if not self.rows.is_delimited:
            return pa.repeat(False, len(chunk))
        return cells.all_of(
            pc.equal(pc.utf8_trim_whitespace(column.fill_null("")), "") for column in chunk.columns
        )

    def _fault(self, chunk: pa.RecordBatch, first_row: int, row: int, faults: Faults) -> InputError:
        name, expected = next((name, expected) for name, expected, mask in faults if mask[row].as_py())
        cell = cells.as_text(chunk[name][row : row + 1])[0].as_py() or ""
        cause = (
            f"{cell[:80]!r} in column {name!r} is not {expected}" if cell.strip() else f"{name!r} is empty"
        )
        place = f"{self.rows.name}, {self.rows.locate(first_row + row)}"
        return InputError(f"{place}: {cause}; --skip-bad-rows leaves such rows out")

    @cached_property
    def _has_date_apart(self) -> bool:
        if not self._date or "time" not in self.roles:
            return False
        clocks = cells.as_text(next(self._chunks([self.roles["time"]]))[0])
        return bool(pc.any(pc.match_substring_regex(clocks, r"^\s*\d\d?:\d\d")).as_py())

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
    def _numeric(self) -> list[str]:
        """Each column is judged by the first batch in which it has a value."""
        undecided, text = set(self._others), set()
        for batch in self.rows.batches(self._others) if undecided else ():
            verdicts = {name: cells.holds_numbers(batch[name].combine_chunks()) for name in undecided}
            text |= {name for name, verdict in verdicts.items() if verdict is False}
            if not (undecided := {name for name, verdict in verdicts.items() if verdict is None}):
                break
        return [name for name in self._others if name not in text]

    @property
    def _listed(self) -> str:
        return ", ".join(repr(name[:40]) for name in self.rows.schema.names[:20])


def _joined(tables: list[pa.Table]) -> pa.RecordBatch:
    table = pa.concat_tables([table for table in tables if len(table)] or tables)
    return pa.record_batch([column.combine_chunks() for column in table.columns], names=table.column_names)


def _note_unread(faults: Faults, name: str, expected: str, column: pa.Array, values: pa.Array) -> None:
    if values.null_count > column.null_count:
        faults.append((name, expected, pc.and_not(values.is_null(), cells.is_missing(column))))
