"""The file that holds users, tokens, projects and sessions. Secrets are stored only as digests."""

import hashlib
import secrets
import sqlite3
from pathlib import Path

from knockon.core.database import open_database
from knockon.core.errors import InputError

ACCESS_VERSION = 1

_SCHEMA = """
CREATE TABLE projects (name TEXT PRIMARY KEY, hosts TEXT NOT NULL);
CREATE TABLE users (
    name TEXT PRIMARY KEY COLLATE NOCASE, role TEXT NOT NULL, projects TEXT NOT NULL, password TEXT);
CREATE TABLE tokens (
    id TEXT PRIMARY KEY, digest BLOB UNIQUE NOT NULL, name TEXT NOT NULL, role TEXT NOT NULL,
    projects TEXT NOT NULL, created REAL NOT NULL, expires REAL);
CREATE TABLE sessions (
    digest BLOB PRIMARY KEY, user TEXT NOT NULL REFERENCES users ON DELETE CASCADE, expires REAL NOT NULL);
CREATE TABLE links (
    digest BLOB PRIMARY KEY, user TEXT REFERENCES users ON DELETE CASCADE, expires REAL NOT NULL);
CREATE TABLE saved_queries (
    owner TEXT NOT NULL, name TEXT NOT NULL, query TEXT NOT NULL, PRIMARY KEY (owner, name));
"""


def open_access_database(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():  # Closing a file would drop the locks that SQLite holds on it.
        path.touch(mode=0o600)
    try:
        database = open_database(path, _SCHEMA.split(";"), ACCESS_VERSION)
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path}: cannot read the users and tokens: {error}") from error
    database.execute("PRAGMA foreign_keys = ON")
    return database


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def digest(secret: str) -> bytes:
    """A fast hash is enough: secrets are 256 random bits, unlike passwords."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()
