"""The super node's own file: typed records by kind and id, and the history of alerts.

One thread does all the work, in the order asked, so the event loop never waits for the disk.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from knockon.core.database import open_database, transaction
from knockon.core.errors import InputError
from knockon.core.settings import decode_value
from knockon.core.wire import encode

STATE_FILE = "server.db"
STATE_VERSION = 1

_SCHEMA = """
CREATE TABLE records (kind TEXT NOT NULL, id TEXT NOT NULL, body BLOB NOT NULL, PRIMARY KEY (kind, id));
CREATE TABLE alerts (id TEXT PRIMARY KEY, kind TEXT NOT NULL, time REAL NOT NULL, body BLOB NOT NULL);
CREATE INDEX alerts_by_time ON alerts (kind, time, id);
CREATE TABLE alert_hosts (
    id TEXT NOT NULL REFERENCES alerts ON DELETE CASCADE, host TEXT NOT NULL,
    kind TEXT NOT NULL, time REAL NOT NULL, PRIMARY KEY (id, host)) WITHOUT ROWID;
CREATE INDEX alerts_by_host ON alert_hosts (kind, host, time);
"""

T = TypeVar("T")


class State:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "knockon-state")
        try:
            self._database = open_database(path, _SCHEMA.split(";"), STATE_VERSION)
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path}: cannot read the server's state: {error}") from error
        self._database.execute("PRAGMA foreign_keys = ON")

    def load(self, kind: str, shape: type[T]) -> dict[str, T]:
        """Every record of a kind, oldest first. It blocks, so it is for starting up."""
        decode = msgspec.msgpack.Decoder(shape, dec_hook=decode_value).decode
        try:
            rows = self._database.execute(
                "SELECT id, body FROM records WHERE kind = ? ORDER BY rowid", (kind,)
            )
            return {record_id: decode(body) for record_id, body in rows}
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise InputError(f"{self._path}: cannot read the server's {kind}: {error}") from error

    async def transact(self, work: Callable[..., T], *args: Any) -> T:
        """Run `work(database, *args)` in one transaction, which is on disk when this returns."""

        def run() -> T:
            with transaction(self._database):
                return work(self._database, *args)

        return await asyncio.get_running_loop().run_in_executor(self._thread, run)

    def close(self) -> None:
        self._thread.shutdown()
        self._database.close()


class Shelf(dict[str, T]):
    """The records of one kind, read from memory. They change only once the change is on disk."""

    def __init__(self, state: State, kind: str, shape: type[T]) -> None:
        super().__init__(state.load(kind, shape))
        self._state = state
        self._kind = kind

    async def put(self, record_id: str, record: T) -> None:
        try:
            body = encode(record)
        except OverflowError as error:
            raise InputError("a whole number in it does not fit in 64 bits") from error
        await self._state.transact(put_record, self._kind, record_id, body)
        self[record_id] = record

    async def remove(self, record_id: str) -> None:
        await self._state.transact(_delete_record, self._kind, record_id)
        self.pop(record_id, None)


def put_record(database: sqlite3.Connection, kind: str, record_id: str, body: bytes) -> None:
    database.execute(
        "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body",
        (kind, record_id, body),
    )


def _delete_record(database: sqlite3.Connection, kind: str, record_id: str) -> None:
    database.execute("DELETE FROM records WHERE kind = ? AND id = ?", (kind, record_id))
