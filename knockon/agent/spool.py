"""All that an agent keeps on disk. A failing disk is reported and worked around."""

import logging
import math
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec import structs

from knockon.agent.batch_queue import BatchQueue
from knockon.agent.filter import Filter
from knockon.agent.settings import AgentSettings
from knockon.agent.spool_file import (
    SPOOL_FILE,
    SpoolFull,
    join_gaps,
    open_spool,
    read_gap,
    read_note,
    shrink_to,
    transaction,
    widen_gap,
    write_note,
)
from knockon.core.daemon import Trouble
from knockon.core.errors import InputError, KnockonError
from knockon.core.events import Labels
from knockon.core.folders import free_bytes
from knockon.core.globs import glob_matcher
from knockon.core.labels import check_labels
from knockon.core.thresholds import Firing
from knockon.core.wire import (
    Assignment,
    Batch,
    Gap,
    Holdings,
    Malformed,
    Occurrence,
    Reading,
    Table,
    decode_occurrences,
)

T = TypeVar("T")

RESERVE_BYTES = 2**20
_SPARE_DISK_BYTES = 4 * 2**20  # for events, and for deleting
_INBOX_ROWS_AT_ONCE = 4
_FAILURES = (sqlite3.Error, Malformed, SpoolFull)

log = logging.getLogger(__name__)


class Shipment(NamedTuple):
    """The batches of one parcel, and the queue to delete them from once they are acknowledged."""

    queue: BatchQueue
    batches: list[Batch]


