"""Each kind of step as SQL over the rows before it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import duckdb
import pyarrow as pa

from knockon.analysis.flow.sources import open_source
from knockon.analysis.flow.spec import Aggregate, Cleanse, FlowStep, MergeStep, Replace, Resample
from knockon.analysis.flow.thresholds import threshold_events
from knockon.analysis.syntax import Syntax, is_host, parse_expression
from knockon.core.errors import InputError, did_you_mean
from knockon.core.thresholds import Threshold
from knockon.sources.cells import is_number
from knockon.sources.duck import identifier, literal


@dataclass
class Before:
    """The rows that a step takes. Building the step's SQL finds out whether it works host by host."""

    database: duckdb.DuckDBPyConnection
    table: str
    schema: pa.Schema
    by_host: bool = True

    def has(self, name: str) -> bool:
        return name.lower() in map(str.lower, self.schema.names)

    @property
    def attributes(self) -> list[str]:
        return [field.name for field in self.schema if is_number(field.type) and field.name.lower() != "host"]

    def column(self, name: str) -> str:
        """A column's name, checked and quoted."""
        if not self.has(name):
            raise InputError(f"there is no column {name!r}; {did_you_mean(name, self.schema.names)}")
        return identifier(name)

    def type_of(self, name: str) -> pa.DataType:
        self.column(name)
        return next(field.type for field in self.schema if field.name.lower() == name.lower())

    def constant(self, column: str, value: str | float) -> str:
        """Text takes the type of the column beside it, which would round 0.5 in one of whole numbers."""
        kind, text = self.type_of(column), str(value)
        rounds = (pa.types.is_integer(kind) or pa.types.is_decimal(kind)) and not text.lstrip("-").isdecimal()
        return literal(text) + "::DOUBLE" * rounds

    def require_times(self) -> None:
        if not pa.types.is_timestamp(kind := self.type_of("time")):
            raise InputError(f"`time` holds {kind}; make it a timestamp first, as with to_timestamp(time)")

    def expression(self, text: str) -> str:
        """A user's expression, checked and in brackets."""
        self.note(parse_expression(self.database, text))
        return f"({text}\n)"

    def note(self, syntax: Syntax) -> None:
        """Clear `by_host` if this SQL may look at other hosts' rows."""
        self.by_host &= syntax.windows_stay_within_hosts and not syntax.find("SUBQUERY")

    def setting(self, query: str, values: dict[str, str]) -> str:
        """The query with these of its columns replaced."""
        self.by_host &= "host" not in map(str.lower, values)
        changes = ", ".join(f"{value} AS {identifier(name)}" for name, value in values.items())
        return f"SELECT * REPLACE ({changes}) FROM ({query})" if values else query


def step_sql(step: FlowStep, before: Before) -> str:
    return _STEPS[step.kind](getattr(step, step.kind), before)


def _select(items: tuple[str, ...], before: Before) -> str:
    listed = "\n, ".join(identifier(item) if before.has(item) else item for item in items)
    syntax = Syntax(before.database, query := f"SELECT {listed}\nFROM {before.table}")
    if syntax.error:
        raise InputError(syntax.error)
    before.note(syntax)
    columns = syntax.statements[0].get("select_list", [])
    keeps_host = any(is_host(column) and not column["alias"] for column in columns) or "*" in items
    before.by_host &= keeps_host and not syntax.statements[0]["modifiers"]
    return query


def _filter(condition: str, before: Before) -> str:
    clause = "QUALIFY" if parse_expression(before.database, condition).find("WINDOW") else "WHERE"
    return f"FROM {before.table} {clause} {before.expression(condition)}"


def _derive(values: dict[str, str], before: Before) -> str:
    query = f"FROM {before.table}"
    for name, text in values.items():
        if before.has(name):
            query = before.setting(query, {name: before.expression(text)})
        else:
            query = f"SELECT *, {before.expression(text)} AS {identifier(name)} FROM ({query})"
    return query


def _replace(replace: Replace, before: Before) -> str:
    column = before.column(replace.column)
    if replace.pattern is not None:
        value = f"regexp_replace({column}, {literal(replace.pattern)}, {literal(replace.replacement)}, 'g')"
    else:
        constant, pairs = partial(before.constant, replace.column), (replace.values or {}).items()
        whens = " ".join(f"WHEN {constant(old)} THEN {constant(new)}" for old, new in pairs)
        value = f"CASE {column} {whens} ELSE {column} END"
    return before.setting(f"FROM {before.table}", {replace.column: value})


