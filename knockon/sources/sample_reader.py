"""A file's rows as numbers: samples, or a table to learn from."""

import logging
import re
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from knockon.core.errors import InputError
from knockon.sources import cells
from knockon.sources.checked_rows import BadCells, Faults, checked_chunks, chunks, note_missing, note_unread
from knockon.sources.columns import (
    ATTRIBUTE_NAMES,
    EVENT_NAMES,
    VAGUE_ATTRIBUTE_NAMES,
    VAGUE_TIME_NAMES,
    find_column,
    find_roles,
    is_a_code,
    listed,
    no_such_role,
    plain,
)
from knockon.sources.export_rows import recognise
from knockon.sources.files.rows import RowSource, TableRows
from knockon.sources.long_samples import widened
from knockon.sources.options import ReadOptions
from knockon.sources.reading_summary import ReadingSummary
from knockon.sources.shapes import in_period, time_span
from knockon.sources.time_reader import TimeReader

_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|jsonl?|ndjson|parquet|pq|xlsx|gz|bz2|xz|zst|lz4|zip))+$", re.I)

log = logging.getLogger(__name__)


class SampleReader:
    """Finds the time and the host by their columns' names. Every other column of numbers is an attribute."""

    def __init__(self, rows: RowSource, options: ReadOptions) -> None:
        self.rows = rows
        self.options = options
        self.roles = find_roles(rows.schema.names, options.columns, rows.name)

    def holds_events(self) -> bool:
        """Whether to read it as events. A name such as `type` counts only beside no measurement."""
        names = self.rows.schema.names
        if "event" in self.roles or recognise(self.rows):
            return True
        if not find_column(["labels", *(name for tier in EVENT_NAMES["event"] for name in tier)], names):
            return False
        # An export of alerts may count things too, but then it has a severity or an end.
        signs = ["severity", "priority", "urgency", *EVENT_NAMES["end"][1]]
        texts = [name for name in names if name not in self._measures]
        return not self._measures or (bool(find_column(signs, texts)) and not self._long_form)

    @cached_property
    def times(self) -> TimeReader:
        ends = [self.roles["end"]] if "end" in self.roles else []
        return TimeReader(self.rows, self.options, self.roles.get("time"), ends)

    def numbers(self, text: Collection[str] = ()) -> Iterator[pa.Table]:
        """Chunks with `time` and `host` where the file has them, numbers as floats and the rest as text."""
        if "time" not in self.options.columns and plain(self.roles.get("time", "")) in VAGUE_TIME_NAMES:
            del self.roles["time"]
            self.times = TimeReader(self.rows, self.options, None, [])
        if (
            not text
            and "time" in self.roles
            and self._long_form
            and self._varies_on_a_host(self._long_form[0])
        ):
            return self.samples()  # as it stands, `value` mixes several attributes
        numeric = set(self._numeric) - set(text)
        return self._read(
            self._key_columns + self._others,
            lambda chunk, faults: self._numbers(chunk, self._others, numeric, faults),
        )

    def read(self) -> pa.Table:
        """All the samples, in order of time."""
        return pa.concat_tables(self.samples()).sort_by([("time", "ascending"), ("host", "ascending")])

    def samples(self) -> Iterator[pa.Table]:
        """Chunks with `time`, `host` and a float column for each attribute."""
        self._require_time()
        name, long = self.rows.name, self._long_form
        if not self._numeric or (self._numeric != self._others and not any(self._holds_numbers.values())):
            raise InputError(
                f"{name}: no column holds numbers among {listed(self.rows.schema.names)}; "
                "if these are events, name their column with --columns event=NAME"
            )
        kept, numeric = long or self._numeric, set(self._numeric)
        host, notes = self._file_as_host, []
        if left_out := sorted(set(self._others) - set(kept)):
            notes.append(f"left out the columns that hold no attribute: {listed(left_out)}")
        if "host" not in self.roles:
            notes.append(f"with no host column, the host is {host!r}")

        def convert(chunk: pa.RecordBatch, faults: Faults) -> pa.Table:
            table = self._numbers(chunk, kept, numeric, faults)
            if long:
                note_missing(faults, long[0], "a name", table[long[0]].combine_chunks())
            return table if "host" in self.roles else table.add_column(1, "host", pa.repeat(host, len(table)))

        tables = self._read(self._key_columns + kept, convert)
        if long:
            tables = widened(pa.concat_tables(tables), name, self.options.skip_bad_rows)
        return self._reported(tables, notes)

    def _read(
        self, columns: list[str], convert: Callable[[pa.RecordBatch, Faults], pa.Table]
    ) -> Iterator[pa.Table]:
        since, until = self.options.span
        if since is not None or until is not None:
            self._require_time()
        self.times.start_again()
        columns = [*columns, *self.times.date_columns]
        for table in checked_chunks(self.rows, columns, convert, self.options.skip_bad_rows):
            yield in_period(table, since, until)

    def _reported(self, tables: Iterator[pa.Table], notes: list[str]) -> Iterator[pa.Table]:
        count, span = 0, []
        for table in tables:
            count += len(table)
            span += time_span(table)
            yield table
        if not isinstance(self.rows, TableRows):
            columns = {role: name for role, name in self.roles.items() if name in self._key_columns}
            file = self.rows.name
            log.info(
                ReadingSummary(
                    file=file, columns=columns, count=count, noun="sample", times=span, notes=notes
                )
            )

    def _numbers(
        self, chunk: pa.RecordBatch, names: list[str], numeric: set[str], faults: Faults
    ) -> pa.Table:
        columns = {}
        if "time" in self.roles:
            columns["time"] = self.times.times(chunk, faults)
        if name := self.roles.get("host"):
            hosts = cells.as_names(chunk[name])
            note_missing(faults, name, "a name", hosts)
            columns["host"] = cells.as_text(cells.as_hosts(hosts)).fill_null(self._file_as_host)
        for name in names:
            if name in numeric:
                values = cells.as_numbers(chunk[name], self.rows.decimal_comma)
                note_unread(faults, name, "a number", chunk[name], values)
            else:
                values = cells.as_text(cells.as_names(chunk[name]))
            columns[f"{name}_" if name in columns else name] = values
        if "time" not in columns:  # else a blank row is a fault already
            faults.append(BadCells("", "", self.rows.blank(chunk)))
        return pa.table(columns)

    def _require_time(self) -> None:
        if "time" not in self.roles:
            raise no_such_role(["time"], self.rows.schema.names, self.rows.name)

    @property
    def _file_as_host(self) -> str:
        return _SUFFIXES.sub("", Path(self.rows.name).name)

    @cached_property
    def _others(self) -> list[str]:
        keys = (
            self.roles.get("time"),
            self.roles.get("host"),
            *self.times.dates.get(self.roles.get("time", ""), ()),
        )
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
        for chunk in chunks(self.rows, keys):
            pairs = pa.table({key: cells.as_text(cells.as_names(chunk[key])) for key in keys}).drop_null()
            for name, *host in zip(*pairs.group_by(keys).aggregate([]).to_pydict().values(), strict=True):
                if firsts.setdefault(tuple(host), name) != name:
                    return True
        return False

    @property
    def _key_columns(self) -> list[str]:
        return [self.roles[role] for role in ("time", "host") if role in self.roles]