class Spool:
    """A queue on disk, and a small reserve in memory so that a host can still say that its disk is full."""

    def __init__(self, settings: AgentSettings) -> None:
        self._settings = settings
        self._path = settings.state / SPOOL_FILE
        self._cap_bytes = settings.spool_mib * 2**20
        self._trouble = Trouble(f"spool {self._path}")
        self._reserve_db = open_spool(":memory:")
        self._reserve = BatchQueue(self._reserve_db)
        self._lost: Gap | None = None  # what even the reserve had no room for
        self._missed: set[str] | None = None  # kinds of event that the disk has not heard of, if it is behind
        self._files = ExitStack()
        self.firing: list[Firing] = []
        self.assignment = Assignment()
        try:
            self._open()
        except _FAILURES as error:
            if not _is_corruption(error):
                raise KnockonError(f"{self._path}: {error}") from error
            self._start_afresh(error)

    def close(self) -> None:
        if self._missed is not None:
            self._write(self._catch_up)
        if lost := join_gaps(self._gap_in_memory(), self._reserve.waiting()):
            log.warning(f"the spool had no room for {lost.events:,} events and {lost.samples:,} samples")
            self._write(lambda: widen_gap(self._db, lost))
        self._reserve_db.close()
        self._files.close()

    def add_events(self, events: Sequence[Occurrence], firing: list[Firing] | None = None) -> None:
        """Filter and queue events. `firing` is saved with them, so a restart repeats or forgets none."""

        def add() -> None:
            self._queue.add("events", self._filter.admit(events, _wanted(self.assignment)))
            write_note(self._db, "firing", self.firing)

        self.firing = self.firing if firing is None else firing
        if not self._add(add, durably=True):
            self._missed = {*(self._missed or ()), *(each.event for each in events)}
            self._add_to_reserve("events", events)

    def add_samples(self, samples: Sequence[Reading]) -> None:
        def add() -> None:
            if free_bytes(self._path) < _SPARE_DISK_BYTES:
                raise SpoolFull(f"its disk is full: under {_SPARE_DISK_BYTES >> 20} MiB is free")
            self._queue.add("samples", samples)

        if not self._add(add, durably=False):
            self._add_to_reserve("samples", samples)

    def take_inbox(self) -> bool:
        """Label, filter and queue some of what `knockon emit` left. False when there is no more."""

        def move() -> None:
            for row_id, body in rows:
                events = [_labelled(each, self._settings.labels) for each in decode_occurrences(body)]
                self._queue.add("events", self._filter.admit(events, _wanted(self.assignment)))
                self._db.execute("DELETE FROM inbox WHERE id = ?", (row_id,))

        query = f"SELECT id, body FROM inbox ORDER BY id LIMIT {_INBOX_ROWS_AT_ONCE}"
        rows: list[tuple[int, bytes]] = self._read(lambda: self._db.execute(query).fetchall(), [])
        return bool(rows) and self._write(move)

    def assign(self, assignment: Assignment) -> bool:
        """Keep the assignment, and release the held events that it calls for."""

        def save() -> None:
            is_wanted = glob_matcher(("*",) if is_new_recall else _wanted(assignment))
            names = [held.event for held in self._filter.holdings().items if is_wanted(held.event)]
            self._queue.add("events", self._filter.release(names))
            write_note(self._db, "assignment", assignment)

        is_new_recall = assignment.recall not in ("", self.assignment.recall)
        if not self._write(save):
            return False
        self.assignment = assignment
        if is_new_recall:
            self._recalled_up_to = self._queue.last_seq
        return True

    def recalled(self) -> str:
        """The last recall, once the admin node has all that it released."""
        is_under_way = self._read(lambda: self._queue.has_events_up_to(self._recalled_up_to), True)
        return "" if is_under_way else self.assignment.recall

    def next_shipment(self) -> Shipment:
        """The batches to send next. Disk and reserve take turns, so that no end overtakes its start."""
        on_disk: list[Batch] = self._read(self._queue.oldest, [])
        if not (in_memory := self._reserve.oldest()):
            return Shipment(self._queue, on_disk)
        disks_turn, reserves_turn = min(map(_turn, on_disk), default=math.inf), _turn(in_memory[0])
        if disks_turn < reserves_turn:
            return Shipment(self._queue, [each for each in on_disk if _turn(each) < reserves_turn])
        return Shipment(self._reserve, [each for each in in_memory if _turn(each) <= disks_turn])

    def acknowledge(self, shipment: Shipment) -> None:
        shipment.queue.acknowledge(shipment.batches)
        if shipment.queue is self._reserve:
            self._reserve.delete_acknowledged()
        elif shipment.batches:
            self._write(self._queue.delete_acknowledged, durably=False)

    def backlog_bytes(self) -> int:
        return self._read(self._queue.waiting_bytes, 0)

    def holdings(self) -> Holdings | None:
        return self._read(self._filter.holdings, None)

    def gap(self) -> Gap | None:
        """All that has been dropped for want of room, or lost to corruption."""
        return join_gaps(self._read(lambda: read_gap(self._db), None), self._gap_in_memory())

    def _gap_in_memory(self) -> Gap | None:
        return join_gaps(read_gap(self._reserve_db), self._lost)

    def _add(self, change: Callable[[], None], durably: bool) -> bool:
        def add() -> None:
            if self._missed is not None:
                self._catch_up()
            change()
            shrink_to(self._db, self._cap_bytes)

        if worked := self._write(add, durably):
            self._missed = None
            self._trouble.clear()
        return worked

    def _catch_up(self) -> None:
        """What went through the reserve was not filtered, so the rest of its kind must not be held."""
        self._queue.add("events", self._filter.release(self._missed or ()))
        write_note(self._db, "firing", self.firing)

    def _add_to_reserve(self, table: Table, rows: Sequence[Occurrence] | Sequence[Reading]) -> None:
        self._reserve.number_after(self._queue)
        try:
            with transaction(self._reserve_db):
                self._reserve.add(table, rows)
                shrink_to(self._reserve_db, RESERVE_BYTES)
        except SpoolFull:
            self._lost = join_gaps(self._lost, Gap(rows[0].time, rows[-1].time, **{table: len(rows)}))

    def _open(self) -> None:
        self._db = open_spool(self._path)
        self._files.callback(self._db.close)
        if (verdict := self._db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise Malformed(verdict)
        self._queue = BatchQueue(self._db)
        self._filter = Filter(self._db, self._settings.filter)
        self.assignment = read_note(self._db, "assignment", Assignment, self.assignment)
        self.firing = read_note(self._db, "firing", list[Firing], self.firing)
        self._recalled_up_to = self._queue.last_seq

        def apply_settings() -> None:
            write_note(self._db, "cap", self._cap_bytes)
            write_note(self._db, "labels", self._settings.labels)
            self._queue.add("events", self._filter.reconsider())

        self._write(apply_settings)

    def _start_afresh(self, cause: Exception) -> None:
        now = time.time()
        aside = f"{self._path}.corrupt-{now:.0f}"
        log.error(f"{self._path} is corrupt ({cause}). It is now {aside}, and what it held is not sent.")
        self._files.close()
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{self._path}{suffix}").rename(f"{aside}{suffix}")
        self._open()
        self._missed = self._missed or set()
        self._write(lambda: widen_gap(self._db, Gap(now, now, corrupt_spools=1)))

    def _read(self, query: Callable[[], T], fallback: T) -> T:
        try:
            return query()
        except _FAILURES as error:
            self._recover(error)
            return fallback

    def _write(self, change: Callable[[], None], durably: bool = True) -> bool:
        """Run `change` in a transaction, and say if it worked. Unless `durably`, a power cut may undo it."""
        self._queue.number_after(self._reserve)
        try:
            self._db.execute(f"PRAGMA synchronous = {'FULL' if durably else 'NORMAL'}")
            with transaction(self._db):
                change()
        except _FAILURES as error:
            self._recover(error)
            return False
        return True

    def _recover(self, error: Exception) -> None:
        if _is_corruption(error):
            self._start_afresh(error)
            return
        self._trouble.report(error)
        with suppress(sqlite3.Error):  # After a checkpoint, the log reuses the disk that it already has.
            self._db.execute("PRAGMA wal_checkpoint")


def _wanted(assignment: Assignment) -> tuple[str, ...]:
    """Globs of the kinds that someone asked for, by a live rule or by a request's threshold."""
    thresholds = (each for request in assignment.requests for each in request.thresholds)
    return (*assignment.wanted, *(each.event_for(each.attribute) for each in thresholds))


def _labelled(event: Occurrence, labels: Labels) -> Occurrence:
    """The event with the agent's labels too. Its own win, and stand alone if both would pass a limit."""
    if not labels:
        return event
    try:
        check_labels(joined := labels | event.labels)
    except InputError:
        return event
    return structs.replace(event, labels=joined)


def _turn(batch: Batch) -> float:
    return batch.seq if batch.table == "events" else math.inf


def _is_corruption(error: Exception) -> bool:
    # sqlite3 raises its base class for a damaged file, and subclasses for a full disk or a lock.
    return type(error) in (sqlite3.DatabaseError, Malformed)
