"""API tokens: each has a role and projects of its own, and is shown once."""

import secrets
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import select

from knockon.core.errors import NotFound
from knockon.database import Database
from knockon.server.access.caller import Caller, Role
from knockon.server.access.projects import Membership, Projects
from knockon.server.access.tables import SAVED_QUERIES, TOKENS, digest, new_secret

TOKEN_PREFIX = "knockon_"  # lets secret scanners recognise one


class Token(Struct, frozen=True):
    id: str
    name: str
    role: Role
    projects: Membership
    created: datetime
    expires: datetime | None

    @property
    def caller_name(self) -> str:
        return f"token:{self.name}:{self.id}"  # Two tokens may share a name.


class Tokens:
    """They are also kept in memory, since every batch of alerts shows one."""

    def __init__(self, database: Database, projects: Projects) -> None:
        self._database = database
        self._projects = projects
        self._by_digest = {
            row.digest: _token(row.id, row.name, row.role, row.projects, row.created, row.expires)
            for row in database.execute(select(TOKENS).order_by("created"))
        }

    def all(self) -> list[Token]:
        return list(self._by_digest.values())

    def create(
        self, name: str, role: Role, projects: Sequence[str] | None = None, lasts_s: float | None = None
    ) -> tuple[Token, str]:
        """The token, and the secret that only its holder keeps."""
        secret, now = TOKEN_PREFIX + new_secret(), time.time()
        membership = self._projects.checked_membership(role, projects)
        expires = None if lasts_s is None else now + lasts_s
        token = _token(secrets.token_hex(6), name, role, membership, now, expires)
        row = asdict(token) | {"created": now, "expires": expires, "digest": digest(secret)}
        self._database.execute(TOKENS.insert(), row)
        self._by_digest[digest(secret)] = token
        return token, secret

    def revoke(self, token_id: str) -> None:
        key = next((key for key, token in self._by_digest.items() if token.id == token_id), None)
        if key is None:
            raise NotFound(f"there is no token {token_id!r}")
        with self._database.transaction():
            self._database.execute(SAVED_QUERIES.delete().filter_by(owner=self._by_digest[key].caller_name))
            self._database.execute(TOKENS.delete().filter_by(id=token_id))
        del self._by_digest[key]

    def caller(self, secret: str) -> Caller | None:
        """Who holds this secret, unless it is wrong, revoked or expired."""
        token = self._by_digest.get(digest(secret))
        if token is None or (token.expires and token.expires.timestamp() <= time.time()):
            return None
        return self._projects.caller(token.caller_name, token.role, token.projects)


def _token(
    token_id: str, name: str, role: Role, projects: list[str] | None, created: float, expires: float | None
) -> Token:
    until = None if expires is None else datetime.fromtimestamp(expires, UTC)
    return Token(token_id, name, role, projects, datetime.fromtimestamp(created, UTC), until)
