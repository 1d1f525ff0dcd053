"""Errors whose message is written for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class KnockonError(Exception):
    """The work could not be done. A command prints the message and exits 1."""


class InputError(KnockonError, ValueError):
    """The input is wrong; the message names the file, the line or field, and the cause. A command exits 2."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a message about a mistyped name.

    >>> did_you_mean("intervall", ["interval", "host"])
    "did you mean 'interval'?"
    """
    names = {name.lower(): name for name in known}
    if nearest := get_close_matches(word.lower(), names, n=1):
        return f"did you mean {names[nearest[0]]!r}?"
    return f"expected one of: {', '.join(sorted(names.values()))}"
