"""Who is asking, what they may do, and which hosts they see."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from typing import Literal

from msgspec import Struct

from knockon.core.errors import Refusal
from knockon.core.globs import glob_matcher
from knockon.core.names import MAX_NAME_LENGTH

UserRole = Literal["viewer", "operator", "administrator"]
Role = Literal["sender", "site", "viewer", "operator", "administrator"]
Need = Literal["anyone", "sender", "site", "viewer", "operator", "administrator"]
Patterns = tuple[str, ...] | None  # of hosts; None is the whole fleet

_GRANTS: dict[Role, set[Need]] = {
    "sender": {"anyone", "sender"},
    "site": {"anyone", "site"},
    "viewer": {"anyone", "viewer"},
    "operator": {"anyone", "sender", "viewer", "operator"},
    "administrator": {"anyone", "sender", "site", "viewer", "operator", "administrator"},
}


class Refused(Refusal):
    """A request that is turned away, with the HTTP status that says why."""

    def __init__(self, message: str, status: int = 403, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = dict(headers or {})


class Caller(Struct, frozen=True, dict=True):
    """A user or a token. `hosts` holds its projects' patterns, or None for the whole fleet."""

    name: str
    role: Role
    hosts: tuple[str, ...] | None = None
    projects: tuple[str, ...] = ()

    @property
    def whole_fleet(self) -> bool:
        return self.hosts is None

    def sees(self, host: str | None) -> bool:
        """What belongs to no host was learned from all of them, so it takes the whole fleet.

        >>> ana = Caller("ana", "viewer", hosts=("web*", "db1"))
        >>> [ana.sees(host) for host in ("web12", "DB1", "db12", None)]
        [True, True, False, False]
        """
        return self.hosts is None or (host is not None and self._sees(host))

    def sees_all(self, hosts: Iterable[str | None]) -> bool:
        return self.hosts is None or all(map(self.sees, hosts))

    def covers(self, globs: Patterns) -> bool:
        """Whether the caller sees every host that the globs could ever match.

        >>> ana = Caller("ana", "operator", hosts=("web*", "db?"))
        >>> [ana.covers((glob,)) for glob in ("web1*", "db?", "db*", "*")]
        [True, True, False, False]
        """
        if self.hosts is None or globs is None:
            return self.whole_fleet
        own, matches = self._patterns
        return all(glob in own or matches(_hardest_name(glob)) for glob in globs)

    def may(self, need: Need) -> bool:
        return need in _GRANTS[self.role]

    def require(self, need: Need) -> None:
        if not self.may(need):
            wanted = "a role that may send data" if need == "sender" else f"the {need} role"
            raise Refused(f"this needs {wanted}, and {self.name} has the {self.role} role")

    def require_hosts(self, hosts: Iterable[str | None]) -> None:
        for host in hosts:
            if not self.sees(host):
                raise Refused(f"{'every host' if host is None else repr(host)} is not in your projects")

    def require_whole_fleet(self) -> None:
        if not self.whole_fleet:
            raise Refused("this concerns the whole fleet, and you see only your projects")

    @cached_property
    def _patterns(self) -> tuple[frozenset[str], Callable[[str], bool]]:
        # As silences, requests and models match hosts, or a member's would reach beyond the project.
        return frozenset(self.hosts or ()), glob_matcher(self.hosts or ())

    @cached_property
    def _sees(self) -> Callable[[str], bool]:
        """A caller lasts one request, which asks about the same hosts many times."""
        return cache(self._patterns[1])


def _hardest_name(glob: str) -> str:
    """One that only wildcards as wide as the glob's match: only a star takes a run longer than any name."""
    return glob.replace("*", "\0" * (MAX_NAME_LENGTH + 1)).replace("?", "\0")
