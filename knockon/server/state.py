"""The super node's own tables: typed records by kind and id, files, and the history of alerts.

One thread does all the work, in the order asked, so the event loop never waits for the disk.
"""

import asyncio
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Column, Double, ForeignKey, Index, Integer, LargeBinary, MetaData, Table, Text, select

from knockon.core.errors import InputError, NotFound
from knockon.core.settings import decode_value
from knockon.core.wire import encode
from knockon.database import Database, DatabaseError, Schema, Serial, damaged

_tables = MetaData()

RECORDS = Table(
    "records",
    _tables,
    Column("number", Serial, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("records_by_id", "kind", "id", unique=True),
)
BLOBS = Table(
    "blobs",
    _tables,
    Column("key", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),
    info={"rows_at_once": 1},
)
ALERTS = Table(
    "alerts",
    _tables,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("resolved_at", Double, nullable=False),
    Column("size", Integer, nullable=False),  # in events
    Column("to_acknowledge_s", Double),
    Column("to_resolve_s", Double, nullable=False),
    Column("words", Text, nullable=False),  # of its title and notes, for searching
    Column("body", LargeBinary, nullable=False),
    Index("alerts_by_time", "kind", "time", "id", "size"),
    Index("alerts_by_end", "kind", "resolved_at", "id"),
)
ALERT_SERIES = Table(  # what each alert is about
    "alert_series",
    _tables,
    Column("id", Text, ForeignKey(ALERTS.c.id, ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("host", Text, nullable=False),
    Column("series", Text, nullable=False),  # as JSON
    Column("words", Text, nullable=False),
    Index("alert_series_by_host", "kind", "host", "time"),
    Index("alert_series_by_time", "kind", "time"),
    sqlite_with_rowid=False,
)

STATE_SCHEMA = Schema("server", _tables, Path(__file__).parent / "migrations")

T = TypeVar("T")


class State:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database = database
        self._thread = ThreadPoolExecutor(1, "knockon-state")
        self.require_active = database.require_active
        self.blobs = Blobs(self, folder)

    def load(self, kind: str, shape: type[T]) -> dict[str, T]:
        """Every record of a kind, oldest first. It blocks, so it is for starting up."""
        decode = msgspec.msgpack.Decoder(shape, dec_hook=decode_value).decode
        query = select(RECORDS.c.id, RECORDS.c.body).filter_by(kind=kind).order_by(RECORDS.c.number)
        try:
            return {record_id: decode(body) for record_id, body in self._database.execute(query)}
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self.damaged(kind, error) from error

    def damaged(self, kind: str, cause: Exception) -> DatabaseError:
        return damaged(self._database.path, f"its {kind} cannot be read ({cause})")

    async def transact(self, work: Callable[..., T], *args: Any) -> T:
        """Run `work(database, *args)` in one transaction, which is on disk when this returns."""

        def run() -> T:
            with self._database.transaction():
                return work(self._database, *args)

        return await asyncio.get_running_loop().run_in_executor(self._thread, run)

    def close(self) -> None:
        self._thread.shutdown()


class Records(dict[str, T]):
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


class Blobs:
    """Files that every server must have, such as models. The state folder holds copies of them.

    A key is a relative path of the server's own making, and its content never changes.
    """

    def __init__(self, state: State, folder: Path) -> None:
        self._state, self._folder = state, folder

    async def put(self, key: str, content: bytes) -> None:
        await self._state.transact(Database.upsert, BLOBS, {"key": key, "body": content})

    async def get(self, key: str) -> bytes:
        return await self._state.transact(_read_blob, key)

    async def file(self, key: str) -> Path:
        """A copy in the state folder, which is made if it is not there."""
        return await self._state.transact(_copy_blob, key, self._folder / key)

    async def remove(self, key: str) -> None:
        """Remove a file, or a folder of them, and the copies."""
        chosen = (BLOBS.c.key == key) | BLOBS.c.key.startswith(f"{key.rstrip('/')}/", autoescape=True)
        await self._state.transact(Database.execute, BLOBS.delete().where(chosen))
        await asyncio.to_thread(_delete_copy, self._folder / key)


def put_record(database: Database, kind: str, record_id: str, body: bytes) -> None:
    insert = database.insert(RECORDS).values(kind=kind, id=record_id, body=body)
    database.execute(
        insert.on_conflict_do_update(index_elements=["kind", "id"], set_={"body": insert.excluded.body})
    )


def _delete_record(database: Database, kind: str, record_id: str) -> None:
    database.execute(RECORDS.delete().filter_by(kind=kind, id=record_id))


def _read_blob(database: Database, key: str) -> bytes:
    content: bytes | None = database.execute(select(BLOBS.c.body).filter_by(key=key)).scalar()
    if content is None:
        raise NotFound("its file is no longer kept")
    return content


def _copy_blob(database: Database, key: str, path: Path) -> Path:
    if not path.exists():
        content, draft = _read_blob(database, key), path.with_suffix(".new")
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.rename(path)
    return path


def _delete_copy(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    path.unlink(missing_ok=True)
