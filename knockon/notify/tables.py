"""The outbox's tables."""

from pathlib import Path
from typing import Any

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text, text

from knockon.database import Schema, Serial

_metadata = MetaData()


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


THREADS = Table(
    "threads",
    _metadata,
    Column("receiver", Text, primary_key=True),
    Column("alert", Text, primary_key=True),
    Column("body", LargeBinary),  # a Thread, until it is closed
    Column("started", Double),
    Column("lane", Text),  # which rate cap it counts against
    Column("closed", Double),
    Column("handle", Text),  # what the receiver gave back for the last message
    Column("reopened", Integer, server_default="0"),
    Index("threads_closed", "closed", **_where("closed IS NOT NULL")),
)

MESSAGES = Table(
    "messages",
    _metadata,
    Column("number", Serial, primary_key=True),
    Column("id", Text, unique=True),
    Column("receiver", Text),
    Column("alert", Text),
    Column("body", LargeBinary),  # a Message, until it is finished
    Column("state", Text, server_default="waiting"),
    Column("attempts", Integer, server_default="0"),
    Column("next_try", Double),
    Column("finished", Double),
    Column("error", Text),
    Column("step", Text),
    Column("title", Text),
    Column("created", Double),
    Column("recipients", Text, server_default=""),  # those whom a mail server put off, who queue apart
    Index("messages_next", "receiver", "next_try", "number", **_where("finished IS NULL")),
    Index("messages_of_alert", "alert"),
    Index("messages_finished", "finished", **_where("finished IS NOT NULL")),
)

RECEIVERS = Table(
    "receivers",
    _metadata,
    Column("name", Text, primary_key=True),
    Column("delivered", BigInteger, server_default="0"),
    Column("failed", BigInteger, server_default="0"),
    Column("last_delivery", Double),
    Column("last_error", Text),
    Column("stopped", Text),  # the fingerprint of the settings with which it asked to be sent nothing more
    Column("type", Text),
)

SILENCES = Table(
    "silences",
    _metadata,
    Column("id", Text, primary_key=True),
    Column("until", Double),
    Column("body", LargeBinary),
)

# Not waiting for the disk delays no warning, and a commit still outlives the process.
OUTBOX_SCHEMA = Schema("outbox", _metadata, Path(__file__).parent / "migrations", sync=False)
