"""Counts and lists in sentences."""

from collections.abc import Iterable, Sequence
from itertools import islice


def plural(count: int, noun: str) -> str:
    """
    >>> plural(1, "rule"), plural(1200, "rule")
    ('1 rule', '1,200 rules')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_words(names: Sequence[str]) -> str:
    """
    >>> in_words(["a"]), in_words(["a", "b", "c"])
    ('a', 'a, b and c')
    """
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def first_few(names: Iterable[str], total: int, most: int = 3) -> str:
    """Names the first of `total`, and counts the rest.

    >>> first_few("abcde", 5), first_few("ab", 2)
    ('a, b, c and 2 more', 'a and b')
    """
    return in_words([*islice(names, most), *([f"{total - most:,} more"] if total > most else [])])
