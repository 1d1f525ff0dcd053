"""Where the server's components keep their tables, and copying them to PostgreSQL or to a backup."""

import tarfile
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO

from knockon.aggregator.journal_tables import JOURNAL_SCHEMA
from knockon.core.errors import InputError, KnockonError
from knockon.core.folders import own_folder
from knockon.database import Database, Schema, open_sqlite
from knockon.database.copying import copy_tables, has_rows
from knockon.notify import OUTBOX_SCHEMA
from knockon.server.access import ACCESS_SCHEMA
from knockon.server.settings import ADMIN_FOLDER
from knockon.server.state import STATE_SCHEMA

SCHEMAS = (ACCESS_SCHEMA, STATE_SCHEMA, JOURNAL_SCHEMA, OUTBOX_SCHEMA)


def file_of(state: Path, schema: Schema) -> Path:
    """A component's SQLite file in a state folder."""
    return (state / ADMIN_FOLDER if schema is JOURNAL_SCHEMA else state) / schema.file


def open_in_folder(state: Path, schema: Schema) -> Database:
    return open_sqlite(file_of(state, schema), schema)


def open_unfenced(state: Path, url: str | None, schema: Schema) -> Database:
    """A connection to the tables of a server that has run, and may be running."""
    if url:
        from knockon.database.postgres import open_postgres

        return open_postgres(url, schema)
    _require_state(state)
    return open_in_folder(state, schema)


def copy_to_postgres(state: Path, url: str) -> dict[str, int]:
    """Copy all of a stopped server's state, or none of it. Gives the number of rows of each component."""
    from knockon.database.lease import Lease
    from knockon.database.postgres import describe

    _require_state(state)
    with ExitStack() as stack:
        stack.enter_context(own_folder(state))
        sources = {schema: stack.enter_context(closing(open_in_folder(state, schema))) for schema in SCHEMAS}
        lease = stack.enter_context(closing(Lease(url)))
        if not lease.acquire(b""):
            raise KnockonError(f"a server is running on {describe(url)}: stop it first")
        target = stack.enter_context(closing(lease.open(*SCHEMAS)))
        if any(has_rows(schema, target) for schema in SCHEMAS):
            raise KnockonError(f"{describe(url)} holds a server's state already: copy into an empty database")
        with target.transaction():
            return {schema.name: copy_tables(schema, source, target) for schema, source in sources.items()}


def write_backup(state: Path, database_url: str | None, out: IO[bytes]) -> None:
    """A tar file that unpacks into a state folder, whatever the server runs on. The journal is left out."""
    with (
        tarfile.open(fileobj=out, mode="w:gz", compresslevel=3) as archive,
        tempfile.TemporaryDirectory(dir=state) as scratch,
    ):
        for schema in (each for each in SCHEMAS if each is not JOURNAL_SCHEMA):
            with (
                closing(open_unfenced(state, database_url, schema)) as source,
                closing(open_sqlite(copy := Path(scratch, schema.file), schema)) as target,
            ):
                copy_tables(schema, source, target)
            archive.add(copy, schema.file)


def _require_state(state: Path) -> None:
    if not (path := file_of(state, ACCESS_SCHEMA)).is_file():
        raise InputError(f"{path} is not there: give --state the state folder of `knockon serve`")
