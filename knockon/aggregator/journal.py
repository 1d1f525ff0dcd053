"""What an admin node has acknowledged, kept until the store and the super node have it too."""

import math
import secrets
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from knockon.core.database import keep_disk_free, open_database, transaction, used_bytes
from knockon.core.errors import KnockonError
from knockon.core.events import Event, Sample
from knockon.core.link import HostStatus
from knockon.core.requests import Orders
from knockon.core.times import DAY_S
from knockon.core.wire import Batch, Decoder, encode

Kind = Literal["events", "samples", "heartbeats"]
KINDS: tuple[Kind, ...] = ("events", "samples", "heartbeats")

JOURNAL_FILE = "journal.db"
REMEMBER_SUBMITTED_S = 7 * DAY_S  # after it was last sent; the store also shows a later repeat as one row
REMEMBER_SUBMITTED_AT_LEAST_S = 600
REMEMBER_SENDERS_S = 365 * DAY_S
REMEMBER_STOPPED_S = 7 * DAY_S

_VERSION = 1
_SCHEMA = [
    "CREATE TABLE entries (position INTEGER PRIMARY KEY, kind TEXT, run TEXT, arrived REAL, body BLOB)",
    """CREATE TABLE senders (host TEXT, epoch INTEGER, kind TEXT, seq INTEGER, seen REAL,
                             PRIMARY KEY (host, epoch, kind)) WITHOUT ROWID""",
    """CREATE TABLE submitted (time INTEGER, host TEXT, event TEXT, is_end INTEGER, seen REAL,
                               PRIMARY KEY (time, host, event, is_end)) WITHOUT ROWID""",
    "CREATE TABLE stopped (host TEXT PRIMARY KEY, seen REAL, status BLOB)",
    "CREATE TABLE notes (key TEXT PRIMARY KEY, value)",
    "INSERT INTO notes VALUES ('id', lower(hex(randomblob(16)))), ('trimmed', 0), ('orders', NULL)",
]
_ROWS_AN_ENTRY: dict[Kind, int] = {"events": 5000, "samples": 100, "heartbeats": 10}
_DECODERS: dict[Kind, Decoder[list[Any]]] = {
    "events": Decoder(list[Event]),
    "samples": Decoder(list[Sample]),
    "heartbeats": Decoder(list[HostStatus]),
}
_SPARE_DISK_BYTES = 64 * 2**20
_TRIM_AT_ONCE = 500
_TRIM_BYTES = 8 * 2**20  # A step takes about as much of the spare disk.
_FORGET_AT_ONCE = 5000


class JournalError(KnockonError):
    """Nothing of what was to be written is accepted."""


class Entry(NamedTuple):
    position: int
    kind: Kind
    run: str
    body: bytes

    def rows(self) -> list[Any]:
        return _DECODERS[self.kind](self.body)


