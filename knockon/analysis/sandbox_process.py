"""The sandbox's own process: it answers each request in a new database that can reach nothing."""

import math
import signal
import sys
from multiprocessing.connection import Connection

import duckdb
import msgspec
import pyarrow as pa

from knockon.analysis.query import define_tables
from knockon.analysis.sandbox import MAX_ANSWER_BYTES, MAX_MEMORY_BYTES, SqlReply, SqlRequest, to_stream
from knockon.analysis.scope import TABLES
from knockon.analysis.syntax import Syntax, sql_errors
from knockon.core.errors import InputError, KnockonError, did_you_mean
from knockon.sources.duck import connect
from knockon.store import Store, StoreError

_TABLE_FUNCTIONS = ("range", "generate_series", "unnest")
_CATALOG = ("duckdb_", "pg_", "pragma_", "sqlite_")  # it would show the definitions of the views


def answer(store: Store, request: SqlRequest) -> bytes:
    """The query's rows, as an Arrow stream."""
    with connect() as database, sql_errors():
        database.execute(
            f"SET memory_limit = '{MAX_MEMORY_BYTES * 5 // 8} B'; SET temp_directory = ''; "
            "SET enable_external_access = false; SET lock_configuration = true"
        )
        syntax = _checked(database, request.sql, list(dict.fromkeys([*TABLES, *request.tables])))
        define_tables(database, store, syntax, request.visible, sealed=True)
        for name, stream in request.tables.items():
            if stream:
                database.register(name, pa.ipc.open_stream(stream).read_all())
        table = database.sql(request.sql).limit(request.max_rows).to_arrow_table()
    if table.nbytes > MAX_ANSWER_BYTES:
        raise InputError(f"the result is larger than {MAX_ANSWER_BYTES >> 20} MiB; select less")
    return to_stream(table)


def _checked(database: duckdb.DuckDBPyConnection, sql: str, tables: list[str]) -> Syntax:
    syntax = Syntax(database, sql)
    if syntax.error and "Only SELECT" not in syntax.error:
        raise InputError(syntax.error)
    if len(syntax.statements) != 1:
        raise InputError("only one SELECT at a time can run here")
    if name := min(syntax.tables - set(tables), default=None):
        raise InputError(f"there is no table {name!r}; {did_you_mean(name, tables)}")
    # A WITH in one corner of the query could lend its name to a catalog's table in another.
    names = [node["table_name"] for node in syntax.find("BASE_TABLE")]
    for name in names + [node["function_name"] for node in syntax.find("FUNCTION")]:
        if name.lower().startswith(_CATALOG) and name.lower() != "pg_typeof":
            raise InputError(f"{name} is not available here; the tables are {', '.join(tables)}")
    if any(node["schema_name"] for node in syntax.find("BASE_TABLE")):
        raise InputError(f"name a table without a schema; the tables are {', '.join(tables)}")
    for node in syntax.find("TABLE_FUNCTION"):
        if (name := node["function"].get("function_name")) not in _TABLE_FUNCTIONS:
            raise InputError(f"{name} is not available here; the tables are {', '.join(tables)}")
    return syntax


def serve(location: str, pipe: Connection) -> None:
    import pyarrow.dataset  # noqa: F401  # slow to load, and not to count against a query's time

    store = None
    pipe.send_bytes(b"ready")
    while True:
        request = msgspec.msgpack.decode(pipe.recv_bytes(), type=SqlRequest)
        signal.alarm(math.ceil(2 * request.seconds + 60))  # in case the server is no longer there to kill it
        try:
            store = store or Store(location)
            reply = SqlReply(rows=answer(store, request))
        except StoreError as error:
            reply = SqlReply(failure=str(error))
        except KnockonError as error:
            reply = SqlReply(refusal=str(error))
        signal.alarm(0)
        pipe.send_bytes(msgspec.msgpack.encode(reply))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then closes the pipe
    try:
        serve(sys.argv[1], Connection(sys.stdin.fileno()))
    except (EOFError, ConnectionError):
        sys.exit()
