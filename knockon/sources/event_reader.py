"""A file's rows as events."""

import logging
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.core.events import Severity
from knockon.core.labels import FLEET, MAX_LABELS, MAX_LABELS_LENGTH, host_of
from knockon.sources import cells, label_maps
from knockon.sources.checked_rows import BadCells, Faults, checked_chunks, note_missing, note_unread
from knockon.sources.columns import plain
from knockon.sources.event_columns import choose_columns
from knockon.sources.export_rows import ExportRows, recognise
from knockon.sources.files.rows import RowSource, TableRows
from knockon.sources.merge import merge_events
from knockon.sources.options import ROLES, ReadOptions
from knockon.sources.reading_summary import ReadingSummary
from knockon.sources.shapes import as_events, gathered, in_period, time_span
from knockon.sources.status_log import RowStatus, StatusLog, status_of
from knockon.sources.time_reader import TimeReader

MAX_MESSAGE_LENGTH = 8192  # of a column that becomes an annotation; the rest is cut

_FLAGS = ("lasting", "expired")
_PRIORITIES: dict[str, dict[str, Severity]] = {"priority": {"3": "warning"}}
_AS_SYSLOG = "severities read as syslog's, with 0 the worst, which --severity-map can change"

log = logging.getLogger(__name__)


class EventReader:
    """Chooses the columns when it is made. `summary` says what the last pass understood."""

    summary: ReadingSummary

    def __init__(self, rows: RowSource, options: ReadOptions) -> None:
        self.rows = rows = (not options.pattern and recognise(rows)) or rows
        self.options = options
        self.columns = choose_columns(rows, options)
        self.roles = roles = self.columns.roles
        others = [roles[role] for role in ("end", "onset") if role in roles]
        self._times = TimeReader(rows, options, roles["time"], others)
        self._export = rows.export if isinstance(rows, ExportRows) else None
        self._unknown_severities: dict[str, None] = {}
        self._notes: dict[str, None] = {}
        self._status_rows = 0  # if it is a status log

    def read(self) -> pa.Table:
        """One row for each time and series, in that order."""
        events = merge_events(pa.concat_tables(self.records()))
        self.report(len(events), time_span(events))
        return events

    def merged_chunks(self) -> Iterator[pa.Table]:
        """Like `read`, for a file that may not fit in memory. An event may be in several chunks."""
        count, span = 0, []
        for chunk in map(merge_events, gathered(self.records())):
            count += len(chunk)
            span += time_span(chunk)
            yield chunk
        self.report(count, span)

    def records(self) -> Iterator[pa.Table]:
        """Chunks of records in the file's order or, from a status log, one chunk of events."""
        self._times.start_again()
        names = [*self.roles.values(), *self.columns.labels, *self.columns.annotations]
        names += [name for name in (*self._times.date_columns, *_FLAGS) if name in self.rows.schema.names]
        chunks = checked_chunks(self.rows, names, self._convert, self.options.skip_bad_rows)
        for chunk in [self._from_statuses(pa.concat_tables(chunks))] if "status" in self.roles else chunks:
            yield in_period(chunk, *self.options.span)

    def times(self) -> Iterator[pa.Table]:
        """Chunks with only each row's `time`, which is much quicker than `records`."""

        def convert(chunk: pa.RecordBatch, faults: Faults) -> pa.Table:
            return pa.table({"time": self._times.times(chunk, faults)})

        names = [self.roles["time"], *self._times.date_columns]
        chunks = checked_chunks(self.rows, names, convert, self.options.skip_bad_rows)
        return (in_period(chunk, *self.options.span) for chunk in chunks)

    def report(self, count: int, times: list[float]) -> None:
        """Set `summary`, and log it."""
        roles = {role: self._heading(self.roles[role]) for role in ROLES if role in self.roles}
        if not self._status_rows:
            roles.pop("status", None)
        notes = list(self._notes)
        if "host" not in roles:
            notes.append(
                "the host is named by the labels" if self.columns.labels else f"the host is {FLEET!r}"
            )
        if self.columns.mask_numbers:
            notes.append("numbers in an event's name read as #")
        if words := list(self._unknown_severities):
            notes.append(
                f"{', '.join(map(repr, words[:5]))} read as warning, which --severity-map can change"
            )
        labels = [
            name or self.rows.heading(column).partition(" + ")[0]
            for column, name in self.columns.labels.items()
        ]
        layout = f"a status log of {self._status_rows:,} rows" if self._status_rows else ""
        self.summary = ReadingSummary(
            file=self.rows.name,
            layout=self._export.name if self._export else layout,
            columns=roles,
            labels=[name for name in labels if name != "alertname" and self.options.labels != ()],
            count=count,
            times=times,
            notes=notes,
        )
        if not isinstance(self.rows, TableRows):
            log.info(self.summary)

    def _heading(self, column: str) -> str:
        return " + ".join([*self._times.dates.get(column, ()), self.rows.heading(column)])

    def _from_statuses(self, records: pa.Table) -> pa.Table:
        statuses, records = records["status"].to_numpy(), records.drop_columns("status")
        if not len(records) or not (self.columns.status_is_certain or (statuses >= RowStatus.OK).any()):
            return records
        status_log, name = StatusLog(records, statuses), self.roles["status"]
        is_log = self.columns.status_is_certain or status_log.is_log()
        if is_log is None:
            raise InputError(
                f"{self.rows.name}: it could be a status log or a list of alerts:\n"
                f"  --columns status={name!r} gives {len(status_log.events()):,} events\n"
                f"  --columns status= gives {len(records):,} events, one for each row"
            )
        self._status_rows = len(records) * is_log
        if not is_log:
            self._notes[f"{name!r} seldom ends an earlier row, so every row is an event"] = None
        return status_log.events() if is_log else records

    def _convert(self, chunk: pa.RecordBatch, faults: Faults) -> pa.Table:
        roles = self.roles
        problems: Faults = []
        times = self._times.times(chunk, problems)
        labels = self._label_maps(chunk, self.columns.labels, "labels", problems)
        columns = {"time": times, "event": self._kinds(chunk, labels, problems)}
        columns["severity"] = self._severities(chunk, labels)
        columns["labels"] = label_maps.without(labels, "alertname")
        columns["host"] = self._hosts(chunk, columns["labels"])
        if self.options.labels == ():
            del columns["labels"]
        columns["annotations"] = self._label_maps(chunk, self.columns.annotations, "annotations", problems)
        # Exports mark an open event with an end of 0, of the year 1 or of the year 9999.
        for role, in_order in (("end", pc.greater_equal), ("onset", pc.less)):
            if name := roles.get(role):
                others = self._times.beside(chunk, name, times)
                note_unread(problems, name, "a time", chunk[name], others)
                columns[role] = pc.if_else(in_order(others, times), cells.plausible(others), None)
        for name in set(_FLAGS) & set(chunk.column_names):
            columns[name] = cells.as_flags(chunk[name])
        events = as_events(pa.table(columns))
        if name := roles.get("status"):
            statuses = cells.each(cells.as_text(chunk[name]).fill_null(""), pa.int8(), _status_number)
            events = events.append_column("status", statuses)
            if self.columns.status_is_certain:  # such rows need not name an event
                noted = pc.equal(statuses, RowStatus.NOTED.value)
                problems = [each._replace(mask=pc.and_not(each.mask, noted)) for each in problems]
                events = events.set_column(0, "time", times.fill_null(0))
                events = events.set_column(2, "event", cells.as_text(columns["event"]).fill_null(""))
        faults += problems
        return events

    def _kinds(self, chunk: pa.RecordBatch, labels: pa.Array, faults: Faults) -> pa.Array:
        name = self.roles.get("event")
        text = chunk[name] if name else pc.map_lookup(labels, "alertname", "first")
        kinds = cells.as_names(
            cells.without_numbers(cells.as_text(text)) if self.columns.mask_numbers else text
        )
        if name or not self.columns.labels:
            note_missing(faults, name or "", "a name", kinds)
        else:
            note_missing(faults, next(iter(self.columns.labels)), "labels with an alertname", kinds)
        return kinds

    def _hosts(self, chunk: pa.RecordBatch, labels: pa.Array) -> pa.Array:
        name = self.roles.get("host")
        named = cells.as_hosts(chunk[name]) if name else pa.nulls(len(chunk), pa.string())
        if name and not named.null_count:
            return named
        codes, distinct = label_maps.label_codes(labels)
        hosts = (
            pa.array(map(host_of, label_maps.to_dicts(distinct)), pa.string()).dictionary_encode().take(codes)
        )
        return pc.coalesce(cells.as_text(named), cells.as_text(hosts)).dictionary_encode() if name else hosts

    def _severities(self, chunk: pa.RecordBatch, labels: pa.Array) -> pa.Array:
        name = self.roles.get("severity") or self.roles.get("status")
        if name:
            words = cells.as_text(chunk[name])
        elif label_maps.has_labels(labels):
            words = pc.map_lookup(labels, "severity", "first")
        else:
            return pa.DictionaryArray.from_arrays(np.zeros(len(chunk), np.int32), ["warning"])
        coded = words.fill_null("").dictionary_encode()
        levels = pa.array(
            [self._severity(word.strip(), name) for word in coded.dictionary.to_pylist()], pa.string()
        )
        return levels.dictionary_encode().take(coded.indices)

    def _severity(self, word: str, column: str | None) -> Severity:
        # A priority is counted from 1, unlike syslog's numbers.
        own = self._export.severities if self._export else _PRIORITIES.get(plain(column or ""))
        known = self.options.known_severity(word, own)
        if known and word.isdigit() and own is None and word not in self.options.severity_map:
            self._notes[_AS_SYSLOG] = None
        if not known and word and status_of(word) is None and word != column and self.roles.get("severity"):
            self._unknown_severities[word[:40]] = None
        return known or "warning"

    def _label_maps(
        self, chunk: pa.RecordBatch, names: dict[str, str], what: str, faults: Faults
    ) -> pa.Array:
        if not names:
            return label_maps.no_labels(len(chunk))
        columns, maps = {}, []
        for column, name in names.items():
            if not name:
                maps.append(label_maps.parsed(chunk[column]))
                note_unread(faults, column, "a JSON object", chunk[column], maps[-1])
            elif f".{what}." in f".{column}":  # as it came
                columns[name] = cells.as_text(chunk[column])
            elif what == "labels":
                columns[name] = cells.as_hosts(chunk[column])
            else:
                columns[name] = cells.cut(cells.as_text(chunk[column]), MAX_MESSAGE_LENGTH)
        joined = label_maps.union(columns, maps, len(chunk))
        if (too_large := label_maps.past_limits(joined)).true_count:
            longest = max(names, key=lambda column: chunk[column].filter(too_large)[:1].nbytes)
            limits = (
                f"within a row's limits of {MAX_LABELS} {what} and {MAX_LABELS_LENGTH:,} characters in all"
            )
            faults.append(BadCells(longest, limits, too_large))
        return joined


def _status_number(word: str) -> int:
    return int(status_of(word) or RowStatus.FIRING)
