"""The journal's tables."""

from hashlib import blake2b
from pathlib import Path

import msgspec
from sqlalchemy import BigInteger, Column, Double, LargeBinary, MetaData, Table, Text

from knockon.core.events import Event
from knockon.database import Schema, Serial

_TABLES = MetaData()

HEADER = Table(  # one row
    "journal",
    _TABLES,
    Column("id", Text, primary_key=True),
    Column("trimmed", BigInteger),  # the position of the last entry deleted
    Column("orders", LargeBinary),
)
ENTRIES = Table(
    "journal_entries",
    _TABLES,
    Column("position", Serial, primary_key=True),
    Column("kind", Text),
    Column("run", Text),
    Column("arrived", Double),
    Column("body", LargeBinary),
)
SENDERS = Table(  # the last batch of each agent's spool
    "journal_senders",
    _TABLES,
    Column("host", Text, primary_key=True),
    Column("epoch", BigInteger, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("seq", BigInteger),
    Column("seen", Double),
    sqlite_with_rowid=False,
)
SUBMITTED = Table(  # the events that came by the API
    "journal_submitted",
    _TABLES,
    Column("key", Text, primary_key=True),
    Column("seen", Double),
    sqlite_with_rowid=False,
)
STOPPED = Table(  # the hosts whose agents said goodbye
    "journal_stopped",
    _TABLES,
    Column("host", Text, primary_key=True),
    Column("seen", Double),
    Column("status", LargeBinary),
)
FIRING = Table(  # the super node's log of which Prometheus alerts fire
    "journal_firing",
    _TABLES,
    Column("position", Serial, primary_key=True),
    Column("body", LargeBinary),
)

JOURNAL_SCHEMA = Schema("journal", _TABLES, Path(__file__).parent / "migrations")

_encode = msgspec.msgpack.Encoder(order="deterministic").encode


def submitted_key(event: Event) -> str:
    """The same for every copy of a start, or of an end. Its time leads, so new keys share pages on disk."""
    # A start that comes again with another severity is no copy: it may have to page.
    stage = event.end is None and (event.severity == "warning" or event.severity)
    identity = _encode((event.host, event.event, event.labels, stage))
    return f"{round(event.time * 1e6):013x}{blake2b(identity, digest_size=12).hexdigest()}"
