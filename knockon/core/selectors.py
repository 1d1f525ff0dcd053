"""A part of the fleet's alerts, chosen by host and by label: what a project holds."""

from collections.abc import Callable, Mapping
from functools import cached_property

from msgspec import Struct

from knockon.core.events import Event, Item
from knockon.core.globs import glob_matcher
from knockon.core.matchers import Matchers, labels_of, parse_matchers
from knockon.core.names import MAX_NAME_LENGTH

Patterns = tuple[str, ...] | None  # of hosts; None is the whole fleet


class Selector(Struct, frozen=True, dict=True):
    """The alerts that pass all the matchers, on these hosts or, if None, on any."""

    matchers: tuple[str, ...]
    hosts: Patterns = None

    def matches(self, subject: Event | Item) -> bool:
        return self.takes(subject.host, labels_of(subject))

    def takes(self, host: str | None, labels: Mapping[str, str]) -> bool:
        """`matches`, for labels as `labels_of` gives them."""
        on_its_hosts = self.hosts is None or (host is not None and self._has_host(host))
        return on_its_hosts and self._parsed.matches(labels)

    def covers(self, globs: Patterns, matchers: Matchers) -> bool:
        """Whether it matches every alert that is on these hosts and passes these matchers."""
        pinned = {each.name: each.value for each in matchers if each.operator == "="}
        return lie_within(globs, self.hosts) and all(
            own in matchers or (own.name in pinned and own.accepts(pinned[own.name])) for own in self._parsed
        )

    @cached_property
    def _parsed(self) -> Matchers:
        return parse_matchers(self.matchers)

    @cached_property
    def _has_host(self) -> Callable[[str], bool]:
        return glob_matcher(self.hosts or ())


def lie_within(globs: Patterns, own: Patterns) -> bool:
    """Whether `own` matches every host that `globs` could ever match."""
    if own is None or globs is None:
        return own is None
    matches = glob_matcher(own)
    return all(matches(_hardest_name(glob)) or glob in own for glob in globs)


def _hardest_name(glob: str) -> str:
    """One that only wildcards as wide as the glob's match: only a star takes a run longer than any name."""
    return glob.replace("*", "\0" * (MAX_NAME_LENGTH + 1)).replace("?", "\0")
