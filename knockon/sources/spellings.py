"""One time as people and programs spell it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from knockon.core.errors import InputError

DateOrder = Literal["dmy", "mdy", "ymd"]

MAX_TIME_LENGTH = 80
NO_YEAR = r"^(?:[A-Za-z]{3,9} +\d\d?|\d\d? [A-Za-z]{3,9}|\d\d?[-/.]\d\d?\.?),? +\d\d?:"
"""The start of a time that has no year, up to its minutes."""
# An epoch number's size tells its unit: 10**11 is the year 5138 in seconds and 1973 in milliseconds.
NANOS_PER_UNIT_BELOW = {10**11: 10**9, 10**14: 10**6, 10**17: 10**3, 9 * 10**18: 1}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NUMBER = re.compile(r"[-+]?\d+(?:\.\d*)?(?:[eE]\+?\d\d?)?", re.ASCII)
_COMPACT = re.compile(r"((?:19|20)\d{6})[T_ -]?(\d\d)(\d\d)(\d\d)?(\D.*)?")
_DATE_AND_CLOCK = re.compile(
    r"(.+?)(?:[T_:]|,? (?:at |@ )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\b\.?)?(.*)", re.I
)
_ZONE_AND_YEAR = re.compile(r"(.*?)(?:(?:^| )(\d{4}))?")
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])(\d\d?)(?::?([0-5]\d))?(?: ?[(\[]?[A-Z][\w /]*[)\]]?)?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)(?:[-/.] ?(?=\d{4})|[/.])(\d{4}|\d\d)(?!\d)")
_SHORT_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d\d?)(?![\d/.-])")
_WEEKDAY_OR_ORDINAL = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b")
_MONTH = re.compile(r"([a-z]{3})[a-z]*")
_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d", "%Y %d %b")
# CST, IST and BST each name several zones, so they are read only where --timezone agrees.
_ZONE_HOURS = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
}


def parse_time(text: str, zone: tzinfo = UTC, order: DateOrder | None = None) -> int | None:
    """Microseconds since the epoch, or None. `zone` is for a time that states none.

    >>> spellings = "1970-01-02T00:00Z", "86400", "Fri, 2 Jan 1970 01:00:00 +0100", "Jan 2nd, 1970 12:00 AM"
    >>> {parse_time(text) for text in spellings}
    {86400000000}
    """
    text = " ".join(text.split())
    if len(text) > MAX_TIME_LENGTH:
        return None
    if compact := _COMPACT.fullmatch(text):
        day, hour, minute, second, rest = compact.groups("")
        text = f"{day[:4]}-{day[4:6]}-{day[6:]} {hour}:{minute}:{second or '00'}{rest}"
    elif _NUMBER.fullmatch(text):
        number = Decimal(text)
        sizes = (nanos for limit, nanos in NANOS_PER_UNIT_BELOW.items() if abs(number) < limit)
        return next((round(number * nanos / 1000) for nanos in sizes), None)
    try:
        return (_moment(text, zone, order) - _EPOCH) // _MICROSECOND
    except (ValueError, OverflowError):
        return None


def looks_like_a_time(text: str, small_numbers: bool) -> bool:
    """Whether some option would let it be read. `small_numbers` count too, as seconds long ago."""
    if _NUMBER.fullmatch(text := text.strip()):
        return small_numbers or 946684800 <= (parse_time(text) or 0) / 1e6 < 4102444800  # 2000 to 2100
    orders: tuple[DateOrder, ...] = get_args(DateOrder)
    clock = small_numbers and re.match(r"\d\d?:\d\d", text)
    return bool(clock or re.match(NO_YEAR, text) or any(parse_time(text, UTC, order) for order in orders))


def find_date_order(texts: Iterable[str], where: str) -> DateOrder | None:
    """The order of dates such as 01/02/2027 and 17/06/09, if they show it; None if none needs one."""
    texts = [text.strip() for text in texts]
    short = [found[0] for text in texts if (found := _SHORT_DATE.match(text))]
    if short and _has_year_first(short, where):
        return "ymd"
    texts = [_SHORT_DATE.sub(r"\1/\3/\4", text) if _SHORT_DATE.match(text) else text for text in texts]
    proof: dict[DateOrder, str] = {}
    ambiguous = None
    for text in texts:
        if found := _YEAR_LAST.match(text.strip()):
            first, second = int(found[1]), int(found[2])
            if first > 12 >= second:
                proof.setdefault("dmy", text)
            elif second > 12 >= first:
                proof.setdefault("mdy", text)
            elif first != second and max(first, second) <= 12:
                ambiguous = ambiguous or text
    advice = "choose with --date-order dmy or --date-order mdy"
    if len(proof) == 2:
        raise InputError(f"{where}: {proof['dmy']!r} has the day first, {proof['mdy']!r} the month; {advice}")
    if ambiguous and not proof:
        raise InputError(f"{where}: {ambiguous!r} is ambiguous, as day or month could be first; {advice}")
    return next(iter(proof), "dmy" if short else None)


def _has_year_first(dates: list[str], where: str) -> bool:
    """For two-digit years: the order in which most are dates, and then by far the shortest period, wins."""
    readings: dict[DateOrder, list[date]] = {order: [] for order in get_args(DateOrder)}
    for order, days in readings.items():
        for text in set(dates):
            with suppress(ValueError):
                days.append(_date(text, order))
    most = max(map(len, readings.values()))
    fitting = {order: days for order, days in readings.items() if len(days) == most}
    first = fitting.pop("ymd", None)
    if not first or not fitting:
        return bool(first)
    last = min(fitting.values(), key=lambda days: max(days) - min(days))
    own, others = ((max(days) - min(days)).days + 1 for days in (first, last))
    if max(own, others) >= 5 * min(own, others):
        return own < others
    # One day's file: 14.01.27 is written day first everywhere, and 14/01/27 is no file of 2014.
    recent = [-366 <= (datetime.now(UTC).date() - max(days)).days <= 3 * 366 for days in (first, last)]
    if "." in dates[0] or recent == [False, True]:
        return False
    raise InputError(
        f"{where}: {dates[0]!r} is ambiguous, as the year could be first or last; "
        "choose with --date-order ymd, dmy or mdy"
    )


def has_year_last(text: str) -> bool:
    """Whether its date is all numbers, and needs a `DateOrder`."""
    return bool(_YEAR_LAST.match(text.strip()) or _SHORT_DATE.match(text.strip()))


@lru_cache(maxsize=256)
def find_zone(name: str) -> tzinfo | None:
    """The zone for a name such as Europe/Berlin, CET or +02:00."""
    if name.upper() in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[name.upper()]))
    with suppress(ValueError, OSError, ZoneInfoNotFoundError):
        if offset := _OFFSET.fullmatch(name):
            size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            return timezone(-size if offset[1] == "-" else size)
        return ZoneInfo(name)
    return None


def _moment(text: str, local: tzinfo, order: DateOrder | None) -> datetime:
    found = _DATE_AND_CLOCK.fullmatch(text) or _DATE_AND_CLOCK.fullmatch(f"{text} 0:00")
    tail = found and _ZONE_AND_YEAR.fullmatch(found[7].strip())
    if not found or not tail:
        raise ValueError(text)
    day_text, hour_text, minute, second, fraction, half, _ = found.groups("")
    zone_name, year = tail.groups("")  # `date` prints the year last: Sat Jan 2 03:04:05 UTC 2027
    day, hour = _date(f"{day_text} {year}".strip(), order), int(hour_text)
    if half and hour <= 12:
        hour = hour % 12 + (12 if half in "pP" else 0)
    zone = find_zone(zone_name) if zone_name else local
    micros = int(fraction[:6].ljust(6, "0"))
    moment = datetime(
        day.year, day.month, day.day, hour, int(minute), int(second or 0), micros, zone or local
    )
    if zone is None and moment.tzname() != zone_name:
        raise ValueError(text)
    return moment


@lru_cache(maxsize=4096)
def _date(text: str, order: DateOrder | None) -> date:
    if order and (short := _SHORT_DATE.fullmatch(text)):
        return datetime.strptime(
            f"{short[1]} {short[3]} {short[4]}", " ".join(f"%{part}" for part in order)
        ).date()
    if order != "ymd" and (numbers := _YEAR_LAST.fullmatch(text)):
        first, second, year = numbers.groups()
        day, month = (second, first) if order == "mdy" else (first, second)
        return datetime.strptime(f"{day} {month} {year}", "%d %m %Y" if len(year) == 4 else "%d %m %y").date()
    if re.fullmatch(r"\d{8}", text):
        return date.fromisoformat(text)
    words = _MONTH.sub(r" \1 ", _WEEKDAY_OR_ORDINAL.sub("", text.lower()))
    words = " ".join(re.split(r"[-/., 年月日]+", words)).strip()
    for spelling in _DATE_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(words, spelling).date()
    raise ValueError(text)
