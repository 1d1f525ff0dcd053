"""DuckDB as knockon opens it, and quoting for its SQL. DuckDB itself loads on first use."""

from __future__ import annotations

import tempfile
import uuid
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import duckdb
    import pyarrow as pa

_SETTINGS = "SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET parquet_metadata_cache = true"


def connect() -> duckdb.DuckDBPyConnection:
    """A database in memory that works in UTC, downloads nothing and sees no Python variables."""
    import duckdb

    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(Path(tempfile.gettempdir(), f"knockon-{uuid.uuid4().hex}")),
        }
    )
    database.execute(_SETTINGS)
    return database


def session() -> duckdb.DuckDBPyConnection:
    """A connection for reading, with its own temporary views, to a database that the process opens once."""
    connection = _shared().cursor()
    connection.execute(_SETTINGS)
    return connection


_shared = cache(connect)


def rows_of(relation: duckdb.DuckDBPyRelation, name: str, query: str) -> pa.Table:
    """The result of a query that reads the relation under a name."""
    result = relation.query(name, query)
    assert result is not None  # only a statement gives none
    return result.to_arrow_table()


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
