"""Which of an import's rows the store already has."""

from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.labels import FLEET
from knockon.sources.duck import connect, identifier
from knockon.sources.shapes import time_span, within
from knockon.store.snapshot import TableSnapshot, among

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# An event and its copy without labels. Version 1 took that copy's host from the first of these labels.
_COPIES = rf"""
CREATE MACRO without_port(name) AS regexp_replace(name, '^(?:\[(.+)\]|([^:]+)):\d+$', '\1\2');
CREATE MACRO unlabelled_hosts(host, labels) AS [
  host,
  labels->>'instance',
  without_port(coalesce(
    labels->>'instance', labels->>'host', labels->>'hostname', labels->>'node', labels->>'pod',
    labels->>'service', labels->>'job', '{FLEET}'
  ))
];
CREATE MACRO copies_of(records) AS TABLE
  SELECT time, unnest(unlabelled_hosts(host, labels)) AS host, event, host AS own_host, labels
  FROM query_table(records) WHERE labels IS NOT NULL;
CREATE TABLE replaced AS
  SELECT time, host, event, max("end") AS "end" FROM stored
  SEMI JOIN copies_of('chunk') USING (time, host, event)
  ANTI JOIN (FROM chunk WHERE labels IS NULL) USING (time, host, event)
  WHERE labels IS NULL GROUP BY ALL;
CREATE VIEW unseen AS
  SELECT chunk.* REPLACE (coalesce(chunk."end", old."end") AS "end")
  FROM chunk LEFT JOIN (
    SELECT time, own_host AS host, event, labels, max("end") AS "end"
    FROM replaced JOIN copies_of('chunk') USING (time, host, event) GROUP BY ALL
  ) old USING (time, host, event, labels)
  WHERE labels IS NOT NULL
  UNION ALL
  FROM (FROM chunk WHERE labels IS NULL) ANTI JOIN copies_of('stored') USING (time, host, event);
"""


def new_samples(chunk: pa.Table, stored: TableSnapshot) -> pa.Table:
    """The rows that no stored sample equals in all of the chunk's columns."""
    database = _beside(chunk, stored, among(pc.unique(chunk["host"]).to_pylist()))
    return _not_stored(database, "chunk", chunk.schema, stored) if database else chunk


def new_events(chunk: pa.Table, stored: TableSnapshot) -> tuple[pa.Table, pa.Table | None]:
    """The records to add, and the keys of stored events without labels that the chunk has with labels."""
    database = _beside(chunk, stored, among(None))
    if not database:
        return chunk, None
    database.execute(_COPIES)
    replaced = database.sql("SELECT time, host, event FROM replaced").to_arrow_table()
    return _not_stored(database, "unseen", chunk.schema, stored), replaced if len(replaced) else None


def _beside(chunk: pa.Table, stored: TableSnapshot, hosts: pc.Expression) -> "DuckDBPyConnection | None":
    """A database with `chunk` and the `stored` records of its period, if there may be any."""
    if not len(chunk):
        return None
    first, last = time_span(chunk)
    nearby = stored.between(first, last + 1)
    if not nearby.files:
        return None
    database = connect()
    database.register("chunk", chunk)
    database.register("stored", nearby.dataset().filter(within(first - 1, last + 1) & hosts))
    return database


def _not_stored(
    database: "DuckDBPyConnection", table: str, shape: pa.Schema, stored: TableSnapshot
) -> pa.Table:
    def same(field: pa.Field) -> str:
        ours = f"{table}.{identifier(field.name)}"
        theirs = f"stored.{identifier(field.name)}" if field.name in stored.schema.names else "NULL"
        flag = " IS TRUE" * (field.type == pa.bool_())  # false is also stored as null
        return f"({ours}{flag}) IS NOT DISTINCT FROM ({theirs}{flag})"

    rows = database.sql(f"FROM {table} ANTI JOIN stored ON {' AND '.join(map(same, shape))}")
    return rows.to_arrow_table().cast(shape)
