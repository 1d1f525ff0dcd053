"""Connections to the PostgreSQL database that several servers share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import NullPool, create_engine, event
from sqlalchemy.engine import ExceptionContext

from knockon.core.errors import InputError
from knockon.database.connection import Database, DatabaseError
from knockon.database.schema import Schema, stored_version

_DEFAULTS: dict[str, Any] = {
    "application_name": "knockon",
    "connect_timeout": 3,
    "keepalives_idle": 30,
    "target_session_attrs": "read-write",  # A replica would grant locks of its own.
}
_SESSION = """
SET client_encoding = 'UTF8';
SET idle_session_timeout = 0;
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


class _TextDumper(Dumper):
    """PostgreSQL's text cannot hold a NUL, which a receiver's answer or a URL may."""

    def dump(self, obj: str) -> Buffer:
        return obj.replace("\0", "\N{REPLACEMENT CHARACTER}").encode(errors="replace")


def describe(url: str) -> str:
    """The database's name for messages, without its password. Raises InputError if the URL is not one.

    >>> describe("postgresql://knockon:secret@db1:5433/alerts")
    'PostgreSQL at db1:5433/alerts'
    """
    parts = _parse(url)
    port = f":{parts['port']}" if "port" in parts else ""
    return f"PostgreSQL at {parts.get('host', '')}{port}/{parts.get('dbname', '')}"


def connect(url: str) -> psycopg.Connection[Any]:
    try:
        connection = psycopg.connect(autocommit=True, **_DEFAULTS | _parse(url))
    except psycopg.Error as error:
        raise failure(url, error) from error
    try:
        if connection.info.server_version < 140000:
            raise InputError(f"{describe(url)}: knockon needs version 14 or later")
        connection.execute(_SESSION)
    except BaseException as error:
        connection.close()
        if isinstance(error, psycopg.Error):
            raise failure(url, error) from error
        raise
    connection.adapters.register_dumper(str, _TextDumper)
    return connection


def database_on(
    connection: psycopg.Connection[Any], url: str, require_active: Callable[[], None] = lambda: None
) -> Database:
    """A `Database` that has this one connection, and never makes another."""
    unused = [connection]

    def only_once() -> psycopg.Connection[Any]:
        if not unused:
            raise failure(url, "the connection was lost")
        return unused.pop()

    engine = create_engine(
        "postgresql+psycopg://",
        creator=only_once,
        poolclass=NullPool,
        isolation_level="AUTOCOMMIT",
        use_native_hstore=False,
    )
    event.listen(engine, "handle_error", partial(_explain, url))
    return Database(engine.connect(), require_active=require_active)


def open_postgres(url: str, schema: Schema) -> Database:
    """For work beside the active server, such as a backup. It is not fenced, and migrates nothing."""
    database = database_on(connect(url), url)
    if (found := stored_version(database, schema)) != schema.version:
        database.close()
        held = "no state of knockon's" if found is None else f"version {found}, not {schema.version}"
        raise InputError(f"{describe(url)} holds {held}")
    return database


def failure(url: str, cause: object) -> DatabaseError:
    first_line = str(cause).partition("\n")[0]
    return DatabaseError(f"{describe(url)}: {first_line}")


def _parse(url: str) -> dict[str, Any]:
    scheme, _, rest = url.partition("://")
    try:
        if scheme in ("postgresql", "postgres", "postgresql+psycopg"):
            return conninfo_to_dict(f"postgresql://{rest}")
    except psycopg.Error:
        pass  # Its message would repeat the password.
    raise InputError("write the database as postgresql://USER@HOST:PORT/NAME, or leave it out for SQLite")


def _explain(url: str, context: ExceptionContext) -> DatabaseError | None:
    error = context.original_exception
    is_failure = isinstance(error, psycopg.Error) and not isinstance(error, psycopg.IntegrityError)
    return failure(url, error) if is_failure else None
