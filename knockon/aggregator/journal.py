"""What an admin node has acknowledged, kept until the store and the super node have it too."""

import math
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from sqlalchemy import Table, bindparam, func, select

from knockon.aggregator.journal_tables import (
    ENTRIES,
    FIRING,
    HEADER,
    SENDERS,
    STOPPED,
    SUBMITTED,
    submitted_key,
)
from knockon.core.events import Event, Sample
from knockon.core.folders import free_bytes
from knockon.core.link import HostStatus
from knockon.core.requests import Orders
from knockon.core.times import DAY_S
from knockon.core.wire import Batch, Decoder, Parcel, encode
from knockon.database import Database, DatabaseError

Kind = Literal["events", "samples", "heartbeats"]
KINDS: tuple[Kind, ...] = ("events", "samples", "heartbeats")

REMEMBER_SUBMITTED_S = 7 * DAY_S  # after it was last sent; the store also shows a later repeat as one row
REMEMBER_SUBMITTED_AT_LEAST_S = 600
REMEMBER_SENDERS_S = 365 * DAY_S
REMEMBER_STOPPED_S = 7 * DAY_S

_ROWS_AN_ENTRY: dict[Kind, int] = {"events": 5000, "samples": 100, "heartbeats": 10}
_DECODERS: dict[Kind, Decoder[list[Any]]] = {
    "events": Decoder(list[Event]),
    "samples": Decoder(list[Sample]),
    "heartbeats": Decoder(list[HostStatus]),
}
_SUBMITTED_ROW_BYTES = 60
_SPARE_DISK_BYTES = 64 * 2**20  # Deleting takes room too.
_READ_AT_ONCE = 5000
_TRIM_AT_ONCE = 500
_TRIM_BYTES = 8 * 2**20  # A step takes about as much of the spare disk.
_FORGET_AT_ONCE = 5000

# Built once, since building a statement costs more than running it.
_ADD_ENTRY, _ADD_FIRING = ENTRIES.insert(), FIRING.insert()
_NEWEST_BATCHES = select(*SENDERS.c["host", "epoch", "kind", "seq"]).where(
    SENDERS.c.host.in_(bindparam("hosts", expanding=True))
)
_AFTER = (ENTRIES.c.position > bindparam("after"), ENTRIES.c.kind.in_(bindparam("kinds", expanding=True)))
_SIZES = (
    select(ENTRIES.c.position, func.length(ENTRIES.c.body))
    .where(*_AFTER)
    .order_by(ENTRIES.c.position)
    .limit(_READ_AT_ONCE)
)
_BODIES = (
    select(*ENTRIES.c["position", "kind", "run", "body"])
    .where(*_AFTER, ENTRIES.c.position <= bindparam("last"))
    .order_by(ENTRIES.c.position)
)


class Entry(NamedTuple):
    position: int
    kind: Kind
    run: str
    body: bytes

    def rows(self) -> list[Any]:
        return _DECODERS[self.kind](self.body)


class Written(NamedTuple):
    """One transaction's entries, with the rows that each was encoded from."""

    after: int  # the position before them
    entries: list[tuple[Entry, Sequence[Any]]]

    @property
    def size(self) -> int:
        return sum(len(entry.body) for entry, _ in self.entries)


