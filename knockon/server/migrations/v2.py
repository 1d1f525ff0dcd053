"""Records get a number in place of SQLite's rowid, and models and jobs' results move into the database."""

from pathlib import Path

from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, Text

revision, down_revision = "2", None


def upgrade() -> None:
    _number_records()
    _import_files()


def _number_records() -> None:
    op.rename_table("records", "old_records")
    op.create_table(
        "records",
        Column("number", Integer, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("id", Text, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )
    op.execute("INSERT INTO records SELECT rowid, kind, id, body FROM old_records")
    op.drop_table("old_records")
    op.create_index("records_by_id", "records", ["kind", "id"], unique=True)


def _import_files() -> None:
    blobs = op.create_table(
        "blobs", Column("key", Text, primary_key=True), Column("body", LargeBinary, nullable=False)
    )
    folder = Path(str(op.get_bind().engine.url.database)).parent
    for pattern in ("models/*.pmml", "jobs/*/rules.json", "jobs/*/model.pmml"):
        for file in folder.glob(pattern):
            op.bulk_insert(blobs, [{"key": file.relative_to(folder).as_posix(), "body": file.read_bytes()}])
