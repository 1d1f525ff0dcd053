"""A project is a set of hosts. Its members see no others."""

import json
import sqlite3
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from knockon.core.errors import InputError, did_you_mean
from knockon.server.access.caller import Caller, Patterns, Refused, Role

MAX_NAME_LENGTH = 100
MAX_PROJECT_PATTERNS = 10_000

# A name is part of a URL, where a browser would drop one that is only dots.
_PLAIN_NAME = r"^(?!\.+$)(?![^\x00-\x1f]*[\x00-\x1f])\S(.*\S)?$"
Name = Annotated[str, Meta(max_length=MAX_NAME_LENGTH, pattern=_PLAIN_NAME)]
HostPatterns = Annotated[
    list[Annotated[str, Meta(min_length=1, max_length=255)]],
    Meta(max_length=MAX_PROJECT_PATTERNS, description="Host names, in which * and ? are wildcards."),
]
Membership = Annotated[
    list[str] | None, Meta(description="The projects whose hosts are seen; null for the whole fleet.")
]
Share = tuple[str, ...]  # the names of some projects


class Project(Struct, frozen=True):
    name: str
    hosts: list[str]
    members: list[str]


class Projects:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._read_scopes()

    def all(self) -> list[Project]:
        return [self._project(name) for name in self.scopes]

    def put(self, name: str, hosts: Sequence[str]) -> Project:
        self._database.execute("REPLACE INTO projects VALUES (?, ?)", (name, json.dumps(list(hosts))))
        self._read_scopes()
        return self._project(name)

    def remove(self, name: str) -> None:
        """Only once it has no members, who would otherwise inherit the next project of that name."""
        if members := self._members("users", name) + self._members("tokens", name):
            raise Refused(f"{name} still has members or tokens: {', '.join(members)}", 409)
        if not self._database.execute("DELETE FROM projects WHERE name = ?", (name,)).rowcount:
            raise Refused(f"there is no project {name!r}", 404)
        self._read_scopes()

    def share_of(self, hosts: Patterns) -> Share:
        """The projects within each of which all these hosts lie."""
        return tuple(name for name, scope in self.scopes.items() if scope.covers(hosts))

    def encode_membership(self, role: Role, projects: Sequence[str] | None) -> str:
        """The `projects` column of a user or a token."""
        if projects is None:
            return "null"
        if role in ("administrator", "site"):
            raise InputError(f"the {role} role concerns the whole fleet, and cannot be confined to projects")
        known = list(self.scopes)
        for name in projects:
            if name not in known:
                hint = did_you_mean(name, known) if known else "create it first"
                raise InputError(f"there is no project {name!r}; {hint}")
        return json.dumps(sorted(set(projects)))

    def caller(self, name: str, role: Role, membership: str) -> Caller:
        if (projects := json.loads(membership)) is None:
            return Caller(name, role)
        patterns = dict.fromkeys(pattern for each in projects for pattern in self.scopes[each].hosts or ())
        return Caller(name, role, tuple(patterns), tuple(projects))

    def _read_scopes(self) -> None:
        rows = self._database.execute("SELECT name, hosts FROM projects ORDER BY name")
        self.scopes = {name: Caller(name, "viewer", tuple(json.loads(hosts))) for name, hosts in rows}

    def _project(self, name: str) -> Project:
        return Project(name, list(self.scopes[name].hosts or ()), self._members("users", name))

    def _members(self, table: str, project: str) -> list[str]:
        rows = self._database.execute(
            f"SELECT name FROM {table}, json_each(projects) WHERE value = ? ORDER BY name", (project,)
        )
        return [name for (name,) in rows]
