"""Limits that each project has to itself, so that none can use up another's or tell how much it holds."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Generic, TypeVar

from knockon.core.selectors import Patterns
from knockon.server.access.projects import Projects, Share

T = TypeVar("T")


class Quota(Generic[T]):
    """A thing counts with those that lie within just the same projects, which may be none."""

    def __init__(self, limit: int, projects: Projects, hosts_of: Callable[[T], Patterns]) -> None:
        self._limit, self._projects, self._hosts_of = limit, projects, hosts_of
        self._counts: Counter[Share] = Counter()
        self._counted: object = None  # the projects, and the number of things, for which the counts hold

    def admits(self, new: T, held: Collection[T]) -> bool:
        """Whether `new` may join `held`. Nothing may join unasked."""
        if len(held) < self._limit:
            self._counted = None
            return True
        scopes = self._projects.scopes
        if self._counted != (scopes, len(held)):
            self._counts = Counter()
            for hosts, count in Counter(map(self._hosts_of, held)).items():
                self._counts[self._projects.share_of(hosts)] += count
        share = self._projects.share_of(self._hosts_of(new))
        has_room = self._counts[share] < self._limit
        self._counts[share] += has_room
        self._counted = scopes, len(held) + has_room
        return has_room
