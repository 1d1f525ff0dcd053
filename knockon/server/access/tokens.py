"""API tokens: each has a role and projects of its own, and is shown once."""

import json
import secrets
import sqlite3
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct

from knockon.server.access.caller import Caller, Refused, Role
from knockon.server.access.database import digest, new_secret
from knockon.server.access.projects import Membership, Projects

TOKEN_PREFIX = "knockon_"  # lets secret scanners recognise one
_CALLER_NAME = "'token:' || name || ':' || id"  # in SQL; two tokens may share a name


class Token(Struct, frozen=True):
    id: str
    name: str
    role: Role
    projects: Membership
    created: datetime
    expires: datetime | None


class Tokens:
    def __init__(self, database: sqlite3.Connection, projects: Projects) -> None:
        self._database = database
        self._projects = projects

    def all(self) -> list[Token]:
        rows = self._database.execute(
            "SELECT id, name, role, projects, created, expires FROM tokens ORDER BY created"
        )
        return [_token(*row) for row in rows]

    def create(
        self, name: str, role: Role, projects: Sequence[str] | None = None, lasts_s: float | None = None
    ) -> tuple[Token, str]:
        """The token, and the secret that only its holder keeps."""
        secret, now = TOKEN_PREFIX + new_secret(), time.time()
        membership = self._projects.encode_membership(role, projects)
        row = (secrets.token_hex(6), name, role, membership, now, None if lasts_s is None else now + lasts_s)
        self._database.execute(
            "INSERT INTO tokens (id, name, role, projects, created, expires, digest)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (*row, digest(secret)),
        )
        return _token(*row), secret

    def revoke(self, token_id: str) -> None:
        self._database.execute(
            f"DELETE FROM saved_queries WHERE owner = (SELECT {_CALLER_NAME} FROM tokens WHERE id = ?)",
            (token_id,),
        )
        if not self._database.execute("DELETE FROM tokens WHERE id = ?", (token_id,)).rowcount:
            raise Refused(f"there is no token {token_id!r}", 404)

    def caller(self, secret: str) -> Caller | None:
        row = self._database.execute(
            f"SELECT {_CALLER_NAME}, role, projects FROM tokens"
            " WHERE digest = ? AND (expires IS NULL OR expires > ?)",
            (digest(secret), time.time()),
        ).fetchone()
        return self._projects.caller(*row) if row else None


def _token(
    token_id: str, name: str, role: Role, projects: str, created: float, expires: float | None
) -> Token:
    until = None if expires is None else datetime.fromtimestamp(expires, UTC)
    return Token(token_id, name, role, json.loads(projects), datetime.fromtimestamp(created, UTC), until)
