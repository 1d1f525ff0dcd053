"""A store's tables as DuckDB views: `events` and `samples`."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from glob import escape
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import KnockonError
from knockon.core.events import SEVERITIES
from knockon.sources.duck import connect, identifier, literal
from knockon.sources.shapes import SAMPLE_KEYS, TIME
from knockon.store.attributes import Attribute
from knockon.store.records import attribute_names
from knockon.store.snapshot import TableSnapshot

_SQL_TYPES = {
    TIME: "TIMESTAMPTZ",
    pa.string(): "VARCHAR",
    pa.float64(): "DOUBLE",
    pa.int64(): "BIGINT",
    pa.bool_(): "BOOLEAN",
}
_MAP = "MAP(VARCHAR, VARCHAR)"
_ANNOTATIONS = """coalesce(max(annotations) FILTER ("end" NOTNULL), max(annotations), '{}')"""
_RECOVERED = """coalesce(max("end") FILTER (expired IS NOT TRUE), '-infinity')"""
# For each optional column: its value for an event's records, and its value if they have none.
_MERGED = {
    "onset": ("min(onset)", "NULL::TIMESTAMPTZ"),
    # As a subquery, it is parsed once for each distinct text, and not for each row.
    "labels": (f"(SELECT coalesce(records.labels, '{{}}')::JSON::{_MAP})", f"MAP {{}}::{_MAP}"),
    "annotations": (f"{_ANNOTATIONS}::JSON::{_MAP}", f"MAP {{}}::{_MAP}"),
    "lasting": ("bool_or(lasting) IS TRUE", "false"),
    "expired": (f'(max("end") FILTER (expired) > {_RECOVERED}) IS TRUE', "false"),
}


class View:
    """Defines one of a store's tables in a database.

    Given a filter, `only` its records reach DuckDB. With that or `sealed`, Arrow reads the files, so that
    the database needs no access to any. A `suffix` on names makes room for a second store.
    """

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        snapshot: TableSnapshot,
        only: pc.Expression | None = None,
        sealed: bool = False,
        suffix: str = "",
    ) -> None:
        self._database = database
        self._snapshot = snapshot
        self._only = only
        self._suffix = suffix
        self._direct = snapshot.location.is_local and only is None and not sealed

    def events(self, wanted: Collection[str] | None = None) -> None:
        """`events`, with one row for each time and series. A column that is not `wanted` may be blank."""
        records, empty = self._records("_events", self._snapshot), self._snapshot.empty_columns
        self._view("events", merged_events(records, empty, wanted, with_site=True))

    def samples(
        self,
        derived: Sequence[Attribute],
        wanted: Iterable[str] | None = None,
        visible: Collection[str] | None = None,
        numbered: bool = False,
    ) -> None:
        """`samples`, with the `visible` sampled attributes and the `wanted` derived ones; None means all.

        A window blocks a filter on its way to the files, even if its column goes unused: so ask for no more.
        If `numbered`, it has each record's `_row`.
        """
        snapshot = self._snapshot
        if visible is not None:
            hidden = set(attribute_names(snapshot.schema)) - set(visible)
            shown = [field for field in snapshot.schema if field.name not in hidden]
            snapshot = replace(snapshot, schema=pa.schema(shown))
        records = self._records("_samples", snapshot)
        by_name = {attribute.name.lower(): attribute for attribute in derived}
        # A derived attribute hides a sampled one of its name that came later.
        sampled = [name for name in attribute_names(snapshot.schema) if name.lower() not in by_name]
        base = (
            f"SELECT {', '.join(map(identifier, ['time', 'host', 'site', *sampled, '_row']))} FROM {records}"
        )
        rows = self._extended(base, by_name, by_name if wanted is None else wanted)
        self._view("samples", rows if numbered else f"SELECT * EXCLUDE (_row) FROM ({rows})")

    def _extended(self, base: str, derived: dict[str, Attribute], wanted: Iterable[str]) -> str:
        query = base
        for attribute in _in_order_of_need(derived, wanted):
            name = identifier(attribute.name)
            if attribute.values:
                joined = self._stored_values(attribute.values)
            elif attribute.per != "record":
                key, records = attribute.per, self._extended(base, derived, attribute.uses)
                # The HAVING drops nothing, but tells the planner that this is the small side of the join.
                groups = f"FROM ({records}) GROUP BY {key} HAVING count(*) > 0"
                joined = f"(SELECT {key}, ({attribute.expression}\n) AS value {groups})"
            else:
                query = f"SELECT *, ({attribute.expression}\n) AS {name} FROM ({query})"
                continue
            same = " AND ".join(f"s.{key} = v.{key}" for key in attribute.keys)
            query = f"SELECT s.*, v.value AS {name} FROM ({query}) s LEFT JOIN {joined} v ON {same}"
        return query

    def _stored_values(self, name: str) -> str:
        files = self._snapshot.location
        if self._direct:
            return f"read_parquet({literal(escape(files.path(name)))}, hive_partitioning = false)"
        import pyarrow.dataset as ds

        values = ds.dataset(files.path(name), filesystem=files.filesystem)
        self._database.register(f"_{name}", self._filtered(values))
        return identifier(f"_{name}")

    def _records(self, name: str, snapshot: TableSnapshot) -> str:
        if not (self._direct and snapshot.files):
            self._database.register(name + self._suffix, self._filtered(snapshot.dataset()))
            return name + self._suffix
        # DuckDB's own reader is faster than Arrow's, but reaches S3 only with a downloaded extension.
        paths = ", ".join(literal(escape(file.path)) for file in snapshot.files)
        columns = ", ".join(
            f"{literal(field.name)}: {{name: {literal(field.name)}, type: '{_SQL_TYPES[field.type]}', "
            "default_value: NULL}"
            for field in snapshot.schema
        )
        return f"read_parquet([{paths}], schema = MAP {{{columns}}}, hive_partitioning = false)"

    def _filtered(self, dataset: Any) -> Any:
        return dataset if self._only is None else dataset.filter(self._only)

    def _view(self, name: str, query: str) -> None:
        self._database.execute(f"CREATE OR REPLACE TEMP VIEW {name}{self._suffix} AS {query}")


def merged_events(
    records: str, empty: Collection[str] = (), wanted: Collection[str] | None = None, with_site: bool = False
) -> str:
    """`merge_events` as a query over rows of `STORED_EVENTS`, in which the `empty` columns are null."""
    optional = ", ".join(
        f"{blank if name in empty or (wanted is not None and name not in wanted) else merged} AS {name}"
        for name, (merged, blank) in _MERGED.items()
    )
    return f"""SELECT time, host, event,
  {list(SEVERITIES)}[max(list_position({list(SEVERITIES)}, severity))] AS severity,
  max("end") AS "end", {"max(site) AS site, " * with_site}{optional}
