"""A source and its steps, fused into one query."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from knockon.analysis.flow.sources import open_source
from knockon.analysis.flow.spec import FlowStep, Source
from knockon.analysis.flow.steps import Before, step_sql
from knockon.analysis.functions import add_functions
from knockon.analysis.syntax import sql_errors
from knockon.core.errors import InputError
from knockon.sources.duck import connect, identifier


class FusedQuery:
    """Building one binds each step in turn, so an error names its step before any row is computed."""

    def __init__(
        self,
        name: str,
        source: Source | pa.Table,
        steps: Sequence[FlowStep],
        steps_done: int = 0,
        hosts: Collection[str] | None = None,
    ) -> None:
        self.name, self.source, self.steps = name, source, steps
        self.database = connect()
        self.steps_by_host = 0  # how many steps, from the first, need only one host's rows at a time
        self._links: list[tuple[str, str, str]] = []  # each one's table, place in the file, and query
        add_functions(self.database, set(re.findall(r"\w+", repr(steps).replace("\\n", " ").lower())))
        with self.at("source"):
            self._link("source", "source", open_source(self.database, source, "source", hosts))
        for index, step in enumerate(steps):
            number = steps_done + index + 1
            place = f"step {number} ({step.name or step.kind})"
            before = Before(self.database, self._links[-1][0], self.schema)
            with self.at(place):
                self._link(f"step_{number}", place, step_sql(step, before))
            self.steps_by_host += self.steps_by_host == index and before.by_host and before.has("host")
        groups = next((step.aggregate.by for step in reversed(steps) if step.aggregate), ())
        names = [name.lower() for name in self.schema.names]
        self.order = [name for name in (*groups, "time", "host", "event") if name.lower() in names]

    def sql(self, links: int | None = None) -> str:
        """The query, or that of its first links."""
        chosen = self._links[:links]
        parts = (f"-- {' '.join(place.split())}\n{table} AS (\n{query}\n)" for table, place, query in chosen)
        return "WITH\n" + ",\n".join(parts) + f"\nFROM {chosen[-1][0]}"

    def explain(self) -> str:
        (_, plan), *_ = self.database.sql(f"EXPLAIN {self.sql()}").fetchall()
        return f"{self.sql()}\n\n{plan}"

    def rows(self) -> duckdb.DuckDBPyRelation:
        """The result, in order of its groups, time and host, not yet computed."""
        rows = self.database.sql(self.sql())
        return rows.order(", ".join(map(identifier, self.order))) if self.order else rows

    def computed(self) -> duckdb.DuckDBPyRelation:
        """The result, kept in a table so that it can be read many times."""
        with self.running():
            self.rows().create("result")
        return self.database.table("result")

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """Begin any error with the flow's name and this place in it."""
        try:
            with sql_errors(quoting=False):
                yield
        except InputError as error:
            raise InputError(f"{self.name}, {place}: {error}") from error

    @contextmanager
    def running(self) -> Iterator[None]:
        """A fused query cannot say which step met a bad value, so after a failure they run one by one."""
        try:
            with sql_errors(quoting=False):
                yield
        except InputError as error:
            for count, (_, place, _) in enumerate(self._links, 1):
                with self.at(place):
                    self.database.sql(f"SELECT max(hash(COLUMNS(*))) FROM ({self.sql(count)})").fetchall()
            raise InputError(f"{self.name}: {error}") from error

    def _link(self, table: str, place: str, query: str) -> None:
        self._links.append((table, place, query))
        self.schema: pa.Schema = self.database.sql(self.sql()).limit(0).to_arrow_table().schema
