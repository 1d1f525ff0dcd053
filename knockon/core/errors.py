"""Errors whose message is written for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class KnockonError(Exception):
    """The work could not be done. A command prints the message and exits 1."""


class InputError(KnockonError, ValueError):
    """The input is wrong; the message names the file, the line or field, and the cause. A command exits 2."""


class Refusal(KnockonError):
    """A request is turned away. Whoever asked sees the message, so it names nothing hidden from them."""


class Unauthenticated(Refusal):
    """It is not known who is asking."""


class Forbidden(Refusal):
    """Whoever is asking may not do this."""


class NotFound(Refusal):
    """There is no such thing, or none that the caller may see."""


class Conflict(Refusal):
    """The present state does not allow it: a name is taken, or a quota is used up."""


class Gone(Refusal):
    """It has been used or has expired."""


class TooLarge(Refusal):
    """The request is past a limit on size."""


class UnsupportedFormat(Refusal):
    """The request is in a format that is not read."""


class UpstreamFailed(Refusal):
    """Another service, which was asked on the caller's behalf, failed."""


class TryLater(Refusal):
    """The same request may work after `retry_after_s`."""

    def __init__(self, message: str, retry_after_s: int = 5) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class TooMany(TryLater):
    """The caller has asked too often, or has too much waiting."""


class Unavailable(TryLater):
    """Something that the work needs is away or busy."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a message about a mistyped name.

    >>> did_you_mean("intervall", ["interval", "host"])
    "did you mean 'interval'?"
    """
    names = {name.lower(): name for name in known}
    if nearest := get_close_matches(word.lower(), names, n=1):
        return f"did you mean {names[nearest[0]]!r}?"
    return f"expected one of: {', '.join(sorted(names.values()))}"
