"""The tables of users, tokens, projects and sessions. Secrets are stored only as digests."""

import hashlib
import secrets
from pathlib import Path

from sqlalchemy import JSON, Column, Double, ForeignKey, Index, LargeBinary, MetaData, Table, Text, func

from knockon.database import Schema

_tables = MetaData()
_Name = Text().with_variant(Text(collation="C"), "postgresql")  # to sort and fold case as SQLite does

PROJECTS = Table(
    "projects",
    _tables,
    Column("name", _Name, primary_key=True),
    Column("hosts", JSON, nullable=False),
    Column("matchers", JSON, nullable=False),
)
USERS = Table(
    "users",
    _tables,
    Column("name", _Name, primary_key=True),
    Column("role", Text, nullable=False),
    Column("projects", JSON, nullable=False),  # JSON's null for the whole fleet
    Column("password", Text),
    Column("subject", Text),  # who they are to the OpenID Connect provider, if they log in there
)
Index("users_by_name", func.lower(USERS.c.name), unique=True)
TOKENS = Table(
    "tokens",
    _tables,
    Column("id", Text, primary_key=True),
    Column("digest", LargeBinary, unique=True, nullable=False),
    Column("name", _Name, nullable=False),
    Column("role", Text, nullable=False),
    Column("projects", JSON, nullable=False),
    Column("created", Double, nullable=False),
    Column("expires", Double),
)
SESSIONS = Table(
    "sessions",
    _tables,
    Column("digest", LargeBinary, primary_key=True),
    Column("user", _Name, ForeignKey(USERS.c.name, ondelete="CASCADE"), nullable=False),
    Column("expires", Double, nullable=False),
)
LINKS = Table(
    "links",
    _tables,
    Column("digest", LargeBinary, primary_key=True),
    Column("user", _Name, ForeignKey(USERS.c.name, ondelete="CASCADE")),
    Column("expires", Double, nullable=False),
)
SAVED_QUERIES = Table(
    "saved_queries",
    _tables,
    Column("owner", _Name, primary_key=True),
    Column("name", _Name, primary_key=True),
    Column("query", Text, nullable=False),
)

ACCESS_SCHEMA = Schema("access", _tables, Path(__file__).parent / "migrations")


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def digest(secret: str) -> bytes:
    """A fast hash is enough: secrets are 256 random bits, unlike passwords."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()
