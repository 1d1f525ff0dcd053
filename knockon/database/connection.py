"""One component's connection to its tables."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from sqlalchemy import (
    ARRAY,
    JSON,
    ColumnElement,
    Connection,
    CursorResult,
    Executable,
    Table,
    Text,
    any_,
    bindparam,
    func,
    literal,
    select,
    true,
)

from knockon.core.errors import KnockonError

Values = Mapping[str, Any]


class DatabaseError(KnockonError):
    """The database cannot be read or written now. The message names it, so it is for operators alone."""


def damaged(path: Path | None, sign: str) -> DatabaseError:
    """The error for an SQLite file, or with no path a PostgreSQL database, whose content cannot be read."""
    if path is None:
        return DatabaseError(f"the database is damaged: {sign}. Stop knockon, and restore it from a backup")
    return DatabaseError(
        f"{path} is damaged: {sign}. Stop knockon, move it and its -wal file away, and restore it from a"
        " backup. If there is none, knockon makes a new one, without what it held"
    )


class Database:
    """Blocking. Threads take turns, a statement or a transaction at a time.

    `path` is the SQLite file, if it is one. `require_active` raises `DatabaseError` once another server may
    have taken over: call it just before acting on the outside world. Statements are fenced without it.
    """

    def __init__(
        self,
        connection: Connection,
        path: Path | None = None,
        require_active: Callable[[], None] = lambda: None,
    ) -> None:
        self.connection, self.path, self.require_active = connection, path, require_active
        self._is_sqlite = connection.dialect.name == "sqlite"
        self._lock = threading.RLock()
        self._in_transaction = False

    def execute(
        self, statement: Executable, values: Values | Sequence[Values] | None = None
    ) -> CursorResult[*tuple[Any, ...]]:
        """Run a statement, once for each of a list of values. Outside a transaction it commits at once."""
        with self._lock:
            self._require_usable()
            return self.connection.execute(statement, values)

    @contextmanager
    def transaction(self, read_only: bool = False) -> Iterator[None]:
        """All that is executed inside is stored when it ends, or none of it. An inner one joins the outer.

        One that is `read_only` sees the tables as they are at one moment, and holds up no writer.
        """
        with self._lock:
            if self._in_transaction:
                yield
                return
            self._require_usable()
            if self._is_sqlite:
                begin, commit = "BEGIN" if read_only else "BEGIN IMMEDIATE", "COMMIT"
            else:
                begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if read_only else "BEGIN"
                commit = "SELECT; COMMIT"  # After a failed statement, COMMIT alone would report success.
            self.connection.exec_driver_sql(begin)
            self._in_transaction = True
            try:
                yield
                self.connection.exec_driver_sql(commit)
            except BaseException:
                self._roll_back()
                raise
            finally:
                self._in_transaction = False

    def insert(self, table: Table) -> Any:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return _dialect(self._is_sqlite).insert(table)

    def add_keys(self, table: Table, keys: Sequence[str], **values: Any) -> Sequence[str]:
        """Insert a row with these values for each text key that the table lacks, and give those keys."""
        statement = _adding_keys(self._is_sqlite, table, *values)
        return self.execute(statement, {"keys": json.dumps(keys), **values}).scalars().all()

    def upsert(self, table: Table, rows: Values | Sequence[Values]) -> None:
        """Insert rows. Where a primary key is taken, set that row's given columns instead."""
        if rows:
            given = rows if isinstance(rows, Mapping) else rows[0]
            self.execute(_upserting(self._is_sqlite, table, *given), rows)

    def among(self, column: ColumnElement[str], texts: Sequence[str]) -> ColumnElement[bool]:
        """`column.in_(texts)` for any number of texts: both databases limit a statement's parameters."""
        if self._is_sqlite:
            return column.in_(select(func.json_each(json.dumps(texts)).table_valued("value")))
        return column == any_(literal(list(texts), ARRAY(Text)))

    def close(self) -> None:
        with self._lock, suppress(DatabaseError):
            self.connection.close()

    def _require_usable(self) -> None:
        self.require_active()
        if self.connection.invalidated or self.connection.closed:
            raise DatabaseError("the connection to the database was lost")

    def _roll_back(self) -> None:
        if self.connection.invalidated:
            return
        with suppress(DatabaseError):  # SQLite has rolled back by itself if its disk is full.
            self.connection.exec_driver_sql("ROLLBACK")
        if self._is_sqlite:
            with suppress(DatabaseError):  # After a checkpoint, the log reuses the disk that it has.
                self.connection.exec_driver_sql("PRAGMA wal_checkpoint").close()


def _dialect(is_sqlite: bool) -> Any:
    """Only the one in use is loaded: PostgreSQL's takes 3 MiB."""
    return import_module(f"sqlalchemy.dialects.{'sqlite' if is_sqlite else 'postgresql'}")


@cache  # Building a statement costs more than running it.
def _upserting(is_sqlite: bool, table: Table, *names: str) -> Any:
    insert, key = _dialect(is_sqlite).insert(table), table.primary_key.columns
    if changed := {name: insert.excluded[name] for name in names if name not in key}:
        return insert.on_conflict_do_update(index_elements=list(key), set_=changed)
    return insert.on_conflict_do_nothing()


@cache
def _adding_keys(is_sqlite: bool, table: Table, *names: str) -> Any:
    (key,) = table.primary_key
    given = bindparam("keys", type_=Text)
    keys = func.json_each(given) if is_sqlite else func.json_array_elements_text(given.cast(JSON))
    values = (bindparam(name, type_=table.c[name].type) for name in names)
    rows = select(keys.table_valued("value").c.value, *values).where(true())  # SQLite needs a WHERE here.
    insert = _dialect(is_sqlite).insert(table).from_select([key.name, *names], rows)
    return insert.on_conflict_do_nothing().returning(key)