def _cleanse(cleanse: Cleanse, before: Before) -> str:
    column, query = before.column, f"FROM {before.table}"
    inside = {
        name: f"CASE WHEN {column(name)} BETWEEN '{low}'::DOUBLE AND '{high}'::DOUBLE THEN {column(name)} END"
        for name, (low, high) in cleanse.ranges.items()
    }
    query = before.setting(query, inside)
    if cleanse.carry:
        past = (
            f"{'PARTITION BY host' * before.has('host')} ORDER BY {column('time')} ROWS UNBOUNDED PRECEDING"
        )
        carried = {name: f"last_value({column(name)} IGNORE NULLS) OVER ({past})" for name in cleanse.carry}
        query = before.setting(query, carried)
    filled = {
        name: f"coalesce({column(name)}, {before.constant(name, value)})"
        for name, value in cleanse.fill.items()
    }
    query = before.setting(query, filled)
    if cleanse.required:
        query = (
            f"FROM ({query}) WHERE {' AND '.join(f'{column(name)} IS NOT NULL' for name in cleanse.required)}"
        )
    if cleanse.duplicates is True:
        query = f"SELECT DISTINCT * FROM ({query})"
    elif cleanse.duplicates:
        before.by_host &= _names_host(cleanse.duplicates)
        # The earliest stays; the other columns settle a tie, so that every run keeps the same row.
        order = "time, COLUMNS(*)" if before.has("time") else "COLUMNS(*)"
        keys = ", ".join(map(column, cleanse.duplicates))
        query = f"SELECT DISTINCT ON ({keys}) * FROM ({query}) ORDER BY {order}"
    return query


def _merge(merge: MergeStep, before: Before) -> str:
    before.by_host = False
    other = open_source(before.database, merge.source, f"for_{before.table}")
    if merge.how == "append":
        return f"FROM {before.table} UNION ALL BY NAME {other}"
    keys = [*merge.on, "time"] if merge.how == "latest" else list(merge.on)
    join = {"left": "LEFT", "inner": "INNER", "latest": "ASOF LEFT"}[merge.how]
    shared = ", ".join(map(before.column, dict.fromkeys(keys)))
    return f"FROM {before.table} {join} JOIN ({other}) USING ({shared})"


def _aggregate(aggregate: Aggregate, before: Before) -> str:
    before.by_host &= _names_host(aggregate.by)
    keys = ", ".join(map(before.column, aggregate.by))
    values = _named(aggregate.values, before)
    if not keys:
        return f"SELECT {values} FROM {before.table}"
    return f"SELECT {keys}, {values} FROM {before.table} GROUP BY {keys}"


def _resample(resample: Resample, before: Before) -> str:
    before.require_times()
    means = {name: f"avg({identifier(name)}::DOUBLE)" for name in before.attributes} or {"count": "count(*)"}
    width = round(resample.every * 1e6)
    # Integer arithmetic is several times faster than time_bucket on a time with a zone.
    start = f"epoch_us(time) - (epoch_us(time) % {width} + {width}) % {width}"
    host = ", host" * before.has("host")
    values = _named(resample.values or means, before)
    return (
        f"SELECT make_timestamptz({start}) AS time{host}, {values} FROM {before.table} GROUP BY {start}{host}"
    )


def _thresholds(thresholds: tuple[Threshold, ...], before: Before) -> str:
    before.require_times()
    before.column("host")
    return threshold_events(before.database, before.table, before.attributes, thresholds)


_STEPS: dict[str, Callable[[Any, Before], str]] = {
    "select": _select,
    "filter": _filter,
    "derive": _derive,
    "replace": _replace,
    "cleanse": _cleanse,
    "merge": _merge,
    "aggregate": _aggregate,
    "resample": _resample,
    "thresholds": _thresholds,
}


def _named(values: dict[str, str], before: Before) -> str:
    return ", ".join(f"{before.expression(text)} AS {identifier(name)}" for name, text in values.items())


def _names_host(names: Iterable[str]) -> bool:
    return "host" in map(str.lower, names)
