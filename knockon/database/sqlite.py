"""A component's tables in an SQLite file of their own."""

import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

from sqlalchemy import URL, NullPool, create_engine, event
from sqlalchemy.engine import ExceptionContext

from knockon.database.connection import Database, DatabaseError, damaged
from knockon.database.schema import Schema, migrate, stored_version

_LOCK_WAIT_S = 30


def open_sqlite(path: Path | None, schema: Schema) -> Database:
    """Open the file and bring it up to date, or make it. With no path, the tables are in memory."""
    if path and not path.exists():
        _create(path, schema)
    if path and not path.stat().st_size:
        raise damaged(path, "it is empty")
    database = _connect(path)
    try:
        run = database.connection.exec_driver_sql
        if (verdict := run("PRAGMA quick_check(1)").scalar()) != "ok":
            raise damaged(path, str(verdict).splitlines()[-1])
        run(f"PRAGMA synchronous = {'FULL' if schema.sync else 'NORMAL'}")
        with database.transaction():
            found = max(stored_version(database, schema) or 0, run("PRAGMA user_version").scalar_one())
            if path and not found:
                raise damaged(path, "it holds none of knockon's tables")
            _migrate(database, schema, found or None)
        # Only now, or a migration that rebuilds a table would empty those that refer to it.
        run("PRAGMA foreign_keys = ON")
        run("PRAGMA secure_delete = FAST").close()  # Some builds would write what is deleted again, as zeros.
        run("PRAGMA wal_autocheckpoint = 200").close()
        run(f"PRAGMA journal_size_limit = {2**20}").close()
    except BaseException:
        database.close()
        raise
    return database


def _create(path: Path, schema: Schema) -> None:
    """The file appears whole or not at all, so one without tables is known to have lost them."""
    draft = path.with_suffix(".new")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for leftover in (draft, *(Path(f"{file}-{log}") for file in (path, draft) for log in ("wal", "journal"))):
        leftover.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    with closing(_connect(draft)) as database:
        database.connection.exec_driver_sql("PRAGMA auto_vacuum = FULL")
        with database.transaction():
            _migrate(database, schema, None)
        database.connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
    draft.rename(path)


def _migrate(database: Database, schema: Schema, found: int | None) -> None:
    if found != schema.version:
        migrate(database, schema, found, str(database.path))
        # Version 1 looks only here, and must refuse the file from now on.
        database.connection.exec_driver_sql(f"PRAGMA user_version = {schema.version}")


def _connect(path: Path | None) -> Database:
    engine = create_engine(
        URL.create("sqlite", database=str(path) if path else None),
        poolclass=NullPool,
        isolation_level="AUTOCOMMIT",
        connect_args={"timeout": _LOCK_WAIT_S, "check_same_thread": False},
    )
    event.listen(engine, "handle_error", partial(_explain, path))
    return Database(engine.connect(), path)


def _explain(path: Path | None, context: ExceptionContext) -> DatabaseError | None:
    error = context.original_exception
    if isinstance(error, sqlite3.OperationalError):
        return DatabaseError(f"{path}: {error}")
    return damaged(path, str(error)) if type(error) is sqlite3.DatabaseError else None
