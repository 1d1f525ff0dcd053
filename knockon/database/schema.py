"""A component's tables, and bringing stored ones up to date."""

from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import BigInteger, Column, Integer, MetaData, String, Table, inspect

from knockon.core.errors import InputError
from knockon.database.connection import Database

Serial = BigInteger().with_variant(Integer, "sqlite")  # a 64-bit primary key that numbers its rows


@dataclass(frozen=True)
class Schema:
    """`migrations` is a folder of Alembic revisions, each named after the version that it leads to.

    The first is revision "2". It finds the tables of version 1, which only ever existed on SQLite.
    Without `sync`, a commit to SQLite outlives the process at once, and a power cut shortly after.
    """

    name: str
    tables: MetaData
    migrations: Path
    version: int = 2
    sync: bool = True

    @property
    def file(self) -> str:
        return f"{self.name}.db"

    @property
    def version_table(self) -> Table:
        """Alembic's."""
        return Table(f"{self.name}_version", MetaData(), Column("version_num", String(32), primary_key=True))


def stored_version(database: Database, schema: Schema) -> int | None:
    table = schema.version_table
    if inspect(database.connection).has_table(table.name):
        return int(database.execute(table.select()).scalar_one())
    return None


def migrate(database: Database, schema: Schema, found: int | None, where: str) -> None:
    """Make the tables, or upgrade them from the version found. Call it in a transaction."""
    if found is None:
        schema.tables.create_all(database.connection)
        (versions := schema.version_table).create(database.connection)
        database.execute(versions.insert().values(version_num=str(schema.version)))
    elif found > schema.version:
        raise InputError(f"{where}: its version is {found}, and this knockon reads up to {schema.version}")
    elif found < schema.version:
        from alembic import command, config  # Most starts need no migration, and are quicker without.

        settings = config.Config(attributes={"connection": database.connection, "schema": schema})
        settings.set_main_option("path_separator", "newline")
        settings.set_main_option("script_location", "knockon:database")
        settings.set_main_option("version_locations", str(schema.migrations).replace("%", "%%"))
        command.upgrade(settings, str(schema.version))
