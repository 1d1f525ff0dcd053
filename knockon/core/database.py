"""Versioned SQLite files on the standard library, durable on commit and shrinking as rows are deleted."""

import math
import os
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from knockon.core.errors import InputError

_LOCK_WAIT_S = 30
_PAGE_BYTES = 4096


def open_database(
    path: Path | str, schema: list[str], version: int, migrations: Sequence[Sequence[str]] = ()
) -> sqlite3.Connection:
    """Open the file, make it or migrate it. The caller may use it from any thread, but from one at a time.

    `migrations` has the statements from version 1 to 2, from 2 to 3, and so on. All run in one transaction.
    """
    db = sqlite3.connect(path, timeout=_LOCK_WAIT_S, isolation_level=None, check_same_thread=False)
    try:
        if _version(db) == 0:
            db.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
            db.execute("PRAGMA auto_vacuum = FULL")
        if _version(db) <= len(migrations):
            with transaction(db):
                if (found := _version(db)) <= len(migrations):  # Another process may have won the race.
                    steps = migrations[found - 1 :] if found else [schema]
                    for statement in chain(*steps, [f"PRAGMA user_version = {version}"]):
                        db.execute(statement)
        if (found := _version(db)) != version:
            raise InputError(f"{path}: its version is {found}, and this knockon reads version {version}")
        _use_write_ahead_log(db)
        db.execute("PRAGMA synchronous = FULL")
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def used_bytes(db: sqlite3.Connection) -> int:
    pages, free = (db.execute(f"PRAGMA {name}_count").fetchone()[0] for name in ("page", "freelist"))
    return int(pages - free) * _PAGE_BYTES


def keep_disk_free(path: Path, least_bytes: int) -> None:
    """Raise as a full disk would if less is free. Deleting takes room, so some must be left."""
    with suppress(OSError):
        if _free_bytes(path) < least_bytes:
            raise sqlite3.OperationalError(f"its disk is full: under {least_bytes // 2**20} MiB is free")


def _free_bytes(path: Path) -> float:
    if sys.platform == "win32":
        import shutil  # With its compressors, it would add half a megabyte to every agent.

        return shutil.disk_usage(path.parent).free
    disk = os.statvfs(path)
    return disk.f_bavail * disk.f_frsize if disk.f_blocks else math.inf  # Some file systems state no size.


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    # SQLite does not wait for the lock that this change needs, so wait for it in an empty transaction.
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            with transaction(db):
                pass
    db.execute("PRAGMA wal_autocheckpoint = 200")
    db.execute(f"PRAGMA journal_size_limit = {2**20}")
