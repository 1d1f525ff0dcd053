"""Electing one active server through PostgreSQL, and fencing off the one before it.

The lease is an advisory lock. PostgreSQL frees it when its holder's connection closes, or has been idle for
`LEASE_S`. Each connection on which the holder works has a second, shared lock. A new holder finds those
connections by that lock and ends them before it reads anything, and they are never made again. So a server
that was paused or cut off cannot write when it wakes, even in a transaction that it had begun.
"""

import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any

import psycopg

from knockon.database.connection import Database, DatabaseError
from knockon.database.postgres import connect, database_on, describe, failure
from knockon.database.schema import Schema, migrate, stored_version

LEASE_S = 8
_MARGIN_S = 1  # The holder gives up this much before PostgreSQL would.
_RENEW_EVERY_S = 0.5

# A lock's key is a number of ours and the schema, since two installations may share a database.
_SCHEMA = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"
_LEASE, _WORK, _CANDIDATE = range(0x6B6E6F30, 0x6B6E6F33)
_HOLDERS = f"""
FROM pg_locks WHERE locktype = 'advisory' AND classid = %s::int AND objid = {_SCHEMA}
AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class Lease:
    """One try at being the active server. Blocking. Once it has ended, it is of no more use.

    Until `acquire` succeeds, call it every few seconds at least. From then on a thread renews the lease.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._session = connect(url)
        self._connections = [self._session]
        self._sockets = [_socket_of(self._session)]
        self._valid_until = time.monotonic() + LEASE_S - _MARGIN_S
        self._ended, self._ending = threading.Event(), threading.Lock()
        self._why_ended: object = "it has not answered in time, or this server was paused"
        threading.Thread(target=self._end_when_overdue, name="lease-watch", daemon=True).start()
        self._ask(f"SET idle_session_timeout = '{LEASE_S}s'")
        self._ask(f"SELECT pg_advisory_lock_shared({_key(_CANDIDATE)})")

    def acquire(self, announcement: bytes) -> bool:
        """Become the active server unless another is, and leave this for the standbys to read."""
        if not self._ask(f"SELECT pg_try_advisory_lock({_key(_LEASE)})"):
            return False
        self._ask(f"SELECT pg_terminate_backend(pid) {_HOLDERS}", _WORK)
        self._ask(f"SELECT pg_advisory_xact_lock({_key(_WORK)})")  # This waits until they have gone.
        self._ask("CREATE TABLE IF NOT EXISTS active_server (id int PRIMARY KEY, announcement bytea)")
        self._ask(
            "INSERT INTO active_server VALUES (1, %s)"
            " ON CONFLICT (id) DO UPDATE SET announcement = excluded.announcement",
            announcement,
        )
        threading.Thread(target=self._renew, name="lease", daemon=True).start()
        return True

    def announcement(self) -> bytes | None:
        """What the last server to become active has left."""
        if self._ask("SELECT to_regclass('active_server')") is None:
            return None
        found: bytes | None = self._ask("SELECT announcement FROM active_server")
        return found

    def open(self, *schemas: Schema) -> Database:
        """A fenced connection, with these tables made or brought up to date. The lease must be held."""
        connection = connect(self._url)
        with self._ending:
            self._connections.append(connection)
            self._sockets.append(_socket_of(connection))
        database = database_on(connection, self._url, self.require)
        database.connection.exec_driver_sql(f"SELECT pg_advisory_lock_shared({_key(_WORK)})")
        self._ask("SELECT")  # The lease is still ours, so whoever comes next will find that lock.
        with database.transaction():
            for schema in schemas:
                migrate(database, schema, stored_version(database, schema), describe(self._url))
        return database

    def hand_over(self) -> None:
        """End the lease if another server is waiting for it."""
        with suppress(DatabaseError):
            if self._ask(f"SELECT count(*) {_HOLDERS}", _CANDIDATE) > 1:
                self.end("this server has handed over")

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set() or time.monotonic() > self._valid_until

    def require(self) -> None:
        """Raise DatabaseError if another server may be active by now."""
        if self.has_ended:
            raise failure(self._url, self._why_ended)

    def end(self, cause: object = None) -> None:
        """Let another server take over, and fail whatever waits for the database. From any thread."""
        with self._ending:
            if cause and not self.has_ended:
                self._why_ended = cause
            self._ended.set()
            while self._sockets:
                with self._sockets.pop() as each, suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.end("this server has stopped")
        for connection in self._connections:
            with connection.lock:  # Another thread may be on its way out of a statement.
                connection.close()

    def _ask(self, statement: str, *values: object) -> Any:
        """The statement's first value. Any answer renews the lease, since the session was not idle."""
        self.require()
        asked = time.monotonic()
        try:
            cursor = self._session.execute(statement, values or None)
            row = cursor.fetchone() if cursor.description else None
        except psycopg.Error as error:
            self.end(error)
            raise failure(self._url, self._why_ended) from error
        self._valid_until = asked + LEASE_S - _MARGIN_S
        return row[0] if row else None

    def _renew(self) -> None:
        with suppress(DatabaseError):
            while not self._ended.wait(_RENEW_EVERY_S):
                if any(connection.closed for connection in self._connections):
                    self.end("a connection was lost")
                self._ask("SELECT")

    def _end_when_overdue(self) -> None:
        while not self.has_ended:
            self._ended.wait(self._valid_until - time.monotonic())
        self.end()


def _key(lock: int) -> str:
    return f"{lock}, {_SCHEMA}::int"


def _socket_of(connection: psycopg.Connection[Any]) -> socket.socket:
    """Shutting this down wakes a thread that waits on the connection, which closing it would not."""
    return socket.socket(fileno=os.dup(connection.fileno()))
