"""What a piece of SQL refers to, by DuckDB's own parser, and DuckDB's errors in the user's terms."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from knockon.core.errors import InputError, KnockonError

Node = dict[str, Any]


@contextmanager
def sql_errors(where: str = "", quoting: bool = True) -> Iterator[None]:
    """Turn DuckDB's errors into knockon's, beginning with `where`."""
    prefix = f"{where}: " if where else ""
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise KnockonError(f"{prefix}{str(error).splitlines()[0]}") from error
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        # DuckDB's errors in the middle of a stream come through Arrow as a bare OSError.
        if isinstance(error, OSError) and error.errno:
            raise
        message = str(error).strip()
        if where or not quoting:  # the line that DuckDB quotes is not one that the user wrote
            message = message.partition("\n\nLINE ")[0]
        raise InputError(prefix + message) from error


class Syntax:
    """The tree of a SELECT. For any other text it is empty, and `error` says why."""

    def __init__(self, database: duckdb.DuckDBPyConnection, sql: str) -> None:
        (document,) = database.execute("SELECT json_serialize_sql($1::VARCHAR)", [sql]).fetchall()[0]
        self._nodes: list[Node] = []
        try:
            tree = json.loads(document, object_hook=self._noted)
        except RecursionError:
            raise InputError("the SQL is nested too deeply") from None
        self.error: str | None = tree.get("error_message")
        self.statements: list[Node] = [statement["node"] for statement in tree.get("statements", [])]
        self.words = set(re.findall(r"\w+", sql.lower()))

    def _noted(self, node: Node) -> Node:
        self._nodes.append(node)
        return node

    def find(self, kind: str) -> list[Node]:
        """The nodes of a class or type, as DuckDB names them."""
        return [node for node in self._nodes if kind in (node.get("class"), node.get("type"))]

    @property
    def columns(self) -> set[str]:
        return {name.lower() for node in self.find("COLUMN_REF") for name in node["column_names"]}

    @property
    def aliases(self) -> set[str]:
        return {node["alias"].lower() for node in self._nodes if isinstance(node.get("alias"), str)}

    @property
    def tables(self) -> set[str]:
        """The tables that it reads and does not define itself."""
        own = {
            entry["key"].lower() for node in self._nodes for entry in node.get("cte_map", {}).get("map", [])
        }
        return {node["table_name"].lower() for node in self.find("BASE_TABLE")} - own

    @property
    def windows_stay_within_hosts(self) -> bool:
        return all(any(map(is_host, window["partitions"])) for window in self.find("WINDOW"))

    @property
    def names_its_columns(self) -> bool:
        """False if it may read columns without naming them: by a star, by position, or as a whole row."""
        rows = {(node["alias"] or node["table_name"]).lower() for node in self.find("BASE_TABLE")}
        whole = any(node["column_names"][-1].lower() in rows for node in self.find("COLUMN_REF"))
        renamed = any(node.get("column_name_alias") for node in self.find("BASE_TABLE"))
        implied = self.words & {"natural", "using", "pivot", "unpivot", "describe", "summarize", "show"}
        unnamed = self.find("STAR") or self.find("POSITIONAL_REFERENCE") or self.find("TABLE_FUNCTION")
        return not (self.error or whole or renamed or implied or unnamed)


def is_host(node: Node) -> bool:
    return [name.lower() for name in node.get("column_names", [])] == ["host"]


def parse_expression(database: duckdb.DuckDBPyConnection, expression: str) -> Syntax:
    """Check that the text is one expression, so that it can stand inside a larger query."""
    syntax = Syntax(database, f"SELECT {expression}")
    if syntax.error:
        raise InputError(f"{expression!r}: {syntax.error}")
    if Syntax(database, f"SELECT ({expression}\n)").error or len(syntax.statements[0]["select_list"]) != 1:
        raise InputError(f"{expression!r} is not one expression")
    return syntax
