"""Durations and times as people write and read them."""

import math
import re
from datetime import UTC, datetime

from knockon.core.errors import InputError

DAY_S = 86400

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": DAY_S, "w": 7 * DAY_S}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|[smhdw]|$)(?:(?<=s)ec(?:ond)?|(?<=m)in(?:ute)?|(?<=h)(?:ou)?r|ay|eek)?s?\s*"


class Duration(float):
    """Seconds, in a settings field that may also be written as "10m"."""


def parse_duration(value: str | float) -> float:
    """Seconds, from a number or from text.

    >>> parse_duration("1h30m"), parse_duration("2 Days"), parse_duration("250ms"), parse_duration("45")
    (5400.0, 172800.0, 0.25, 45.0)
    """
    if isinstance(value, str):
        text = value.strip().lower()
        if len(text) < 64 and re.fullmatch(f"(?:{_PART})+", text):
            return sum(float(count) * _UNIT_SECONDS[unit or "s"] for count, unit in re.findall(_PART, text))
    elif type(value) is not bool and isinstance(value, int | float) and 0 <= value < math.inf:
        return float(value)
    raise InputError(f"{value!r} is not a duration: write it like 30s, 10m, 2h or 7d")


def format_duration(seconds: float) -> str:
    """A rounded duration for a sentence.

    >>> [format_duration(seconds) for seconds in (0.25, 45, 600, 86400, 300_000)]
    ['0.25 s', '45 s', '10 min', '24 h', '3.5 days']
    """
    for unit, size in (("days", DAY_S), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= 2 * size or unit == "s":
            break
    count = seconds / size
    return f"{count:.0f} {unit}" if count >= 10 else f"{count:.2g} {unit}"


def format_time(epoch_seconds: float) -> str:
    """
    >>> format_time(1798761600)
    '2027-01-01T00:00:00Z'
    """
    return datetime.fromtimestamp(epoch_seconds, UTC).isoformat().replace("+00:00", "Z")