FROM {records} records GROUP BY time, host, event{", records.labels" * ("labels" not in empty)}"""


def sample_batches(
    snapshot: TableSnapshot,
    derived: Sequence[Attribute],
    names: list[str],
    since: float | None = None,
    until: float | None = None,
    hosts: Collection[str] | None = None,
    batch_rows: int = 1 << 17,
) -> pa.RecordBatchReader:
    """Attributes as floats, some of them derived, which may look beyond the chosen hosts and times."""
    columns = ", ".join(["time", "host", *(f"{name}::DOUBLE AS {name}" for name in map(identifier, names))])

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            database = connect()
            View(database, snapshot).samples(derived, names)
            rows = database.sql(f"SELECT {columns} FROM samples WHERE {chosen(since, until, hosts)}")
            yield from rows.to_arrow_reader(batch_rows)
        except (duckdb.Error, OSError) as error:  # as when a later sample does not fit an expression
            raise KnockonError(
                f"cannot compute the samples of {snapshot.location.address}: {str(error).splitlines()[0]}; "
                "`knockon derive --list` shows the expressions"
            ) from error

    shape = pa.schema([*SAMPLE_KEYS, *((name, pa.float64()) for name in names)])
    return pa.RecordBatchReader.from_batches(shape, batches())


def chosen(since: float | None, until: float | None, hosts: Collection[str] | None) -> str:
    """The SQL condition for a period and some hosts."""
    conditions = ["true"]
    if since is not None:
        conditions.append(f"time >= to_timestamp({since!r}::DOUBLE)")
    if until is not None:
        conditions.append(f"time < to_timestamp({until!r}::DOUBLE)")
    if hosts is not None:
        conditions.append(f"host IN ({', '.join(map(literal, hosts))})" if hosts else "false")
    return " AND ".join(conditions)


def _in_order_of_need(derived: dict[str, Attribute], wanted: Iterable[str]) -> list[Attribute]:
    """The wanted attributes, each after those that its own layer of the query reads."""
    ordered: dict[str, Attribute] = {}
    for name in wanted:
        if (attribute := derived.get(name.lower())) and name.lower() not in ordered:
            if attribute.per == "record" and not attribute.values:
                ordered |= {used.name.lower(): used for used in _in_order_of_need(derived, attribute.uses)}
            ordered[name.lower()] = attribute
    return list(ordered.values())