class Journal:
    """Blocking, and for one thread at a time.

    A journal restored from a backup must not reuse the numbers that it handed out since. So positions follow
    the clock, and the store knows each entry under the random name of the run that wrote it.
    """

    def __init__(self, folder: Path, cap_bytes: int) -> None:
        self._path = folder / JOURNAL_FILE
        self._cap_bytes = cap_bytes
        self._run = secrets.token_hex(16)
        with self._explained():
            self._db = open_database(self._path, _SCHEMA, _VERSION)
            self._db.execute("PRAGMA secure_delete = FAST")  # Some builds would write it all again, as zeros.
            self.id: str = self._note("id")
            newest = self._db.execute("SELECT max(position) FROM entries").fetchone()[0]
            self.last_position: int = newest or self._note("trimmed")
            self.size = used_bytes(self._db)
        self._next_position = self.last_position

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All that is written inside is on disk when it ends, or none of it."""
        self._next_position = self.last_position
        with self._explained(), transaction(self._db):
            yield
            self.size = used_bytes(self._db)
        self.last_position = self._next_position

    def append(self, kind: Kind, rows: Sequence[Event] | Sequence[Sample] | Sequence[HostStatus]) -> None:
        if rows:
            self._check_room()
        for start in range(0, len(rows), _ROWS_AN_ENTRY[kind]):
            self._next_position = max(self._next_position + 1, time.time_ns() // 1000)
            body = encode(rows[start : start + _ROWS_AN_ENTRY[kind]])
            self._db.execute(
                "INSERT INTO entries VALUES (?, ?, ?, ?, ?)",
                (self._next_position, kind, self._run, time.time(), body),
            )

    def probe(self) -> None:
        """Raises as `append` would, but appends nothing."""
        self._check_room()
        self._db.execute("REPLACE INTO notes SELECT * FROM notes WHERE key = 'id'")

    def first_time_batches(self, host: str, batches: list[Batch]) -> list[Batch]:
        """Those not seen before, which are remembered from now on."""
        newest: dict[tuple[int, str], int] = {}
        fresh = []
        for batch in batches:
            if (stream := (batch.epoch, batch.table)) not in newest:
                query = "SELECT max(seq) FROM senders WHERE host = ? AND epoch = ? AND kind = ?"
                newest[stream] = self._db.execute(query, (host, *stream)).fetchone()[0] or 0
            if batch.seq > newest[stream]:
                newest[stream] = batch.seq
                fresh.append(batch)
        if fresh:
            rows = [(host, *stream, seq, time.time()) for stream, seq in newest.items()]
            self._db.executemany("REPLACE INTO senders VALUES (?, ?, ?, ?, ?)", rows)
        return fresh

    def first_time_events(self, events: Sequence[Event]) -> list[Event]:
        """The same, for senders that number nothing."""
        now = time.time()
        fresh = []
        for event in events:
            row = (round(event.time * 1e6), event.host, event.event, event.end is not None, now)
            if self._db.execute("INSERT OR IGNORE INTO submitted VALUES (?, ?, ?, ?, ?)", row).rowcount:
                fresh.append(event)
            else:
                self._db.execute("REPLACE INTO submitted VALUES (?, ?, ?, ?, ?)", row)
        return fresh

    def note_host(self, status: HostStatus) -> None:
        """Only a clean stop is kept: a host that runs tells a restarted admin node the rest itself."""
        if status.heartbeat.stopping:
            self._db.execute(
                "REPLACE INTO stopped VALUES (?, ?, ?)", (status.host, status.seen, encode(status))
            )
        else:
            self._db.execute("DELETE FROM stopped WHERE host = ?", (status.host,))

    def stopped_hosts(self) -> list[HostStatus]:
        decode = Decoder[HostStatus](HostStatus)
        with self._explained():
            return [decode(status) for (status,) in self._db.execute("SELECT status FROM stopped")]

    def orders(self) -> Orders | None:
        return (saved := self._note("orders")) and Decoder[Orders](Orders)(saved)

    def save_orders(self, orders: Orders) -> None:
        self._db.execute("UPDATE notes SET value = ? WHERE key = 'orders'", (encode(orders),))

    def read(self, after: int, kinds: Sequence[Kind], most_bytes: int) -> tuple[list[Entry], int]:
        """The next entries of these kinds, and the position up to which that is all of them."""
        entries, size = [], 0
        query = f"""SELECT position, kind, run, body FROM entries
                    WHERE position > ? AND kind IN ({", ".join("?" * len(kinds))}) ORDER BY position"""
        with self._explained():
            for row in self._db.execute(query, (after, *kinds)):
                entries.append(entry := Entry(*row))
                if (size := size + len(entry.body)) >= most_bytes:
                    return entries, entry.position
        return entries, self.last_position

    def oldest_arrival(self) -> float | None:
        with self._explained():
            row = self._db.execute("SELECT arrived FROM entries ORDER BY position LIMIT 1").fetchone()
        return float(row[0]) if row else None

    def trim(self, uploaded: int, confirmed: int, keep_s: float) -> bool:
        """Delete some uploaded entries, and say whether there may be more.

        One that the super node has not confirmed stays for `keep_s`, or until the journal is half full.
        """
        # Not "now": what arrived while the clock was ahead must go too.
        expiry = time.time() - keep_s if keep_s and self.size < self._cap_bytes / 2 else math.inf
        query = "SELECT position, arrived, length(body) FROM entries WHERE position <= ? ORDER BY 1 LIMIT ?"
        last = size = 0
        with self.writing():
            for position, arrived, length in self._db.execute(query, (uploaded, _TRIM_AT_ONCE)).fetchall():
                if size < _TRIM_BYTES and (position <= confirmed or arrived <= expiry):
                    last, size = position, size + length
            if last:
                self._db.execute("DELETE FROM entries WHERE position <= ?", (last,))
                self._db.execute("UPDATE notes SET value = ? WHERE key = 'trimmed'", (last,))
        return bool(last)

    def forget_old_senders(self) -> None:
        with self.writing():
            for table, seconds in (("senders", REMEMBER_SENDERS_S), ("stopped", REMEMBER_STOPPED_S)):
                self._db.execute(f"DELETE FROM {table} WHERE seen < ?", (time.time() - seconds,))

    def forget_submitted(self, after: int) -> int | None:
        """One step through them by their time. Gives the next step's `after`, or None at the end.

        They go early from a journal that is a quarter full, or a busy API would fill it with them alone.
        """
        keep_s = REMEMBER_SUBMITTED_S if self.size < self._cap_bytes / 4 else REMEMBER_SUBMITTED_AT_LEAST_S
        query = "SELECT max(time) FROM (SELECT time FROM submitted WHERE time > ? ORDER BY time LIMIT ?)"
        with self.writing():
            last: int | None = self._db.execute(query, (after, _FORGET_AT_ONCE)).fetchone()[0]
            self._db.execute(
                "DELETE FROM submitted WHERE time > ? AND time <= ? AND seen < ?",
                (after, last, time.time() - keep_s),
            )
        return last

    def _check_room(self) -> None:
        if self.size > self._cap_bytes:
            raise JournalError(f"{self._path} has reached `journal_mib`")
        keep_disk_free(self._path, _SPARE_DISK_BYTES)

    def _note(self, key: str) -> Any:
        return self._db.execute("SELECT value FROM notes WHERE key = ?", (key,)).fetchone()[0]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            # After a checkpoint, the log reuses the disk that it has. There is none if opening failed.
            with suppress(sqlite3.Error, AttributeError):
                self._db.execute("PRAGMA wal_checkpoint")
            raise JournalError(f"{self._path}: {error}") from error
