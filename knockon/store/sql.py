"""A store as DuckDB sees it: the views `events`, `samples` and `rules`."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from glob import escape

import duckdb
import pyarrow as pa

from knockon.core.errors import KnockonError
from knockon.core.events import SEVERITIES
from knockon.core.rules import Rule
from knockon.sources.duck import connect, identifier, literal
from knockon.sources.label_maps import LABELS
from knockon.sources.shapes import SAMPLE_KEYS, TIME
from knockon.store.attributes import Attribute
from knockon.store.records import attribute_names
from knockon.store.scope import Scope
from knockon.store.snapshot import Snapshot, among
from knockon.store.store import Store

TABLES = ("events", "samples", "rules")

_TEXT, _NUMBER = pa.string(), pa.float64()
_RULES = pa.schema(
    {
        **dict.fromkeys(("rule", "cause_host", "cause_event", "effect_host", "effect_event"), _TEXT),
        **dict.fromkeys(("count", "episodes"), pa.int64()),
        **dict.fromkeys(("confidence", "lift", "q_value", "lag_p10_s", "lag_p50_s", "lag_p90_s"), _NUMBER),
        **dict.fromkeys(("first", "last"), TIME),
    }
)
_SQL_TYPES = {TIME: "TIMESTAMPTZ", _TEXT: "VARCHAR", _NUMBER: "DOUBLE", pa.int64(): "BIGINT"}
_SQL_TYPES |= {pa.bool_(): "BOOLEAN", LABELS: "MAP(VARCHAR, VARCHAR)"}


class Views:
    """Defines a store's views in a database.

    With a `scope`, other hosts' records and attributes never reach DuckDB. With that or `sealed`, Arrow reads
    the files, so that the database needs no access to any. A `suffix` on names makes room for a second store.
    """

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        store: Store,
        scope: Scope | None = None,
        sealed: bool = False,
        suffix: str = "",
    ) -> None:
        self._database = database
        self._store = store
        self._scope = scope
        self._hosts = scope.hosts if scope else None
        self._suffix = suffix
        self._direct = store.files.is_local and scope is None and not sealed

    def events(self) -> None:
        records = self._records("_events", self._store.tables["events"].snapshot())
        self._view("events", merged_events(records, ", max(site) AS site"))

    def samples(self, derived: Sequence[Attribute], wanted: Iterable[str] | None = None) -> None:
        """`samples`, with the wanted ones of the derived attributes or with all.

        A window blocks a filter on its way to the files, even if its column goes unused: so ask for no more.
        `_numbered` is the same view with each record's `_row`.
        """
        snapshot = self._store.tables["samples"].snapshot()
        if self._scope:
            hidden = set(attribute_names(snapshot.schema)) - set(self._scope.sampled)
            shown = [field for field in snapshot.schema if field.name not in hidden]
            snapshot = replace(snapshot, schema=pa.schema(shown))
        records = self._records("_samples", snapshot)
        by_name = {attribute.name.lower(): attribute for attribute in derived}
        # A derived attribute hides a sampled one of its name that came later.
        sampled = [name for name in attribute_names(snapshot.schema) if name.lower() not in by_name]
        base = (
            f"SELECT {', '.join(map(identifier, ['time', 'host', 'site', *sampled, '_row']))} FROM {records}"
        )
        numbered = self._view(
            "_numbered", self._extended(base, by_name, by_name if wanted is None else wanted)
        )
        self._view("samples", f"SELECT * EXCLUDE (_row) FROM {numbered}")

    def rules(self) -> None:
        found = self._store.rules()
        hosts = None if self._hosts is None else set(self._hosts)
        rows = [
            dict(zip(_RULES.names, _rule_row(rule), strict=True))
            for rule in (found.rules if found else [])
            if hosts is None or all(item.host in hosts for item in (*rule.antecedent, rule.consequent))
        ]
        self._database.register("rules", pa.Table.from_pylist(rows, _RULES))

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
        files = self._store.files
        if self._direct:
            return f"read_parquet({literal(escape(files.path(name)))}, hive_partitioning = false)"
        import pyarrow.dataset as ds

        values = ds.dataset(files.path(name), filesystem=files.filesystem)
        self._database.register(f"_{name}", values.filter(among(self._hosts)))
        return identifier(f"_{name}")

    def _records(self, name: str, snapshot: Snapshot) -> str:
        if not (self._direct and snapshot.files):
            self._database.register(name + self._suffix, snapshot.dataset().filter(among(self._hosts)))
            return name + self._suffix
        # DuckDB's own reader is faster than Arrow's, but reaches S3 only with a downloaded extension.
        paths = ", ".join(literal(escape(file.path)) for file in snapshot.files)
        columns = ", ".join(
            f"{literal(field.name)}: {{name: {literal(field.name)}, type: '{_SQL_TYPES[field.type]}', "
            "default_value: NULL}"
            for field in snapshot.schema
        )
        return self._view(
            name, f"FROM read_parquet([{paths}], schema = MAP {{{columns}}}, hive_partitioning = false)"
        )

    def _view(self, name: str, query: str) -> str:
        self._database.execute(f"CREATE OR REPLACE TEMP VIEW {name}{self._suffix} AS {query}")
        return name + self._suffix


def merged_events(records: str, more_columns: str = "") -> str:
    """`merge_events` as a query."""
    highest = f"{list(SEVERITIES)}[max(list_position({list(SEVERITIES)}, severity))]"
    columns = f'time, host, event, {highest} AS severity, max("end") AS "end", min(onset) AS onset, '
    columns += "labels, max(annotations) AS annotations, bool_or(lasting) AS lasting, "
    columns += f"bool_or(expired) AS expired{more_columns}"
    return f"SELECT {columns} FROM {records} GROUP BY time, host, event, labels"


def sample_batches(
    store: Store,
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
            Views(database, store).samples(store.derived.all(), names)
            rows = database.sql(f"SELECT {columns} FROM samples WHERE {chosen(since, until, hosts)}")
            yield from rows.to_arrow_reader(batch_rows)
        except (duckdb.Error, OSError) as error:  # as when a later sample does not fit an expression
            raise KnockonError(
                f"cannot compute the samples of {store.location}: {str(error).splitlines()[0]}; "
                "`knockon derive --list` shows the expressions"
            ) from error

    shape = pa.schema([*SAMPLE_KEYS, *((name, pa.float64()) for name in names)])
    return pa.RecordBatchReader.from_batches(shape, batches())


def chosen(since: float | None, until: float | None, hosts: Collection[str] | None) -> str:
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


def _rule_row(rule: Rule) -> tuple[object, ...]:
    lag, life = rule.lag_s, rule.lifetime
    return (
        str(rule),
        " + ".join(dict.fromkeys(item.host for item in rule.antecedent if item.host)) or None,
        " + ".join(item.event for item in rule.antecedent),
        *(rule.consequent.host, rule.consequent.event),
        *(rule.count, rule.episodes, rule.confidence, rule.lift, rule.q_value),
        *((lag.p10, lag.p50, lag.p90) if lag else (None,) * 3),
        *((life.first, life.last) if life else (None,) * 2),
    )
