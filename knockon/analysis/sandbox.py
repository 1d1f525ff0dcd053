"""SQL from the dashboard or the API. It runs in a process apart, which is killed if it passes a limit."""

import queue
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil
import pyarrow as pa

from knockon.analysis.scope import TABLES, Visibility, Visible
from knockon.core.errors import InputError, KnockonError
from knockon.core.selectors import Selector
from knockon.store import Store

MAX_SECONDS = 15
MAX_MEMORY_BYTES = 1 << 30
MAX_ANSWER_BYTES = 32 << 20
MAX_SQL_LENGTH = 20_000
MAX_QUERIES_AT_ONCE = 2

_START_SECONDS = 60

MoreTables = Mapping[str, Callable[[], pa.Table]]
"""Tables beside the store's, or in their place. Each holds only what the caller may see."""


class Answer(NamedTuple):
    table: pa.Table
    truncated: bool


class SqlRequest(msgspec.Struct):
    sql: str
    visible: Visible | None
    max_rows: int
    seconds: float
    tables: dict[str, bytes | None] = {}  # the caller's own, as Arrow streams; None if the SQL omits it


class SqlReply(msgspec.Struct):
    rows: bytes = b""  # an Arrow stream
    refusal: str = ""
    failure: str = ""


class Sandbox:
    """Read-only SQL over one store's tables, for the hosts that the caller may see."""

    def __init__(self, location: str | Path, seconds: float = MAX_SECONDS) -> None:
        self._location = location
        self._seconds = seconds
        self._workers = [_Worker(str(location)) for _ in range(MAX_QUERIES_AT_ONCE)]
        self._idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)

    def run(
        self,
        sql: str,
        hosts: Collection[str] | None,
        max_rows: int = 10_000,
        more: MoreTables | None = None,
        selectors: Iterable[Selector] = (),
    ) -> Answer:
        """The rows of one SELECT. Of `more`, only the tables that it names are made.

        It sees `hosts` whole, or all if that is None, and on other hosts the events that `selectors` match.
        """
        if len(sql) > MAX_SQL_LENGTH:
            raise InputError(f"a query has at most {MAX_SQL_LENGTH:,} characters")
        # Found here, so that a first search of a large store is not killed, and then begun again.
        visible = None if hosts is None else self._visibility.of(hosts, tuple(selectors))
        words = set(re.findall(r"\w+", sql.lower()))
        tables = {name: to_stream(make()) if name in words else None for name, make in (more or {}).items()}
        request = SqlRequest(sql, visible, max_rows + 1, self._seconds, tables)
        try:
            worker = self._idle.get(timeout=2 * self._seconds)
        except queue.Empty:
            raise KnockonError("other queries are still running; try again in a moment") from None
        try:
            reply = worker.ask(request)
        finally:
            self._idle.put(worker)
        if reply.refusal or reply.failure:
            raise InputError(reply.refusal) if reply.refusal else KnockonError(reply.failure)
        table = pa.ipc.open_stream(reply.rows).read_all()
        return Answer(table.slice(0, max_rows), len(table) > max_rows)

    def tables(self, hosts: Collection[str] | None, more: MoreTables | None = None) -> dict[str, list[str]]:
        """The columns of each table."""
        names = [*TABLES, *(more or ())]
        return {name: self.run(f"FROM {name} LIMIT 0", hosts, more=more).table.column_names for name in names}

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    @cached_property
    def _visibility(self) -> Visibility:
        return Visibility(Store(self._location))


def to_stream(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


class _Worker:
    """A process that starts at the first request and is kept warm."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    def ask(self, request: SqlRequest) -> SqlReply:
        try:
            process, pipe = (
                self._running if self._running and self._running[0].poll() is None else self._start()
            )
            pipe.send_bytes(msgspec.msgpack.encode(request))
            self._wait(process, pipe, request.seconds)
            return msgspec.msgpack.decode(pipe.recv_bytes(), type=SqlReply)
        except BaseException as error:
            self.stop()
            if isinstance(error, EOFError | OSError | psutil.Error):
                raise KnockonError("the process that ran the query has ended; try again") from error
            raise

    def stop(self) -> None:
        running, self._running = self._running, None
        if running:
            process, pipe = running
            process.kill()
            process.wait()
            with suppress(OSError):
                pipe.close()

    def _start(self) -> tuple["subprocess.Popen[bytes]", Connection]:
        self.stop()
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", f"{__package__}.sandbox_process", self._location]
            process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL)
        pipe = Connection(ours.detach())
        self._running = process, pipe
        self._wait(process, pipe, _START_SECONDS)
        pipe.recv_bytes()
        return process, pipe

    def _wait(self, process: "subprocess.Popen[bytes]", pipe: Connection, seconds: float) -> None:
        # DuckDB's own limit counts its tables and sorts, but not a huge list or string.
        deadline, usage = time.monotonic() + seconds, psutil.Process(process.pid)
        while not pipe.poll(0.02):
            if time.monotonic() > deadline:
                raise InputError(f"the query took more than {seconds:g} s; narrow it by time or host")
            if usage.memory_info().rss > MAX_MEMORY_BYTES:
                raise InputError(f"the query needs more than {MAX_MEMORY_BYTES >> 20:,} MiB of memory")
