"""DuckDB as knockon opens it, and quoting for its SQL."""

import tempfile
import uuid
from pathlib import Path

import duckdb
import pyarrow as pa


def connect() -> duckdb.DuckDBPyConnection:
    """A database in memory that works in UTC, downloads nothing and sees no Python variables."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(Path(tempfile.gettempdir(), f"knockon-{uuid.uuid4().hex}")),
        }
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database


def rows_of(relation: duckdb.DuckDBPyRelation, name: str, query: str) -> pa.Table:
    """The result of a query that reads the relation under a name."""
    result = relation.query(name, query)
    assert result is not None  # only a statement gives none
    return result.to_arrow_table()


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
