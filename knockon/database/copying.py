"""Copying a component's tables from one database to another, of either kind."""

from sqlalchemy import Table, func, select

from knockon.database.connection import Database
from knockon.database.schema import Schema

_ROWS_AT_ONCE = 1000


def copy_tables(schema: Schema, source: Database, target: Database) -> int:
    """Copy the rows as they are at one moment into empty tables, and give their number.

    A table of large rows says how many to hold in memory with `info={"rows_at_once": ...}`.
    """
    copied = 0
    with source.transaction(read_only=True), target.transaction():
        for table in schema.tables.sorted_tables:
            query = select(table).execution_options(yield_per=table.info.get("rows_at_once", _ROWS_AT_ONCE))
            for rows in source.execute(query).mappings().partitions():
                target.execute(table.insert(), [dict(row) for row in rows])
                copied += len(rows)
            if target.connection.dialect.name == "postgresql":
                _continue_numbering(table, target)
    return copied


def has_rows(schema: Schema, database: Database) -> bool:
    return any(database.execute(select(table).limit(1)).first() for table in schema.tables.sorted_tables)


def _continue_numbering(table: Table, database: Database) -> None:
    """PostgreSQL's sequences take no notice of numbers that are given."""
    if (column := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, column.name)
        database.execute(select(func.setval(sequence, func.greatest(func.max(column), 1))))
