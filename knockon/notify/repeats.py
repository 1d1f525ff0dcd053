"""When a repeating silence is in force, as people write it: "Sundays 02:00 to 04:00, Europe/Berlin"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import count
from zoneinfo import ZoneInfo

from knockon.core.errors import InputError
from knockon.notify.time_intervals import WEEKDAYS, minutes_of, time_zone

_FORM = re.compile(r"(.*?)(?:from )?(\d\d?:\d\d) ?(?:to|until|-|\u2013) ?(\d\d?:\d\d),? ?(\S*)")
_GROUPS = {"daily": range(7), "day": range(7), "weekday": range(5), "weekend": range(5, 7)}
_WEEKS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "last": -1}
_FILLERS = ("every", "on", "and", "the", "of", "month")
_DAY_MINUTES = 24 * 60


@dataclass(frozen=True)
class Repeat:
    """The times are the wall clock's, so a window in which the clocks change is shorter or longer."""

    weekdays: frozenset[int]
    week: str | None  # of the month, such as "second"
    start: int  # in minutes after midnight
    end: int  # on the next day, if it is not after the start
    zone: ZoneInfo

    def __str__(self) -> str:
        names = ", ".join(f"{WEEKDAYS[day].capitalize()}s" for day in sorted(self.weekdays))
        days = f"{self.week} {names}" if self.week else "daily" if len(self.weekdays) == 7 else names
        start, end = (f"{minutes // 60:02}:{minutes % 60:02}" for minutes in (self.start, self.end))
        return f"{days} {start} to {end}, {self.zone.key}"

    def windows(self, after: float) -> Iterator[tuple[float, float]]:
        """The start and end of each window that ends after a time, without end."""
        yesterday = datetime.fromtimestamp(after, self.zone).date() - timedelta(days=1)
        last_minute = self.end if self.end > self.start else self.end + _DAY_MINUTES
        for day in (yesterday + timedelta(days=offset) for offset in count()):
            if self._starts_on(day):
                start, end = self._time(day, self.start), self._time(day, last_minute)
                if end <= start:  # The clocks skip it, so it moves on with them and keeps its length.
                    end = start + 60 * (last_minute - self.start)
                if end > after:
                    yield start, end

    def _starts_on(self, day: date) -> bool:
        if day.weekday() not in self.weekdays:
            return False
        if self.week == "last":
            return (day + timedelta(days=7)).month != day.month
        return self.week is None or _WEEKS[self.week] == (day.day + 6) // 7

    def _time(self, day: date, minutes: int) -> float:
        midnight = datetime(day.year, day.month, day.day, tzinfo=self.zone)
        return (midnight + timedelta(minutes=minutes)).timestamp()


@lru_cache(maxsize=4096)
def parse_repeat(text: str) -> Repeat:
    """Read days, two times and a time zone, which is UTC by default. Raises InputError.

    >>> print(parse_repeat("mon-wed and Sat 22:00-2:00"))
    Mondays, Tuesdays, Wednesdays, Saturdays 22:00 to 02:00, UTC
    >>> print(parse_repeat("the second Tuesday of the month 18:00 to 20:00 America/New_York"))
    second Tuesdays 18:00 to 20:00, America/New_York
    """
    found = _FORM.fullmatch(" ".join(text.split()))
    days = re.sub(r" ?(?:-|\u2013| to ) ?", "-", found[1].lower()) if found else ""
    words = [word for word in days.replace(",", " ").split() if word not in _FILLERS]
    week = words.pop(0) if words and words[0] in _WEEKS else None
    if not found or not words:
        raise InputError(f'{text!r} needs days and times, as in "Sundays 02:00 to 04:00, Europe/Berlin"')
    weekdays = frozenset(day for word in words for day in _days(word))
    if week and len(weekdays) > 1:
        raise InputError(f'{week!r} goes with one day of the week, as in "{week} Sunday"')
    start, end = minutes_of(found[2]), minutes_of(found[3])
    if start in (end, _DAY_MINUTES):
        raise InputError(f"{found[2]} to {found[3]} is unclear; a whole day is 00:00 to 24:00")
    return Repeat(weekdays, week, start, end, time_zone(found[4] or "UTC"))


def _days(word: str) -> list[int]:
    if group := _GROUPS.get(word.removesuffix("s")):
        return list(group)
    first, _, last = word.partition("-")
    start, end = _weekday(first), _weekday(last or first)
    return [(start + offset) % 7 for offset in range((end - start) % 7 + 1)]


def _weekday(word: str) -> int:
    for day, name in enumerate(WEEKDAYS):
        if len(word) >= 3 and f"{name}s".startswith(word):
            return day
    raise InputError(f"{word!r} is not a day; write Sundays, Mon-Fri, weekends, daily or second Tuesday")
