"""A copy of a running server's state, as a tar file that unpacks into a state folder."""

import tarfile
import tempfile
from contextlib import closing
from pathlib import Path
from typing import IO

from knockon.aggregator.journal_tables import JOURNAL_SCHEMA
from knockon.database import open_sqlite
from knockon.database.copying import copy_tables
from knockon.server.databases import SCHEMAS, open_unfenced


def write_backup(state: Path, database_url: str | None, out: IO[bytes]) -> None:
    """It holds SQLite files, whatever the server runs on. The journal is left out: it goes to the store."""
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
