"""Tables get names that a shared database can hold, and submitted events are known by their labels too."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, LargeBinary, Text, text

from knockon.aggregator.journal_tables import submitted_key
from knockon.core.events import Event
from knockon.database import Serial

revision, down_revision = "2", None


def upgrade() -> None:
    for name in ("entries", "senders", "stopped"):
        op.rename_table(name, f"journal_{name}")
    op.create_table(
        "journal_firing", Column("position", Serial, primary_key=True), Column("body", LargeBinary)
    )

    op.create_table(
        "journal",
        Column("id", Text, primary_key=True),
        Column("trimmed", BigInteger),
        Column("orders", LargeBinary),
    )
    notes = ", ".join(f"(SELECT value FROM notes WHERE key = '{key}')" for key in ("id", "trimmed", "orders"))
    op.execute(f"INSERT INTO journal VALUES ({notes})")
    op.drop_table("notes")

    submitted = op.create_table(
        "journal_submitted",
        Column("key", Text, primary_key=True),
        Column("seen", Double),
        sqlite_with_rowid=False,
    )
    old = op.get_bind().execute(text("SELECT time, host, event, is_end, seen FROM submitted"))
    for rows in old.partitions(10_000):
        rekeyed = [
            {"key": submitted_key(Event(time / 1e6, host, event, end=0 if is_end else None)), "seen": seen}
            for time, host, event, is_end, seen in rows
        ]
        op.bulk_insert(submitted, rekeyed)
    op.drop_table("submitted")
