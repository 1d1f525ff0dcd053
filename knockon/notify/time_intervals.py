"""Named times of the week or year, in which a route is muted or active. They mean what Alertmanager's do."""

import calendar
import re
from collections.abc import Callable
from datetime import datetime
from zoneinfo import ZoneInfo

from knockon.core.errors import InputError, did_you_mean
from knockon.core.settings import Settings

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)


class TimeInterval(Settings, frozen=True, kw_only=True):
    """A time is inside if it fits each list that is not empty. Tables with one name add up."""

    name: str
    times: tuple[str, ...] = ()  # "09:00-17:00"
    weekdays: tuple[str, ...] = ()  # "monday:friday"
    days_of_month: tuple[str, ...] = ()  # "1:7", or "-1" for the last
    months: tuple[str, ...] = ()  # "january:march", or "1:3"
    years: tuple[str, ...] = ()  # "2027:2030"
    location: str = "UTC"

    def __post_init__(self) -> None:
        self.compile()

    def compile(self) -> Callable[[float], bool]:
        """A test of whether a time is inside."""
        zone = time_zone(self.location)
        times = [_minutes_range(text) for text in self.times]
        # Alertmanager's week starts on Sunday.
        weekdays = [_range(text, (WEEKDAYS[-1], *WEEKDAYS[:-1])) for text in self.weekdays]
        months = [_range(text, _MONTHS) for text in self.months]
        years = [_range(text) for text in self.years]
        days = [_range(text) for text in self.days_of_month]

        def contains(time: float) -> bool:
            local = datetime.fromtimestamp(time, zone)
            last = calendar.monthrange(local.year, local.month)[1]
            from_first = [(a if a > 0 else last + 1 + a, b if b > 0 else last + 1 + b) for a, b in days]
            return all(
                not ranges or any(low <= value <= high for low, high in ranges)
                for value, ranges in (
                    (local.hour * 60 + local.minute, times),
                    (local.isoweekday() % 7 + 1, weekdays),
                    (local.day, from_first),
                    (local.month, months),
                    (local.year, years),
                )
            )

        return contains


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"{name!r} is not a time zone; write one as Europe/Berlin or UTC") from None


def minutes_of(clock: str) -> int:
    """
    >>> minutes_of("2:30"), minutes_of("24:00")
    (150, 1440)
    """
    found = re.fullmatch(r"(\d\d?):([0-5]\d)", clock.strip())
    if not found or (minutes := int(found[1]) * 60 + int(found[2])) > 24 * 60:
        raise InputError(f"{clock!r} is not a time of day, from 00:00 to 24:00")
    return minutes


def _minutes_range(text: str) -> tuple[int, int]:
    start, _, end = text.partition("-")
    if not end or minutes_of(start) >= minutes_of(end):
        raise InputError(f'{text!r} must be like "09:00-17:00"; write a night as two, split at 24:00')
    return minutes_of(start), minutes_of(end) - 1


def _range(text: str, names: tuple[str, ...] = ()) -> tuple[int, int]:
    first, _, last = text.lower().partition(":")
    low, high = _number(first.strip(), names), _number((last or first).strip(), names)
    if low > high and not low > 0 > high:
        start = f", which start with {names[0]}" if names else ""
        raise InputError(f"{text!r} ends before it starts; write it as two ranges{start}")
    return low, high


def _number(word: str, names: tuple[str, ...]) -> int:
    if word in names:
        return names.index(word) + 1
    if re.fullmatch(r"-?0*[1-9]\d{0,3}", word) and (not names or (names is _MONTHS and 0 < int(word) <= 12)):
        return int(word)
    raise InputError(f"{word!r} is not understood here" + (f"; {did_you_mean(word, names)}" if names else ""))
