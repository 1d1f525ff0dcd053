import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import Column, MetaData, Table, Text, select

from knockon.core.errors import InputError
from knockon.database import DatabaseError, Schema, open_sqlite

PETS = Table("pets", MetaData(), Column("name", Text, primary_key=True), Column("kind", Text))
REVISION = """
import os
import sqlalchemy as sa
from alembic import op
revision, down_revision = "2", None
def upgrade():
    with op.batch_alter_table("pets", recreate="always") as pets:
        pets.add_column(sa.Column("kind", sa.Text))
    if os.environ.get("DIE"):
        os.kill(os.getpid(), 9)
    op.execute("UPDATE pets SET kind = 'cat'")
"""


@pytest.fixture
def schema(tmp_path):
    (tmp_path / "100% migrations").mkdir()
    (tmp_path / "100% migrations" / "v2.py").write_text(REVISION)
    return Schema("pets", PETS.metadata, tmp_path / "100% migrations")


@pytest.fixture
def version_1(tmp_path):
    with closing(sqlite3.connect(tmp_path / "pets.db")) as old:
        old.executescript(
            "CREATE TABLE pets (name TEXT PRIMARY KEY); INSERT INTO pets VALUES ('Tom');"
            "PRAGMA user_version = 1; PRAGMA journal_mode = WAL"
        )
    return tmp_path / "pets.db"


def pets_in(path, schema):
    with closing(open_sqlite(path, schema)) as database:
        return database.execute(select(PETS)).all()


def test_a_transaction_is_stored_whole_or_not_at_all(tmp_path, schema):
    with closing(open_sqlite(tmp_path / "pets.db", schema)) as database:
        database.upsert(PETS, {"name": "Tom", "kind": "dog"})
        database.upsert(PETS, [{"name": "Tom", "kind": "cat"}])
        with pytest.raises(KeyError), database.transaction():
            with database.transaction():
                database.execute(PETS.delete())
            raise KeyError
    assert pets_in(tmp_path / "pets.db", schema) == [("Tom", "cat")]


def test_a_migration_that_is_killed_halfway_loses_nothing(version_1, schema):
    program = (
        "import sys; from pathlib import Path; from knockon.database import *;"
        "open_sqlite(Path(sys.argv[1]), Schema('pets', None, Path(sys.argv[2])))"
    )
    command = [sys.executable, "-c", program, version_1, schema.migrations]
    root = str(Path(__file__).parents[2])
    assert subprocess.run(command, env={"DIE": "1", "PYTHONPATH": root}, check=False).returncode == -9
    assert pets_in(version_1, schema) == pets_in(version_1, schema) == [("Tom", "cat")]


def test_a_newer_version_is_refused_by_name(tmp_path, schema):
    open_sqlite(tmp_path / "pets.db", Schema("pets", PETS.metadata, schema.migrations, version=3)).close()
    with pytest.raises(InputError, match=r"pets\.db: its version is 3"):
        open_sqlite(tmp_path / "pets.db", schema)


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: b"\n",
        lambda whole: b"x" * len(whole),
        lambda whole: whole[:5000],
        lambda whole: whole[:4096] + b"\xff" * (len(whole) - 4096),
    ],
)
def test_a_damaged_file_is_named_with_the_way_to_restore_it(version_1, schema, damage):
    version_1.write_bytes(damage(version_1.read_bytes()))
    with pytest.raises(DatabaseError, match=r"pets\.db is damaged.*backup"):
        open_sqlite(version_1, schema)
