"""Everything that decides who gets in."""

import hmac

from knockon.core.errors import InputError, did_you_mean
from knockon.core.settings import convert_settings
from knockon.database import Database
from knockon.server.access.caller import Caller
from knockon.server.access.projects import Name, Projects
from knockon.server.access.saved_queries import SavedQueries
from knockon.server.access.sessions import Sessions
from knockon.server.access.tables import digest
from knockon.server.access.tokens import Tokens
from knockon.server.access.users import Users


class Access:
    def __init__(self, database: Database, admin_token: str | None = None) -> None:
        """`admin_token` is an administrator's for as long as this process runs, and is never stored."""
        self.projects = Projects(database)
        self.tokens = Tokens(database, self.projects)
        self.users = Users(database, self.projects)
        self.sessions = Sessions(database, self.users, self.projects)
        self.saved_queries = SavedQueries(database)
        self._admin_token = (admin_token or "").strip()

    def first_start_path(self) -> str | None:
        """A new one-time link for the first administrator, or None once there is one."""
        return None if self.users.has_administrator() else self.users.new_link(None)

    def password_link(self, name: str, make_administrator: bool) -> str:
        """The path of a one-time link, for someone who can reach the database but has no password."""
        known = [user.name for user in self.users.all()]
        exists = name.lower() in map(str.lower, known)
        if make_administrator:
            grant = self.users.change if exists else self.users.add
            grant(convert_settings(name, Name, "the name"), "administrator", None)
        elif not exists:
            hint = did_you_mean(name, known) if known else "--administrator makes one"
            raise InputError(f"there is no user {name!r}; {hint}")
        return self.users.new_link(name)

    def token_caller(self, secret: str) -> Caller | None:
        if self._admin_token and hmac.compare_digest(digest(secret), digest(self._admin_token)):
            return Caller("token:KNOCKON_TOKEN", "administrator")
        return self.tokens.caller(secret)
