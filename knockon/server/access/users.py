"""The people who log in, and the one-time links with which they set a password."""

import json
import sqlite3
import time
from collections.abc import Sequence

from msgspec import Struct

from knockon.core.database import transaction
from knockon.core.errors import InputError
from knockon.server.access.caller import Refused, UserRole
from knockon.server.access.database import digest, new_secret
from knockon.server.access.projects import Membership, Projects

LINK_LIFETIME_S = 24 * 3600


class User(Struct, frozen=True):
    name: str
    role: UserRole
    projects: Membership
    has_password: bool


class Users:
    def __init__(self, database: sqlite3.Connection, projects: Projects) -> None:
        self._database = database
        self._projects = projects

    def all(self) -> list[User]:
        return self._select("ORDER BY name")

    def get(self, name: str) -> User:
        if users := self._select("WHERE name = ?", name):
            return users[0]
        raise Refused(f"there is no user {name!r}", 404)

    def has_administrator(self) -> bool:
        return bool(self._select("WHERE role = 'administrator' AND password IS NOT NULL"))

    def add(
        self, name: str, role: UserRole, projects: Sequence[str] | None = None, hashed: str | None = None
    ) -> User:
        if ":" in name:
            raise InputError("a user's name cannot have a colon, which marks the names of tokens")
        row = (name, role, self._projects.encode_membership(role, projects), hashed)
        try:
            self._database.execute("INSERT INTO users VALUES (?, ?, ?, ?)", row)
        except sqlite3.IntegrityError:
            raise Refused(f"there is already a user {name!r}", 409) from None
        return self.get(name)

    def change(self, name: str, role: UserRole, projects: Sequence[str] | None) -> User:
        if role != "administrator":
            self._keep_an_administrator(leaving=name)
        row = (role, self._projects.encode_membership(role, projects), name)
        self._database.execute("UPDATE users SET role = ?, projects = ? WHERE name = ?", row)
        return self.get(name)

    def remove(self, name: str) -> None:
        name = self.get(name).name
        self._keep_an_administrator(leaving=name)
        with transaction(self._database):
            self._database.execute("DELETE FROM users WHERE name = ?", (name,))
            self._database.execute("DELETE FROM saved_queries WHERE owner = ?", (name,))

    def hashed_password(self, name: str) -> str | None:
        row = self._database.execute("SELECT password FROM users WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def set_password(self, name: str, hashed: str) -> None:
        """This also ends the user's sessions and links, since the old password may have leaked."""
        name = self.get(name).name
        with transaction(self._database):
            self._database.execute("UPDATE users SET password = ? WHERE name = ?", (hashed, name))
            self._database.execute("DELETE FROM sessions WHERE user = ?", (name,))
            self._database.execute("DELETE FROM links WHERE user = ?", (name,))

    def new_link(self, name: str | None) -> str:
        """The path at which this user sets a password or, with no name, the first administrator signs up."""
        user, key = name and self.get(name).name, new_secret()
        with transaction(self._database):
            self._database.execute("DELETE FROM links WHERE user IS ?", (user,))
            self._database.execute(
                "INSERT INTO links VALUES (?, ?, ?)", (digest(key), user, time.time() + LINK_LIFETIME_S)
            )
        return f"/welcome?key={key}"

    def link_owner(self, key: str) -> str | None:
        """Whose link this is; None for the first administrator's."""
        row = self._database.execute(
            "SELECT user FROM links WHERE digest = ? AND expires > ?", (digest(key), time.time())
        ).fetchone()
        if row is None or (row[0] is None and self.has_administrator()):
            raise Refused(
                "this link has been used or has expired. Ask an administrator for a new one, "
                "or run `knockon user link NAME` on the server",
                410,
            )
        owner: str | None = row[0]
        return owner

    def redeem_link(self, key: str, name: str | None, hashed: str) -> User:
        if owner := self.link_owner(key):
            self.set_password(owner, hashed)
            return self.get(owner)
        if not name:
            raise InputError("choose a name for the first administrator")
        return self.add(name, "administrator", hashed=hashed)

    def _keep_an_administrator(self, leaving: str) -> None:
        able = self._select("WHERE role = 'administrator' AND password IS NOT NULL")
        if able == [self.get(leaving)]:
            raise Refused(f"{leaving} is the last administrator: make another one first", 409)

    def _select(self, clause: str, *values: str) -> list[User]:
        rows = self._database.execute(f"SELECT name, role, projects, password FROM users {clause}", values)
        return [User(name, role, json.loads(projects), bool(hashed)) for name, role, projects, hashed in rows]
