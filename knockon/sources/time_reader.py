"""A file's columns of times. How to read a date may depend on the rest of the file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, timedelta
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.sources import cells
from knockon.sources.checked_rows import NEEDS_YEAR, BadCells, Faults, note_missing
from knockon.sources.columns import find_column, plain
from knockon.sources.files.rows import RowSource
from knockon.sources.options import ReadOptions
from knockon.sources.spellings import NO_YEAR, DateOrder, find_date_order, find_zone

_PACKED = r"^(\d\d)(\d\d)(\d\d)(?:[ T_-](\d\d):?(\d\d):?(\d\d.*))$"
_DAY_IN_DIGITS = r"^(\d\d?)[-/.](\d\d?)\.? "
_HEADINGS_ZONE = re.compile(r"(?<=[(\[])[^)\]]+|utc$", re.IGNORECASE)
_LEAP_YEAR = 2000


class TimeReader:
    """Reads the column `time` of each chunk in turn, with the date beside it if it has only times of day."""

    def __init__(
        self, rows: RowSource, options: ReadOptions, time: str | None, others: Sequence[str]
    ) -> None:
        # A heading such as `Time (CET)` states a zone. Only UTC is plain enough to overrule the user's.
        for zone in filter(find_zone, _HEADINGS_ZONE.findall(time or "")):
            if "UTC" in (zone.upper(), options.timezone):
                options = replace(options, timezone=zone)
        self._rows, self._options, self._time, self._others = rows, options, time, others
        self._last_month: int | None = None  # counted from the year 0
        self._direction = 0

    @property
    def date_columns(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.dates.values() for name in names))

    @cached_property
    def dates(self) -> dict[str, list[str]]:
        """For each column that has only times of day, the columns that spell its date."""
        own = [name for name in (self._time, *self._others) if name]
        names = [name for name in self._rows.schema.names if name not in own]
        dates = {}
        for clock in own:
            if not (date := find_column([plain(clock).replace("time", "date"), "date", "day"], names)):
                continue
            parts = [name for part in ("year", "month") if (name := find_column([part], names))]
            if batch := next(self._rows.batches([clock, date, *parts]), None):
                clocks, days = (column.combine_chunks() for column in batch.columns[:2])
                if cells.are_clocks(clocks, days):
                    is_day = pc.max(pc.binary_length(cells.as_text(days))).as_py() in (1, 2)
                    dates[clock] = [*parts, date] if is_day else [date]
        return dates

    def times(self, chunk: pa.RecordBatch, faults: Faults) -> pa.Array:
        """Each row's time, or null. Call it for the chunks in their order."""
        name = self._time or ""
        column = self._whole(chunk, name)
        if self._options.year and cells.is_text(column.type):
            column = self._with_years(column, self._options.year)
        times = self.as_times(column)
        if self._rows.is_delimited and (harm := cells.spreadsheet_harm(column, times)):
            raise InputError(f"{self._rows.name}: times such as {column[0]} {harm} and save the file again")
        times = cells.plausible(times)
        if times.null_count and cells.is_text(column.type):
            lacks_year = pc.match_substring_regex(cells.as_text(column), NO_YEAR).fill_null(False)
            faults.append(BadCells(name, NEEDS_YEAR, pc.and_(lacks_year, times.is_null())))
        note_missing(faults, name, "a time", times)
        return times

    def beside(self, chunk: pa.RecordBatch, name: str, times: pa.Array) -> pa.Array:
        """An end or an onset. Without a year, it takes the one that puts it nearest to its row's time."""
        column = self._whole(chunk, name)
        if self._options.year and cells.is_text(column.type):
            own = _months(times)
            apart = (self._months_of_year(column) - own + 6) % 12 - 6
            column = self._dated(column, (own + apart) // 12)
        found = self.as_times(column)
        if self.dates.get(name, ()) == self.dates.get(self._time or "") and plain(name) != "onset":
            return pc.if_else(pc.less(found, times), pc.add(found, timedelta(days=1)), found)  # past midnight
        return found

    def as_times(self, column: pa.Array) -> pa.Array:
        return cells.as_times(column, self._options.zone, lambda: self._date_order)

    def start_again(self) -> None:
        self._last_month = None

    def _whole(self, chunk: pa.RecordBatch | pa.Table, name: str) -> pa.Array:
        """A column with its date, and with separators in a date that was packed as 081109."""
        column = chunk[name]
        if parts := self.dates.get(name):
            date = pc.binary_join_element_wise(*(cells.as_text(chunk[part]) for part in parts), " ")
            column = cells.join_clocks(date, column)
        elif plain(name) == "date" and not pa.types.is_temporal(column.type):
            column = pc.replace_substring_regex(
                cells.as_text(column), r"^((19|20)\d{6}|\d{6})$", r"\0 00:00:00"
            )
        if cells.is_text(column.type):
            text = cells.as_text(column)
            if pc.any(pc.match_substring_regex(text[:20], _PACKED)).as_py():
                return pc.replace_substring_regex(text, _PACKED, r"\1-\2-\3 \4:\5:\6")
        return column

    def _with_years(self, column: pa.Array, first_year: int) -> pa.Array:
        """The year goes on by one where the month falls back, or the other way in a newest-first file."""
        months = self._months_of_year(column)
        if not len(rows := np.flatnonzero(months >= 0)):
            return column
        if self._last_month is None:
            times = self.as_times(self._dated(column, np.full(len(column), _LEAP_YEAR))).cast(pa.int64())
            steps = np.diff(times.drop_null().to_numpy())
            # A step over the new year looks like one the other way, so only short steps count.
            self._direction = -1 if np.sign(steps[abs(steps) < 180 * 86400e6]).sum() < 0 else 1
            self._last_month = first_year * 12 + int(months[rows[0]])
        # A row may be a little out of order, and so one month back.
        steps = np.diff(months[rows], prepend=self._last_month % 12) * self._direction
        months[rows] = self._last_month + np.cumsum((steps + 1) % 12 - 1) * self._direction
        self._last_month = int(months[rows[-1]])
        return self._dated(column, months // 12)

    def _months_of_year(self, column: pa.Array) -> np.ndarray:
        """From 0 for January; -1 for a cell that is no time without a year."""
        hours = _hours(cells.as_text(column))
        dated = self._dated(hours.dictionary, np.full(len(hours.dictionary), _LEAP_YEAR))
        dated = pc.if_else(pc.match_substring_regex(hours.dictionary, NO_YEAR), dated, None)
        months = pc.subtract(pc.month(cells.as_times(dated, UTC, lambda: None)), 1)
        return np.array(months.take(hours.indices).fill_null(-1))

    def _dated(self, column: pa.Array, years: np.ndarray) -> pa.Array:
        """The cells, with a year before each that has none."""
        text = days = cells.as_text(column)
        hours = _hours(text)
        if pc.match_substring_regex(hours.dictionary, _DAY_IN_DIGITS).true_count:
            month_first = r"\2-\1 " if self._options.date_order == "dmy" else r"\1-\2 "
            days = pc.replace_substring_regex(text, _DAY_IN_DIGITS, month_first)
        lacks_year = pc.match_substring_regex(hours.dictionary, NO_YEAR).take(hours.indices)
        return pc.if_else(
            lacks_year, pc.binary_join_element_wise(pa.array(years).cast(pa.string()), days, " "), text
        )

    @cached_property
    def _date_order(self) -> DateOrder | None:
        if self._options.date_order:
            return self._options.date_order
        own = list(dict.fromkeys(name for name in (self._time, *self._others) if name))
        days: dict[str, None] = {}
        for batch in self._rows.batches([*own, *self.date_columns]):
            for column in (self._whole(batch, name) for name in own):
                starts = pc.unique(pc.utf8_slice_codeunits(cells.as_text(column), 0, 11)).drop_null()
                days |= dict.fromkeys(starts.to_pylist())
        return find_date_order(map(str.strip, days), self._rows.name)


def _hours(text: pa.Array) -> pa.Array:
    """Each time cut to its hour, dictionary-encoded, so that patterns run on few cells."""
    coded = pc.list_element(pc.split_pattern(text, ":", max_splits=1), 0).dictionary_encode()
    return pa.DictionaryArray.from_arrays(
        coded.indices, pc.binary_join_element_wise(coded.dictionary, ":00", "")
    )


def _months(times: pa.Array) -> np.ndarray:
    months: np.ndarray = pc.add(pc.multiply(pc.year(times), 12), pc.month(times)).fill_null(1).to_numpy() - 1
    return months
