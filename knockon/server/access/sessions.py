"""Browser sessions. Role and projects are read at each request, so a change takes hold at once."""

import hmac
import time

from sqlalchemy import select

from knockon.core.errors import Unauthenticated
from knockon.database import Database
from knockon.server.access.attempts import Attempts
from knockon.server.access.caller import Caller
from knockon.server.access.passwords import password_matches
from knockon.server.access.projects import Projects
from knockon.server.access.tables import SESSIONS, USERS, digest, new_secret
from knockon.server.access.users import Users

SESSION_LIFETIME_S = 14 * 86400


class Sessions:
    def __init__(self, database: Database, users: Users, projects: Projects) -> None:
        self._database = database
        self._users = users
        self._projects = projects
        self._attempts = Attempts()

    async def check_password(self, name: str, password: str, address: str) -> None:
        self._attempts.start(name, address, time.monotonic())
        hashed = self._users.hashed_password(name)
        # The password may be changed while the old one is being checked.
        if not await password_matches(hashed, password) or hashed != self._users.hashed_password(name):
            raise Unauthenticated("the name or the password is wrong")
        self._attempts.succeed(name, address)

    def open(self, name: str, lasts_s: float = SESSION_LIFETIME_S) -> str:
        """Start a session, and give the secret for the user's cookie."""
        secret, now = new_secret(), time.time()
        row = {"digest": digest(secret), "user": self._users.get(name).name, "expires": now + lasts_s}
        with self._database.transaction():
            self._database.execute(SESSIONS.delete().where(SESSIONS.c.expires <= now))
            self._database.execute(SESSIONS.insert(), row)
        return secret

    def close(self, secret: str) -> None:
        self._database.execute(SESSIONS.delete().filter_by(digest=digest(secret)))

    def caller(self, secret: str) -> Caller | None:
        """Whose session this is, unless it has ended."""
        row = self._database.execute(
            select(USERS.c.name, USERS.c.role, USERS.c.projects)
            .join(SESSIONS)
            .where(SESSIONS.c.digest == digest(secret), SESSIONS.c.expires > time.time())
        ).first()
        return self._projects.caller(*row) if row else None


def csrf_token(session_secret: str) -> str:
    """What a page sends with each change, to show that it was served to this session."""
    return hmac.new(digest(session_secret), session_secret.encode(errors="replace"), "sha256").hexdigest()
