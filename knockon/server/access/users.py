"""The people who log in, and the one-time links with which they set a password."""

import string
import time
from collections.abc import Sequence

from msgspec import Struct
from sqlalchemy import ColumnElement, func, select

from knockon.core.errors import Conflict, Gone, InputError, NotFound
from knockon.database import Database
from knockon.server.access.caller import UserRole
from knockon.server.access.projects import Membership, Projects
from knockon.server.access.tables import LINKS, SAVED_QUERIES, SESSIONS, USERS, digest, new_secret

LINK_LIFETIME_S = 24 * 3600

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # as SQL's `lower` does
_ABLE_ADMINISTRATOR = (USERS.c.role == "administrator") & (
    USERS.c.password.is_not(None) | USERS.c.subject.is_not(None)
)


class User(Struct, frozen=True):
    name: str
    role: UserRole
    projects: Membership
    has_password: bool
    single_sign_on: bool = False  # The provider's groups set their role and projects at each log-in.


class Users:
    def __init__(self, database: Database, projects: Projects) -> None:
        self._database = database
        self._projects = projects

    def all(self) -> list[User]:
        return self._select()

    def get(self, name: str) -> User:
        if users := self._select(_named(name)):
            return users[0]
        raise NotFound(f"there is no user {name!r}")

    def has_administrator(self) -> bool:
        return bool(self._select(_ABLE_ADMINISTRATOR))

    def add(
        self, name: str, role: UserRole, projects: Sequence[str] | None = None, hashed: str | None = None
    ) -> User:
        if ":" in name:
            raise InputError("a user's name cannot have a colon, which marks the names of tokens")
        membership = self._projects.checked_membership(role, projects)
        if self._select(_named(name)):
            raise Conflict(f"there is already a user {name!r}")
        self._database.execute(
            USERS.insert().values(name=name, role=role, projects=membership, password=hashed)
        )
        return self.get(name)

    def change(self, name: str, role: UserRole, projects: Sequence[str] | None) -> User:
        if role != "administrator":
            self._keep_an_administrator(leaving=name)
        membership = self._projects.checked_membership(role, projects)
        self._database.execute(USERS.update().where(_named(name)).values(role=role, projects=membership))
        return self.get(name)

    def remove(self, name: str) -> None:
        name = self.get(name).name
        self._keep_an_administrator(leaving=name)
        self._delete(name)

    def put_from_provider(self, subject: str, name: str, role: UserRole, projects: list[str] | None) -> User:
        """Add or update someone whom the OpenID Connect provider vouches for. They keep their first name."""
        with self._database.transaction():
            known = self._select(USERS.c.subject == subject)
            if not known and self._select(_named(name)):  # A provider may let people choose their names.
                raise Conflict(f"another user is already called {name!r}; ask an administrator")
            name = known[0].name if known else self.add(name, role, projects).name
            self._database.execute(
                USERS.update().filter_by(name=name).values(subject=subject, role=role, projects=projects)
            )
        return self.get(name)

    def remove_from_provider(self, subject: str) -> None:
        for user in self._select(USERS.c.subject == subject):
            self._delete(user.name)

    def hashed_password(self, name: str) -> str | None:
        return self._database.execute(select(USERS.c.password).where(_named(name))).scalar()

    def set_password(self, name: str, hashed: str) -> None:
        """This also ends the user's sessions and links, since the old password may have leaked."""
        name = self.get(name).name
        with self._database.transaction():
            self._database.execute(USERS.update().filter_by(name=name).values(password=hashed))
            self._database.execute(SESSIONS.delete().filter_by(user=name))
            self._database.execute(LINKS.delete().filter_by(user=name))

    def new_link(self, name: str | None) -> str:
        """The path at which this user sets a password or, with no name, the first administrator signs up."""
        user, key = name and self.get(name).name, new_secret()
        with self._database.transaction():
            self._database.execute(LINKS.delete().filter_by(user=user))
            self._database.execute(
                LINKS.insert().values(digest=digest(key), user=user, expires=time.time() + LINK_LIFETIME_S)
            )
        return f"/welcome?key={key}"

    def link_owner(self, key: str) -> str | None:
        """Whose link this is; None for the first administrator's."""
        row = self._database.execute(
            select(LINKS.c.user).where(LINKS.c.digest == digest(key), LINKS.c.expires > time.time())
        ).first()
        if row is None or (row[0] is None and self.has_administrator()):
            raise Gone(
                "this link has been used or has expired. Ask an administrator for a new one, "
                "or run `knockon user link NAME` on the server"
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

    def _delete(self, name: str) -> None:
        with self._database.transaction():
            self._database.execute(USERS.delete().filter_by(name=name))
            self._database.execute(SAVED_QUERIES.delete().filter_by(owner=name))

    def _keep_an_administrator(self, leaving: str) -> None:
        able = self._select(_ABLE_ADMINISTRATOR)
        if able == [self.get(leaving)]:
            raise Conflict(f"{leaving} is the last administrator: make another one first")

    def _select(self, *conditions: ColumnElement[bool]) -> list[User]:
        query = select(USERS).where(*conditions).order_by(func.lower(USERS.c.name))
        return [
            User(row.name, row.role, row.projects, bool(row.password), bool(row.subject))
            for row in self._database.execute(query)
        ]


def _named(name: str) -> ColumnElement[bool]:
    return func.lower(USERS.c.name) == name.translate(_ASCII_LOWER)
