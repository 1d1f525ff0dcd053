"""Browser sessions. Role and projects are read at each request, so a change takes hold at once."""

import hmac
import sqlite3
import time

from knockon.core.database import transaction
from knockon.server.access.attempts import Attempts
from knockon.server.access.caller import Caller, Refused
from knockon.server.access.database import digest, new_secret
from knockon.server.access.passwords import password_matches
from knockon.server.access.projects import Projects
from knockon.server.access.users import Users

SESSION_LIFETIME_S = 14 * 86400


class Sessions:
    def __init__(self, database: sqlite3.Connection, users: Users, projects: Projects) -> None:
        self._database = database
        self._users = users
        self._projects = projects
        self._attempts = Attempts()

    async def check_password(self, name: str, password: str, address: str) -> None:
        self._attempts.start(name, address, time.monotonic())
        hashed = self._users.hashed_password(name)
        # The password may be changed while the old one is being checked.
        if not await password_matches(hashed, password) or hashed != self._users.hashed_password(name):
            raise Refused("the name or the password is wrong", 401)
        self._attempts.succeed(name, address)

    def open(self, name: str) -> str:
        """The secret for the user's cookie."""
        secret, now = new_secret(), time.time()
        row = (digest(secret), self._users.get(name).name, now + SESSION_LIFETIME_S)
        with transaction(self._database):
            self._database.execute("DELETE FROM sessions WHERE expires <= ?", (now,))
            self._database.execute("INSERT INTO sessions VALUES (?, ?, ?)", row)
        return secret

    def close(self, secret: str) -> None:
        self._database.execute("DELETE FROM sessions WHERE digest = ?", (digest(secret),))

    def caller(self, secret: str) -> Caller | None:
        row = self._database.execute(
            "SELECT name, role, projects FROM sessions JOIN users ON name = user"
            " WHERE digest = ? AND expires > ?",
            (digest(secret), time.time()),
        ).fetchone()
        return self._projects.caller(*row) if row else None


def csrf_token(session_secret: str) -> str:
    """What a page sends with each change, to show that it was served to this session."""
    return hmac.new(digest(session_secret), session_secret.encode(errors="replace"), "sha256").hexdigest()
