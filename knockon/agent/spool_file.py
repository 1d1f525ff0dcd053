"""The spool's file, which a running agent and any number of `knockon emit` share."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from knockon.core.errors import InputError
from knockon.core.wire import Decoder, Gap, encode

T = TypeVar("T")

DEFAULT_SPOOL_MIB = 256
SPOOL_FILE = "spool.db"

# Version 2's records may have onsets, labels and the severity `change`. Those of version 1 read as they are.
_VERSION = 2
_LOCK_WAIT_S = 30
_PAGE_BYTES = 4096
_BATCHES = "(seq INTEGER PRIMARY KEY, epoch INTEGER, count INTEGER, first REAL, last REAL, body BLOB)"
_SCHEMA = [
    f"CREATE TABLE events {_BATCHES}",
    f"CREATE TABLE samples {_BATCHES}",
    "CREATE TABLE items (event TEXT PRIMARY KEY, held BLOB)",  # the filter's; NULL once an item has passed
    "CREATE TABLE inbox (id INTEGER PRIMARY KEY, body BLOB)",  # emitted, and not yet filtered or numbered
    "CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB)",  # what the agent needs after a restart
]
_PRAGMAS = (
    "synchronous = FULL",
    "wal_autocheckpoint = 200",
    f"journal_size_limit = {2**20}",
    "cache_size = -128",  # KiB: a queue gains nothing from more
    "secure_delete = FAST",  # Some builds write zeros, which takes as much disk again.
)


class SpoolFull(Exception):
    def __init__(self, cause: str = "it has reached `spool_mib`, and holds only events") -> None:
        super().__init__(cause)


def open_spool(path: Path | str) -> sqlite3.Connection:
    """Open the file, making or upgrading it if need be. It shrinks as rows are deleted."""
    db = sqlite3.connect(path, timeout=_LOCK_WAIT_S, isolation_level=None, check_same_thread=False)
    try:
        if _pragma(db, "user_version") < _VERSION:
            _upgrade(db)
        if (found := _pragma(db, "user_version")) != _VERSION:
            raise InputError(f"{path}: its version is {found}, and this knockon reads version {_VERSION}")
        _use_write_ahead_log(db)
        for pragma in _PRAGMAS:
            db.execute(f"PRAGMA {pragma}")
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def read_note(db: sqlite3.Connection, key: str, shape: Any, default: T) -> T:
    """The value kept under `key`, decoded as `shape`."""
    row = db.execute("SELECT value FROM notes WHERE key = ?", (key,)).fetchone()
    return Decoder[T](shape)(row[0]) if row else default


def write_note(db: sqlite3.Connection, key: str, value: object) -> None:
    db.execute("REPLACE INTO notes VALUES (?, ?)", (key, encode(value)))


def read_gap(db: sqlite3.Connection) -> Gap | None:
    return read_note(db, "gap", Gap, None)


def widen_gap(db: sqlite3.Connection, more: Gap) -> None:
    """Add to the record of what has been lost."""
    write_note(db, "gap", join_gaps(read_gap(db), more))


def join_gaps(one: Gap | None, other: Gap | None) -> Gap | None:
    if not one or not other:
        return one or other
    return Gap(
        min(one.first, other.first),
        max(one.last, other.last),
        one.samples + other.samples,
        one.events + other.events,
        one.corrupt_spools + other.corrupt_spools,
    )


def shrink_to(db: sqlite3.Connection, cap_bytes: int) -> None:
    """Within a transaction, drop the oldest samples until the rest fits. Events are never dropped."""
    gap = None
    while (_pragma(db, "page_count") - _pragma(db, "freelist_count")) * _PAGE_BYTES > cap_bytes:
        query = "DELETE FROM samples WHERE seq = (SELECT min(seq) FROM samples) RETURNING first, last, count"
        if not (dropped := db.execute(query).fetchall()):
            raise SpoolFull
        gap = join_gaps(gap, Gap(*dropped[0]))
    if gap:
        widen_gap(db, gap)


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def _upgrade(db: sqlite3.Connection) -> None:
    db.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
    db.execute("PRAGMA auto_vacuum = FULL")
    with transaction(db):
        if not _pragma(db, "user_version"):  # Another process may have won the race.
            for statement in _SCHEMA:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {_VERSION}")


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    # SQLite does not wait for the lock that this change needs, so wait for it in an empty transaction.
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            with transaction(db):
                pass