class Journal:
    """Numbered entries in a database. Blocking, and for one thread at a time. Raises DatabaseError.

    A journal restored from a backup must not reuse the numbers that it handed out since. So positions follow
    the clock, and the store knows each entry under the random name of the run that wrote it.
    """

    def __init__(self, database: Database, cap_bytes: int) -> None:
        self._db = database
        self._cap_bytes = cap_bytes
        self._run = secrets.token_hex(16)
        self.require_active = database.require_active
        with database.transaction():
            if not database.execute(select(HEADER.c.id)).all():
                database.execute(HEADER.insert().values(id=secrets.token_hex(16), trimmed=0))
            self.id, trimmed = database.execute(select(*HEADER.c["id", "trimmed"])).one()
            self.last_position: int = self._value(func.max(ENTRIES.c.position)) or trimmed
            submitted = self._value(func.count(SUBMITTED.c.key))
            self.size = self._bytes_in(ENTRIES) + self._bytes_in(FIRING) + submitted * _SUBMITTED_ROW_BYTES
        self._written = Written(self.last_position, [])

    @contextmanager
    def writing(self) -> Iterator[Written]:
        """All that is written inside is on disk when it ends, or none of it."""
        size = self.size
        self._written = written = Written(self.last_position, [])
        try:
            with self._db.transaction():
                yield written
        except BaseException:
            self.size = size
            raise
        if written.entries:
            self.last_position = written.entries[-1][0].position
        self._written = Written(self.last_position, [])

    def append(self, kind: Kind, rows: Sequence[Event] | Sequence[Sample] | Sequence[HostStatus]) -> None:
        """Add rows as one or more entries. Call it inside `writing`."""
        if rows:
            self._check_room()
        written = self._written.entries
        for start in range(0, len(rows), _ROWS_AN_ENTRY[kind]):
            previous = written[-1][0].position if written else self.last_position
            part = rows[start : start + _ROWS_AN_ENTRY[kind]]
            entry = Entry(max(previous + 1, time.time_ns() // 1000), kind, self._run, encode(part))
            self._db.execute(_ADD_ENTRY, entry._asdict() | {"arrived": time.time()})
            self.size += len(entry.body)
            written.append((entry, part))

    def probe(self) -> None:
        """Raises as `append` would, but appends nothing."""
        self._check_room()
        self._db.execute(HEADER.update().values(trimmed=HEADER.c.trimmed))

    def first_time_batches(self, parcels: Mapping[str, Parcel]) -> list[tuple[str, Batch]]:
        """The batches not seen before, each with its host. They are remembered from now on."""
        if not (hosts := [host for host, parcel in parcels.items() if parcel.batches]):
            return []
        known = self._db.execute(_NEWEST_BATCHES, {"hosts": hosts})
        newest = {(host, epoch, kind): seq for host, epoch, kind, seq in known}
        fresh, changed, now = [], {}, time.time()
        for host in hosts:
            for batch in parcels[host].batches:
                if batch.seq > newest.get(stream := (host, batch.epoch, batch.table), 0):
                    newest[stream] = batch.seq
                    changed[stream] = dict(zip(SENDERS.c.keys(), (*stream, batch.seq, now), strict=True))
                    fresh.append((host, batch))
        self._db.upsert(SENDERS, list(changed.values()))
        return fresh

    def first_time_events(self, events: Sequence[Event]) -> list[Event]:
        """The events not seen before, of senders that number nothing. They are remembered from now on."""
        if not events:
            return []
        fresh: dict[str, Event] = {}
        for event in events:
            fresh.setdefault(submitted_key(event), event)
        now = time.time()
        new = self._db.add_keys(SUBMITTED, list(fresh), seen=now)
        self.size += len(new) * _SUBMITTED_ROW_BYTES
        if repeats := fresh.keys() - new:
            again = self._db.among(SUBMITTED.c.key, list(repeats))
            self._db.execute(SUBMITTED.update().where(again).values(seen=now))
        return [event for key, event in fresh.items() if key not in repeats]

    def log_firing(self, bodies: Sequence[bytes], replace: bool) -> None:
        """Add to the log of firing alerts or, with `replace`, start it afresh."""
        if replace:
            self.size -= self._bytes_in(FIRING)
            self._db.execute(FIRING.delete())
        for body in bodies:
            self._db.execute(_ADD_FIRING, {"body": body})
            self.size += len(body)

    def firing_log(self) -> list[bytes]:
        return list(self._db.execute(select(FIRING.c.body).order_by(FIRING.c.position)).scalars())

    def note_hosts(self, statuses: Sequence[HostStatus]) -> None:
        """Remember which hosts stopped cleanly. Those that run report again after a restart."""
        stopped = [each for each in statuses if each.heartbeat.stopping]
        self._db.upsert(
            STOPPED, [{"host": each.host, "seen": each.seen, "status": encode(each)} for each in stopped]
        )
        if running := [each.host for each in statuses if not each.heartbeat.stopping]:
            self._db.execute(STOPPED.delete().where(self._db.among(STOPPED.c.host, running)))

    def stopped_hosts(self) -> list[HostStatus]:
        return list(map(Decoder(HostStatus), self._db.execute(select(STOPPED.c.status)).scalars()))

    def orders(self) -> Orders | None:
        return (saved := self._value(HEADER.c.orders)) and Decoder[Orders](Orders)(saved)

    def save_orders(self, orders: Orders) -> None:
        self._db.execute(HEADER.update().values(orders=encode(orders)))

    def read(self, after: int, kinds: Sequence[Kind], most_bytes: int) -> tuple[list[Entry], int]:
        """The next entries of these kinds, and the position up to which that is all of them."""
        wanted = {"after": after, "kinds": kinds}
        sizes = self._db.execute(_SIZES, wanted).all()
        last = sizes[-1].position if len(sizes) == _READ_AT_ONCE else self.last_position
        for position, size in sizes:
            if (most_bytes := most_bytes - size) <= 0:
                last = position
                break
        rows = self._db.execute(_BODIES, wanted | {"last": last}).all() if sizes else []
        return [Entry(*row) for row in rows], last

    def oldest_arrival(self) -> float | None:
        return self._db.execute(select(ENTRIES.c.arrived).order_by(ENTRIES.c.position).limit(1)).scalar()

    def trim(self, uploaded: int, confirmed: int, keep_s: float) -> bool:
        """Delete some uploaded entries, and say whether there may be more.

        One that the super node has not confirmed stays for `keep_s`, or until the journal is half full.
        """
        # Not "now": what arrived while the clock was ahead must go too.
        expiry = time.time() - keep_s if keep_s and self.size < self._cap_bytes / 2 else math.inf
        position = ENTRIES.c.position
        query = select(position, ENTRIES.c.arrived, func.length(ENTRIES.c.body)).where(position <= uploaded)
        last = size = freed = 0
        with self.writing():
            oldest = self._db.execute(query.order_by(position).limit(_TRIM_AT_ONCE)).all()
            for each, arrived, length in oldest:
                size += length
                if freed < _TRIM_BYTES and (each <= confirmed or arrived <= expiry):
                    last, freed = each, size
            if last:
                self._db.execute(ENTRIES.delete().where(position <= last))
                self._db.execute(HEADER.update().values(trimmed=last))
                self.size -= freed
        return bool(last)

    def forget_old_senders(self) -> None:
        with self.writing():
            for table, seconds in ((SENDERS, REMEMBER_SENDERS_S), (STOPPED, REMEMBER_STOPPED_S)):
                self._db.execute(table.delete().where(table.c.seen < time.time() - seconds))

    def forget_submitted(self, after: str) -> str | None:
        """Delete some old keys of submitted events. Gives the next call's `after`, or None at the end.

        They go early from a journal that is a quarter full, or a busy API would fill it with them alone.
        """
        keep_s = REMEMBER_SUBMITTED_S if self.size < self._cap_bytes / 4 else REMEMBER_SUBMITTED_AT_LEAST_S
        key = SUBMITTED.c.key
        step = select(key).where(key > after).order_by(key).limit(_FORGET_AT_ONCE).subquery()
        with self.writing():
            last: str | None = self._value(func.max(step.c.key))
            if last:
                old = SUBMITTED.delete().where(
                    key > after, key <= last, SUBMITTED.c.seen < time.time() - keep_s
                )
                self.size -= self._db.execute(old).rowcount * _SUBMITTED_ROW_BYTES
        return last

    def _check_room(self) -> None:
        if self.size > self._cap_bytes:
            raise DatabaseError(f"{self._db.path or 'the journal'} has reached `journal_mib`")
        if self._db.path and free_bytes(self._db.path) < _SPARE_DISK_BYTES:
            raise DatabaseError(
                f"{self._db.path}: its disk is full: under {_SPARE_DISK_BYTES >> 20} MiB is free"
            )

    def _bytes_in(self, table: Table) -> int:
        return int(self._value(func.sum(func.length(table.c.body))) or 0)

    def _value(self, expression: Any) -> Any:
        return self._db.execute(select(expression)).scalar_one()
