"""SQL over a store or over files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from knockon.analysis.functions import add_functions, installed
from knockon.analysis.rules_table import rules_table
from knockon.analysis.scope import TABLES, Visible
from knockon.analysis.syntax import Syntax, sql_errors
from knockon.core.errors import InputError
from knockon.sources.duck import connect, session
from knockon.sources.merge import merge_events
from knockon.sources.options import ReadOptions
from knockon.store import Store
from knockon.store.records import attribute_names
from knockon.store.snapshot import among
from knockon.store.views import View

if TYPE_CHECKING:
    from knockon.reading import Source

_EXPLAIN = re.compile(r"^\s*explain\s+(analyze\s+|\([\w\s,]*\))?", re.IGNORECASE)


def query(
    sql: str, store: Source | None = None, files: Sequence[Source] = (), options: ReadOptions | None = None
) -> duckdb.DuckDBPyRelation:
    """The rows, not yet computed. `files` stand in for a store, each as part of `events` or `samples`."""
    if not sql.strip():
        raise InputError("the SQL is empty")
    if store and files:
        raise InputError("query either a store or files; `knockon import` adds files to a store")
    if options and not files and options != ReadOptions():
        raise InputError("--since, --columns and the like are for --file; in a store, choose rows with WHERE")
    database = session()
    with sql_errors():
        syntax = Syntax(database, _EXPLAIN.sub("", sql))
        if syntax.error or syntax.words & {entry.name.lower() for entry in installed()}:
            database = connect()  # what it defines must not outlast it
        add_functions(database, syntax.words)
        if store:
            opened = store if isinstance(store, Store) else Store(store)
            define_tables(database, opened, syntax)
        else:
            held = _add_files(database, files, options) if files else []
            if missing := min(syntax.tables & set(TABLES) - set(held), default=None):
                where = f"say where the table {missing} is, with --store PATH or --file FILE"
                raise InputError(f"--file was read as {' and '.join(held)}, not {missing}" if held else where)
        rows = database.sql(sql)
    return database.sql("SELECT 'done' AS result") if rows is None else rows


def define_tables(
    database: duckdb.DuckDBPyConnection,
    store: Store,
    syntax: Syntax,
    visible: Visible | None = None,
    sealed: bool = False,
) -> None:
    """Define those of `TABLES` that a statement may use, as each costs a look at the store."""
    used = syntax.words & set(TABLES) or set(TABLES)
    hosts = visible.hosts if visible else None
    named = syntax.words | syntax.columns if syntax.names_its_columns else None
    if "events" in used:
        snapshot = store.tables["events"].snapshot()
        View(database, snapshot, visible and visible.events(), sealed).events(named)
    if "samples" in used:
        snapshot, derived = (
            store.tables["samples"].snapshot(),
            visible.derived if visible else store.derived.all(),
        )
        sampled = visible.sampled if visible else attribute_names(snapshot.schema)
        # Binding takes time for each column. An unknown name needs them all, to be offered the nearest.
        known = {*map(str.lower, sampled), "time", "host", "site", *syntax.aliases, *syntax.tables}
        if named and syntax.columns <= known and not named & {each.name.lower() for each in derived}:
            sampled = [name for name in sampled if name.lower() in named]
        View(database, snapshot, visible and among(hosts), sealed).samples(derived, named, sampled)
    if "rules" in used:
        found = store.rules()
        database.register("rules", rules_table(found.rules if found else [], hosts))


def _add_files(
    database: duckdb.DuckDBPyConnection, files: Sequence[Source], options: ReadOptions | None
) -> list[str]:
    from knockon.reading import read_events_or_samples  # A query of a store starts sooner without it.

    found = [read_events_or_samples(file, options) for file in files]
    for kind in (kinds := sorted({kind for kind, _ in found})):
        tables = [table for its, table in found if its == kind]
        table = pa.concat_tables(tables, promote_options="default")
        database.register(kind, merge_events(table) if kind == "events" and len(tables) > 1 else table)
    return list(kinds)
