"""A copy of a running node's state, as a tar file that unpacks into a state folder."""

import sqlite3
import tarfile
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

from knockon.server.jobs.queue import JOBS_FOLDER
from knockon.server.jobs.tasks import MODEL_FILE, RULES_FILE
from knockon.server.models import MODELS_FOLDER

_FILES = (f"{MODELS_FOLDER}/*.pmml", f"{JOBS_FOLDER}/*/{RULES_FILE}", f"{JOBS_FOLDER}/*/{MODEL_FILE}")


def write_backup(state: Path, out: IO[bytes]) -> None:
    """The embedded admin node's journal is left out: what it holds goes to the store."""
    with (
        tarfile.open(fileobj=out, mode="w:gz", compresslevel=3) as archive,
        tempfile.TemporaryDirectory(dir=state) as scratch,
    ):
        for database in sorted(state.glob("*.db")):
            copy = Path(scratch, database.name)
            copy.touch(mode=0o600)
            # A plain copy of a database in use would lack its write-ahead log.
            with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(copy)) as target:
                source.backup(target)
            archive.add(copy, database.name)
        for file in sorted(file for pattern in _FILES for file in state.glob(pattern)):
            with suppress(FileNotFoundError):  # An old job was cleared away meanwhile.
                archive.add(file, str(file.relative_to(state)))
