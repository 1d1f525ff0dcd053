"""The file that holds users, tokens, projects and sessions. Secrets are stored only as digests."""

import hashlib
import secrets
import sqlite3
from pathlib import Path

from knockon.core.errors import InputError

ACCESS_VERSION = 1

_SCHEMA = """
CREATE TABLE IF NOT EXISTS projects (name TEXT PRIMARY KEY, hosts TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS users (
    name TEXT PRIMARY KEY COLLATE NOCASE, role TEXT NOT NULL, projects TEXT NOT NULL, password TEXT);
CREATE TABLE IF NOT EXISTS tokens (
    id TEXT PRIMARY KEY, digest BLOB UNIQUE NOT NULL, name TEXT NOT NULL, role TEXT NOT NULL,
    projects TEXT NOT NULL, created REAL NOT NULL, expires REAL);
CREATE TABLE IF NOT EXISTS sessions (
    digest BLOB PRIMARY KEY, user TEXT NOT NULL REFERENCES users ON DELETE CASCADE, expires REAL NOT NULL);
CREATE TABLE IF NOT EXISTS links (
    digest BLOB PRIMARY KEY, user TEXT REFERENCES users ON DELETE CASCADE, expires REAL NOT NULL);
CREATE TABLE IF NOT EXISTS saved_queries (
    owner TEXT NOT NULL, name TEXT NOT NULL, query TEXT NOT NULL, PRIMARY KEY (owner, name));
"""


def open_database(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) > ACCESS_VERSION:
            raise sqlite3.DatabaseError(f"its version is {version}, and this knockon reads {ACCESS_VERSION}")
        if not version:
            database.executescript(f"{_SCHEMA} PRAGMA user_version = {ACCESS_VERSION};")
        database.execute("PRAGMA foreign_keys = ON")
    except sqlite3.DatabaseError as error:
        database.close()
        raise InputError(f"{path}: cannot read the users and tokens: {error}") from error
    return database


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def digest(secret: str) -> bytes:
    """A fast hash is enough: secrets are 256 random bits, unlike passwords."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()
