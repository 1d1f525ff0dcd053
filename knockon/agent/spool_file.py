"""The spool's file, which a running agent and any number of `knockon emit` share."""

import sqlite3
from pathlib import Path
from typing import Any, TypeVar

from knockon.core.database import open_database, used_bytes
from knockon.core.wire import Decoder, Gap, encode

T = TypeVar("T")

DEFAULT_SPOOL_MIB = 256
SPOOL_FILE = "spool.db"

_VERSION = 2
_BATCHES = "(seq INTEGER PRIMARY KEY, epoch INTEGER, count INTEGER, first REAL, last REAL, body BLOB)"
_SCHEMA = [
    f"CREATE TABLE events {_BATCHES}",
    f"CREATE TABLE samples {_BATCHES}",
    "CREATE TABLE items (event TEXT PRIMARY KEY, held BLOB)",  # the filter's; NULL once an item has passed
    "CREATE TABLE inbox (id INTEGER PRIMARY KEY, body BLOB)",  # emitted, and not yet filtered or numbered
    "CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB)",  # what the agent needs after a restart
]
# Version 2's records may have onsets, labels and the severity `change`. Those of version 1 read as they are.
_MIGRATIONS: list[list[str]] = [[]]


class SpoolFull(Exception):
    def __str__(self) -> str:
        return "it has reached `spool_mib`, and holds only events"


def open_spool(path: Path | str) -> sqlite3.Connection:
    db = open_database(path, _SCHEMA, _VERSION, _MIGRATIONS)
    db.execute("PRAGMA cache_size = -128")  # KiB: a queue gains nothing from more
    db.execute("PRAGMA secure_delete = FAST")  # Some builds write zeros, which takes as much disk again.
    return db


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
    while used_bytes(db) > cap_bytes:
        query = "DELETE FROM samples WHERE seq = (SELECT min(seq) FROM samples) RETURNING first, last, count"
        if not (dropped := db.execute(query).fetchall()):
            raise SpoolFull
        gap = join_gaps(gap, Gap(*dropped[0]))
    if gap:
        widen_gap(db, gap)
