"""A file's rows as events or as numbers, checked, with any fault placed on its line."""

import logging
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import reduce
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.core.labels import host_of
from knockon.sources import cells, label_maps
from knockon.sources.columns import (
    ANNOTATION_NAMES,
    LABEL_NAMES,
    VAGUE_EVENT_NAMES,
    VAGUE_TIME_NAMES,
    find_column,
    find_roles,
    plain,
)
from knockon.sources.contents import Contents
from knockon.sources.long import widened
from knockon.sources.shapes import TIME, as_events, within

_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|jsonl?|ndjson|parquet|pq|gz|bz2|xz|zst|lz4|zip))+$", re.I)

log = logging.getLogger(__name__)

Faults = list[tuple[str, str, pa.Array]]
"""A column, what its cells should be, and a mask of those that are not."""


class Reader(Contents):
    def events(self) -> Iterator[pa.Table]:
        """Chunks of records, in the file's order."""
        if "event" not in self.roles and (vague := find_column(VAGUE_EVENT_NAMES, self._others)):
            self.roles["event"] = vague
        self.require("time", "event")
        names, used = self.rows.schema.names, set(self.roles.values())
        self._labels = _members("labels", names) | {
            name: name.lower()
            for name in names
            if name.lower() in LABEL_NAMES and (name not in used or name == self.roles.get("host"))
        }
        for name in self.options.labels or ():
            self._labels[find_roles(names, {"label": name}, self.rows.name)["label"]] = name
        if list(self._labels) == [self.roles.get("host")]:
            self._labels = {}
        self._annotations = _members("annotations", names) | {
            name: name.lower() for name in names if name.lower() in ANNOTATION_NAMES and name not in used
        }
        if not self._labels:
            self.require("host")
        flags = {"lasting", "expired"} & set(names)
        return self._read([*self.roles.values(), *flags, *self._labels, *self._annotations], self._events)

    def numbers(self, text: Collection[str] = ()) -> Iterator[pa.Table]:
        """Chunks with `time` and `host` where the file has them, numbers as floats and the rest as text."""
        if "time" not in self.options.columns and plain(self.roles.get("time", "")) in VAGUE_TIME_NAMES:
            del self.roles["time"]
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

    def samples(self) -> Iterator[pa.Table]:
        """Chunks with `time`, `host` and a float column for each attribute."""
        self.require("time")
        name, long = self.rows.name, self._long_form
        if not self._numeric or (self._numeric != self._others and not any(self._holds_numbers.values())):
            raise InputError(f"{name}: no column holds numbers; the columns are {self._listed}")
        kept, numeric = long or self._numeric, set(self._numeric)
        if left_out := sorted(set(self._others) - set(kept)):
            log.info(f"{name}: left out the columns that hold no attribute: {', '.join(map(repr, left_out))}")
        host = _SUFFIXES.sub("", Path(name).name)
        if "host" not in self.roles:
            log.info(f"{name}: with no host column, the host is {host!r}")

        def convert(chunk: pa.RecordBatch, faults: Faults) -> pa.Table:
            table = self._numbers(chunk, kept, numeric, faults)
            if long:
                faults.append((long[0], "a name", table[long[0]].combine_chunks().is_null()))
            return table if "host" in self.roles else table.add_column(1, "host", pa.repeat(host, len(table)))

        chunks = self._read(self._key_columns + kept, convert)
        return widened(pa.concat_tables(chunks), name, self.options.skip_bad_rows) if long else chunks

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

    def _events(self, chunk: pa.RecordBatch, faults: Faults) -> pa.Table:
        labels = _texts(chunk, self._labels)
        labels.pop(self._labels.get(self.roles["event"], "alertname"), None)
        host = self.roles.get("host")
        by_labels = host is None or (host in self._labels and "host" not in self.options.columns)
        columns = self._keys(chunk, ("time", "event") if by_labels else ("time", "host", "event"), faults)
        columns["labels"] = label_maps.from_columns(labels, len(chunk))
        columns["annotations"] = label_maps.from_columns(_texts(chunk, self._annotations), len(chunk))
        if by_labels:
            codes, distinct = label_maps.label_codes(columns["labels"])
            hosts = pa.array([host_of(dict(pairs)) for pairs in distinct.to_pylist()], pa.string())
            columns["host"] = hosts.dictionary_encode().take(codes)
        for flag in {"lasting", "expired"} & set(chunk.column_names):
            columns[flag] = chunk[flag].cast(pa.bool_())
        if name := self.roles.get("onset"):
            onsets = self.as_times(chunk[name])
            _note_unread(faults, name, "a time", chunk[name], onsets)
            columns["onset"] = pc.if_else(pc.less(onsets, columns["time"]), cells.plausible(onsets), None)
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
        return as_events(pa.table(columns))

    def _numbers(
        self, chunk: pa.RecordBatch, names: list[str], numeric: set[str], faults: Faults
    ) -> pa.Table:
        columns = self._keys(chunk, [role for role in ("time", "host") if role in self.roles], faults)
        if "host" in columns:
            columns["host"] = cells.as_text(columns["host"])
        for name in names:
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
            column = cells.join_clocks(chunk[self._date], column)
        elif plain(self.roles["time"]) == "date" and not pa.types.is_temporal(column.type):
            column = pc.replace_substring_regex(cells.as_text(column), r"^(19|20)\d{6}$", r"\0 0:00")
        times = self.as_times(column)
        if self.rows.is_delimited and (harm := cells.spreadsheet_harm(column, times)):
            raise InputError(f"{self.rows.name}: times such as {column[0]} {harm} and save the file again")
        return cells.plausible(times)

    def as_times(self, column: pa.Array) -> pa.Array:
        return cells.as_times(column, self.options.zone, lambda: self._date_order)

    def _blank(self, chunk: pa.RecordBatch) -> pa.Array:
        """Empty rows, such as a spreadsheet leaves below a table, and the headers of files joined to it."""
        if not self.rows.is_delimited:
            return pa.repeat(False, len(chunk))
        texts = [pc.utf8_trim_whitespace(column.fill_null("")) for column in chunk.columns]
        empty = cells.all_of(pc.equal(text, "") for text in texts)
        return pc.or_(empty, cells.all_of(map(pc.equal, texts, chunk.schema.names)))

    def _fault(self, chunk: pa.RecordBatch, first_row: int, row: int, faults: Faults) -> InputError:
        name, expected = next((name, expected) for name, expected, mask in faults if mask[row].as_py())
        cell = cells.as_text(chunk[name][row : row + 1])[0].as_py() or ""
        cause = (
            f"{cell[:80]!r} in column {name!r} is not {expected}" if cell.strip() else f"{name!r} is empty"
        )
        place = f"{self.rows.name}, {self.rows.locate(first_row + row)}"
        return InputError(f"{place}: {cause}; --skip-bad-rows leaves such rows out")


def _note_unread(faults: Faults, name: str, expected: str, column: pa.Array, values: pa.Array) -> None:
    if values.null_count > column.null_count:
        faults.append((name, expected, pc.and_not(values.is_null(), cells.is_missing(column))))


def _members(parent: str, names: list[str]) -> dict[str, str]:
    return {name: name.partition(".")[2] for name in names if name.partition(".")[0] == parent}


def _texts(chunk: pa.RecordBatch, names: dict[str, str]) -> dict[str, pa.Array]:
    texts = {}
    for column, name in names.items():
        if pa.types.is_map(chunk[column].type):
            texts |= label_maps.to_columns(chunk[column].cast(label_maps.LABELS))
        elif not name:
            coded = cells.as_text(chunk[column]).fill_null("{}").dictionary_encode()
            objects = [
                msgspec.json.decode(text, type=dict[str, str]) for text in coded.dictionary.to_pylist()
            ]
            texts |= label_maps.to_columns(label_maps.from_dicts(objects).take(coded.indices))
        else:
            texts[name] = cells.as_names(chunk[column])
    return texts
