"""A project is a set of hosts, or of alerts chosen by their labels. Its members see nothing else."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct
from sqlalchemy import Table, select

from knockon.core.errors import Conflict, InputError, NotFound, did_you_mean
from knockon.core.events import Event
from knockon.core.matchers import parse_matchers
from knockon.core.selectors import Patterns, Selector
from knockon.database import Database
from knockon.server.access.caller import Caller, Role
from knockon.server.access.tables import PROJECTS, TOKENS, USERS

MAX_NAME_LENGTH = 100
MAX_PROJECT_PATTERNS = 10_000
MAX_PROJECT_MATCHERS = 100

# A name is part of a URL, where a browser would drop one that is only dots.
_PLAIN_NAME = r"^(?!\.+$)(?![^\x00-\x1f]*[\x00-\x1f])\S(.*\S)?$"
Name = Annotated[str, Meta(max_length=MAX_NAME_LENGTH, pattern=_PLAIN_NAME)]
HostPatterns = Annotated[
    list[Annotated[str, Meta(min_length=1, max_length=255)]],
    Meta(max_length=MAX_PROJECT_PATTERNS, description="Host names, in which * and ? are wildcards."),
]
MatcherTexts = Annotated[
    list[str],
    Meta(
        max_length=MAX_PROJECT_MATCHERS,
        description="With these, the project is only the alerts that pass them all, on its hosts or on any.",
    ),
]
Membership = Annotated[
    list[str] | None, Meta(description="The projects whose hosts are seen; null for the whole fleet.")
]
Share = tuple[str, ...]  # the names of some projects


class Project(Struct, frozen=True):
    name: str
    hosts: list[str]
    members: list[str]
    matchers: list[str] = []


class Projects:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._read()

    def all(self) -> list[Project]:
        members = self._members(USERS)
        return [
            Project(name, hosts, members[name], matchers) for name, (hosts, matchers) in self._stored.items()
        ]

    def add(self, name: str, hosts: Sequence[str], matchers: Sequence[str] = ()) -> Project:
        """Make a project under a name that is not in use."""
        if name in self.scopes:
            raise Conflict(f"there is already a project {name!r}")
        return self.put(name, hosts, matchers)

    def put(self, name: str, hosts: Sequence[str], matchers: Sequence[str] = ()) -> Project:
        """Make a project, or replace its hosts and matchers."""
        parsed = parse_matchers(matchers)
        self._database.upsert(PROJECTS, {"name": name, "hosts": list(hosts), "matchers": parsed.texts()})
        self._read()
        return Project(name, list(hosts), self._members(USERS)[name], parsed.texts())

    def remove(self, name: str) -> None:
        """Only once it has no members, who would otherwise inherit the next project of that name."""
        if members := self._members(USERS)[name] + self._members(TOKENS)[name]:
            raise Conflict(f"{name} still has members or tokens: {', '.join(members)}")
        if not self._database.execute(PROJECTS.delete().filter_by(name=name)).rowcount:
            raise NotFound(f"there is no project {name!r}")
        self._read()

    def share_of(self, hosts: Patterns) -> Share:
        """The projects within each of which lie all the hosts that these patterns could match."""
        return tuple(name for name, scope in self.scopes.items() if scope.covers(hosts))

    def seeing_all(self, events: Sequence[Event]) -> Share:
        """The projects each of which holds all these events."""
        return tuple(name for name, scope in self.scopes.items() if all(map(scope.sees_event, events)))

    def checked_membership(self, role: Role, projects: Sequence[str] | None) -> list[str] | None:
        """The projects of a user or a token, as they are stored. Raises InputError if they cannot be."""
        if projects is None:
            return None
        if role in ("administrator", "site"):
            raise InputError(f"the {role} role concerns the whole fleet, and cannot be confined to projects")
        known = list(self.scopes)
        for name in projects:
            if name not in known:
                hint = did_you_mean(name, known) if known else "create it first"
                raise InputError(f"there is no project {name!r}; {hint}")
        return sorted(set(projects))

    def caller(self, name: str, role: Role, projects: Sequence[str] | None) -> Caller:
        """A caller who sees what these projects hold, or the whole fleet for None."""
        if projects is None:
            return Caller(name, role)
        scopes = [self.scopes[each] for each in projects]
        patterns = dict.fromkeys(pattern for scope in scopes for pattern in scope.hosts or ())
        selectors = tuple(selector for scope in scopes for selector in scope.selectors)
        return Caller(name, role, tuple(patterns), tuple(projects), selectors)

    def _read(self) -> None:
        rows = self._database.execute(select(PROJECTS).order_by("name"))
        self._stored = {row.name: (row.hosts, row.matchers) for row in rows}
        self.scopes = {name: _scope(name, *stored) for name, stored in self._stored.items()}

    def _members(self, table: Table) -> defaultdict[str, list[str]]:
        members = defaultdict(list)
        for name, projects in self._database.execute(select(table.c.name, table.c.projects).order_by("name")):
            for project in projects or ():
                members[project].append(name)
        return members


def _scope(name: str, hosts: list[str], matchers: list[str]) -> Caller:
    if matchers:
        return Caller(name, "viewer", (), selectors=(Selector(tuple(matchers), tuple(hosts) or None),))
    return Caller(name, "viewer", tuple(hosts))
