"""The API behind the Explore page: sandboxed SQL, as rows, a chart or CSV, and saved queries."""

import asyncio
import codecs
import time
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from knockon.analysis.rules_table import rules_table
from knockon.analysis.sandbox import MAX_SQL_LENGTH, Answer, Sandbox
from knockon.core.daemon import in_background
from knockon.core.errors import InputError
from knockon.core.settings import Settings, convert_settings
from knockon.render.tables import csv_bytes, json_values
from knockon.server.access import Access, Caller
from knockon.server.access.projects import Name
from knockon.server.live_rules import LiveRules
from knockon.server.stored import LazyStore
from knockon.server.web.api.history_tables import SHAPES, HistoryTables
from knockon.server.web.api.paging import Page, Paging, page_of
from knockon.server.web.api.routing import route
from knockon.server.web.api.rules import sees_rule
from knockon.server.web.api.views import Replacing

MAX_ANSWER_ROWS = 10_000
MAX_CSV_ROWS = 200_000

Column = Annotated[str, Meta(max_length=256)]


class Sql(Settings, frozen=True):
    sql: Annotated[str, Meta(min_length=1, max_length=MAX_SQL_LENGTH)]


class Query(Sql, frozen=True, omit_defaults=True):
    chart: Literal["series", "histogram", "scatter", "heatmap"] | None = None
    x: Column | None = None
    y: Column | None = None
    by: Column | None = None


class Result(Struct):
    columns: list[str]
    rows: list[tuple[Any, ...]]
    truncated: bool
    seconds: float
    figure: Annotated[dict[str, Any] | None, Meta(description="A figure for plotly.js.")] = None
    chart_problem: str | None = None


class SavedQuery(Struct):
    name: str
    query: Query


@dataclass
class SqlRunner:
    """Runs SQL over what one caller sees."""

    sandbox: Sandbox
    store: LazyStore
    rulebook: LiveRules
    history_tables: HistoryTables
    caller: Caller

    async def ask(self, sql: str, most_rows: int) -> Answer:
        caller = self.caller
        rules = filter(partial(sees_rule, caller), list(self.rulebook.rules.values()))
        more = self.history_tables.makers() | {"rules": partial(rules_table, rules)}  # not the store's copy
        # In a thread of its own: a few that waited their turn in the shared pool would hold up pages.
        return await in_background(
            lambda: self.sandbox.run(sql, self.hosts(), most_rows, more, caller.selectors)
        )

    def hosts(self) -> list[str] | None:
        """The store's hosts that the caller sees whole, or None for all. It blocks."""
        return None if self.caller.whole_fleet else list(filter(self.caller.sees, self.store.opened.sites()))


@route("POST", "query", "viewer")
async def run_query(runner: SqlRunner, body: Query) -> Result:
    """Run one SELECT over the store and the history of incidents, as far as you see them."""
    started = time.monotonic()
    answer = await runner.ask(body.sql, MAX_ANSWER_ROWS)
    return await asyncio.to_thread(_result, answer, body, time.monotonic() - started)


@route("POST", "query/csv", "viewer")
async def download_csv(runner: SqlRunner, body: Sql) -> web.Response:
    """Run one SELECT, and answer with CSV that is safe to open in a spreadsheet."""
    answer = await runner.ask(body.sql, MAX_CSV_ROWS)
    if answer.truncated:  # A file cannot say that it was cut short.
        raise InputError(f"the result is too large to download (at most {MAX_CSV_ROWS:,} rows): narrow it")
    text = await asyncio.to_thread(csv_bytes, answer.table)
    return web.Response(
        body=codecs.BOM_UTF8 + text,  # Without the mark, Excel reads it in the system's own encoding.
        content_type="text/csv",
        charset="utf-8",
        headers={"Content-Disposition": 'attachment; filename="knockon.csv"'},
    )


@route("GET", "query/tables", "viewer")
async def list_tables(runner: SqlRunner) -> dict[str, list[str]]:
    """List the tables that SQL may read, with their columns."""
    more = {name: shape.empty_table for name, shape in SHAPES.items()}
    return await in_background(lambda: runner.sandbox.tables(runner.hosts(), more))


@route("GET", "queries", "viewer")
async def list_saved_queries(access: Access, caller: Caller, query: Paging) -> Page[SavedQuery]:
    """List your saved queries."""
    saved = access.saved_queries.of(caller.name)
    return page_of(
        list(saved), query, lambda name: SavedQuery(name, msgspec.json.decode(saved[name], type=Query))
    )


@route("PUT", "queries/{name}", "viewer")
async def save_query(access: Access, caller: Caller, name: str, query: Replacing, body: Query) -> SavedQuery:
    """Save a query under a name, for yourself."""
    name = convert_settings(name, Name, "the query's name")
    query.check(f"your saved query {name!r}" if name in access.saved_queries.of(caller.name) else "")
    access.saved_queries.put(caller.name, name, msgspec.json.encode(body).decode())
    return SavedQuery(name, body)


@route("DELETE", "queries/{name}", "viewer")
async def remove_saved_query(access: Access, caller: Caller, name: str) -> None:
    """Remove one of your saved queries."""
    access.saved_queries.remove(caller.name, name)


def _result(answer: Answer, query: Query, seconds: float) -> Result:
    rows = list(zip(*map(json_values, answer.table.columns), strict=True))
    result = Result(answer.table.column_names, rows, answer.truncated, seconds)
    try:
        if query.chart and rows:
            from knockon.analysis.charts import chart_figure  # An idle server is smaller without it.

            result.figure = chart_figure(answer.table, query.chart, query.x, query.y, query.by)
    except InputError as error:  # The rows are still worth showing.
        result.chart_problem = str(error)
    return result
