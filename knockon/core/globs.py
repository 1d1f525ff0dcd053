"""Globs over names: `*` is any run of characters, `?` is any one, and letter case is ignored.

Every other character stands for itself. Hosts and events have brackets in their names, such as `[::1]`.
"""

import re
from collections.abc import Callable, Iterable
from fnmatch import translate
from functools import lru_cache


def matches_any(name: str, globs: Iterable[str]) -> bool:
    return glob_matcher(tuple(globs))(name)


@lru_cache(maxsize=4096)
def glob_matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """A test of whether a name matches any of the globs.

    >>> list(filter(glob_matcher(("DB?", "web[12]*")), ["db1", "db10", "web1", "Web[12]a"]))
    ['db1', 'Web[12]a']
    """
    lowered = set(map(str.lower, globs))
    wild = sorted(glob for glob in lowered if "*" in glob or "?" in glob)
    plain = lowered.difference(wild)
    match = re.compile("|".join(translate(glob.replace("[", "[[]")) for glob in wild) or "(?!)").match
    return lambda name: (name := name.lower()) in plain or match(name) is not None
