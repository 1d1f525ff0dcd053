"""Users' Python functions in SQL, found by entry point."""

from collections.abc import Collection
from functools import cache
from importlib.metadata import EntryPoints, entry_points

import duckdb

from knockon.core.errors import KnockonError

GROUP = "knockon.functions"


@cache
def installed() -> EntryPoints:
    return entry_points(group=GROUP)


def add_functions(database: duckdb.DuckDBPyConnection, words: Collection[str]) -> set[str]:
    """Register the functions whose names are among the words, typed by their annotations."""
    added = set()
    for entry in installed():
        if entry.name.lower() in words:
            try:
                database.create_function(entry.name, entry.load())
            except Exception as error:
                raise KnockonError(
                    f"cannot load the function {entry.name} ({entry.value}): {error}"
                ) from error
            added.add(entry.name.lower())
    return added
