"""Who is asking, what they may do, and which hosts and alerts they see."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import Literal

from msgspec import Struct

from knockon.core.errors import Forbidden
from knockon.core.events import Event, Item
from knockon.core.globs import glob_matcher
from knockon.core.matchers import parse_matchers
from knockon.core.selectors import Patterns, Selector, lie_within

UserRole = Literal["viewer", "operator", "administrator"]
Role = Literal["sender", "site", "viewer", "operator", "administrator"]
Need = Literal["anyone", "sender", "site", "viewer", "operator", "administrator"]

_GRANTS: dict[Role, set[Need]] = {
    "sender": {"anyone", "sender"},
    "site": {"anyone", "site"},
    "viewer": {"anyone", "viewer"},
    "operator": {"anyone", "sender", "viewer", "operator"},
    "administrator": {"anyone", "sender", "site", "viewer", "operator", "administrator"},
}


class Caller(Struct, frozen=True, dict=True):
    """A user or a token.

    `hosts` holds the patterns of the hosts that it sees whole, or None for the whole fleet. Of other hosts
    it sees only the alerts that one of its `selectors` matches.
    """

    name: str
    role: Role
    hosts: tuple[str, ...] | None = None
    projects: tuple[str, ...] = ()
    selectors: tuple[Selector, ...] = ()

    @property
    def whole_fleet(self) -> bool:
        return self.hosts is None

    @property
    def scope(self) -> tuple[Selector, ...] | None:
        """The alerts that it sees, as those that any of these match. None is all."""
        return None if self.hosts is None else (Selector((), self.hosts), *self.selectors)

    def sees(self, host: str | None) -> bool:
        """What belongs to no host was learned from all of them, so it takes the whole fleet.

        >>> ana = Caller("ana", "viewer", hosts=("web*", "db1"))
        >>> [ana.sees(host) for host in ("web12", "DB1", "db12", None)]
        [True, True, False, False]
        """
        return self.hosts is None or (host is not None and self._sees(host))

    def sees_event(self, subject: Event | Item) -> bool:
        """Whether the caller may see an event or a rule's item, with its host, labels and annotations."""
        return self.sees(subject.host) or any(each.matches(subject) for each in self.selectors)

    def covers(self, globs: Patterns, matchers: Sequence[str] = ()) -> bool:
        """Whether the caller sees all that could ever match the globs (None: any host) and the matchers.

        >>> ana = Caller("ana", "operator", hosts=("web*", "db?"))
        >>> [ana.covers((glob,)) for glob in ("web1*", "db?", "db*", "*")]
        [True, True, False, False]
        """
        return lie_within(globs, self.hosts) or any(
            each.covers(globs, parse_matchers(matchers)) for each in self.selectors
        )

    def may(self, need: Need) -> bool:
        return need in _GRANTS[self.role]

    def require(self, need: Need) -> None:
        if not self.may(need):
            wanted = "a role that may send data" if need == "sender" else f"the {need} role"
            raise Forbidden(f"this needs {wanted}, and {self.name} has the {self.role} role")

    def require_hosts(self, hosts: Iterable[str | None]) -> None:
        for host in hosts:
            if not self.sees(host):
                raise Forbidden(f"{'every host' if host is None else repr(host)} is not in your projects")

    def require_events(self, subjects: Iterable[Event | Item]) -> None:
        for subject in subjects:
            if not self.sees_event(subject):
                self.require_hosts([subject.host])

    def require_whole_fleet(self) -> None:
        if not self.whole_fleet:
            raise Forbidden("this concerns the whole fleet, and you see only your projects")

    @cached_property
    def _sees(self) -> Callable[[str], bool]:
        """A caller lasts one request, which asks about the same hosts many times."""
        return cache(glob_matcher(self.hosts or ()))
