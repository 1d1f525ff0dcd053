"""PMML's data types, and how a value of each is held in one float64.

Missing is NaN. A boolean is 0 or 1, a date or time counts days or seconds, and a text or a list is its
code in a table of symbols.
"""

import math
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

MISSING = math.nan
# In an input, NaN is a value that a field may declare missing, or else an invalid one. So a missing cell,
# and one that is not of the field's type, are marked by numbers that no data holds.
ABSENT, UNREADABLE = -5e-324, -1e-323

DAY = 86_400
NUMERIC = ("boolean", "integer", "float", "double")  # Each can hold the ones before it.
SYMBOLIC = ("string", "list")

_EPOCH = datetime(1970, 1, 1)
_BOOLEANS = {"true": 1.0, "false": 0.0}
_SINGLE = struct.Struct("f")
_adding_symbol = threading.Lock()


def year_start(year: int) -> float:
    """Seconds from 1970 to the start of a year, which may be the year 0."""
    before = year - 1
    return (before * 365 + before // 4 - before // 100 + before // 400 - 719_162) * float(DAY)


# For each type of time: the seconds in its unit, and its zero in seconds since 1970.
TEMPORAL: dict[str, tuple[int, float]] = {
    "date": (DAY, 0),
    "dateTime": (1, 0),
    "time": (1, 0),
    "timeSeconds": (1, 0),
    **{f"dateDaysSince[{year}]": (DAY, year_start(year)) for year in (0, 1960, 1970, 1980)},
    **{f"dateTimeSecondsSince[{year}]": (1, year_start(year)) for year in (0, 1960, 1970, 1980)},
}
CALENDAR = ("date", "dateTime", "time")  # The other types of time are written as their counts.
DATA_TYPES = ("string", *NUMERIC, *TEMPORAL)


@dataclass(frozen=True)
class Field:
    """An input or a result of a model."""

    name: str
    data_type: str
    item_type: str = "string"  # of a list


@dataclass(frozen=True)
class Input(Field):
    required: bool = True
    missing_texts: frozenset[str] = frozenset()

    @property
    def is_number(self) -> bool:
        return self.data_type in ("double", "float", "integer")


class Symbols:
    """Numbers for texts and lists. A run adds its own on top of the model's, which stay as they are."""

    def __init__(self, known: "Symbols | None" = None) -> None:
        self._known_codes: dict[Any, float] = known._codes if known else {}
        self._known: list[Any] = known._added if known else []
        self._codes: dict[Any, float] = {}
        self._added: list[Any] = []

    def __contains__(self, symbol: object) -> bool:
        return symbol in self._known_codes or symbol in self._codes

    def code(self, symbol: object) -> float:
        code = self._known_codes.get(symbol)
        if code is None and (code := self._codes.get(symbol)) is None:
            with _adding_symbol:  # The threads of a batch share a table.
                if (code := self._codes.get(symbol)) is None:
                    self._added.append(symbol)
                    code = self._codes[symbol] = float(len(self._known) + len(self._added) - 1)
        return code

    def text_codes(self) -> dict[str, float]:
        return {text: code for text, code in self._codes.items() if isinstance(text, str)}

    def symbol(self, code: float) -> Any:
        place = int(code) - len(self._known)
        return self._known[place] if place < 0 else self._added[place]


Decoder = Callable[[Symbols, float], Any]


def single(number: float) -> float:
    """The nearest 32-bit number."""
    return float(_SINGLE.unpack(_SINGLE.pack(number))[0])


def to_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def to_number(value: Any, data_type: str) -> float:
    """Read a value of any type but text and lists; a ValueError if it is none.

    >>> to_number("TRUE", "boolean"), to_number("1960-01-03", "dateDaysSince[1960]")
    (1.0, 2.0)
    """
    if isinstance(value, str):
        value = value.strip()
        if data_type in NUMERIC and value.lower() in _BOOLEANS:
            return _BOOLEANS[value.lower()]
        if data_type in CALENDAR or (data_type in TEMPORAL and (":" in value or value.count("-") > 1)):
            value = (time if data_type.startswith("time") else datetime).fromisoformat(value)
        elif "_" in value:  # Python alone reads 1_0 as ten.
            raise ValueError(value)
    if data_type in TEMPORAL and isinstance(value, date | time):
        unit, zero = TEMPORAL[data_type]
        seconds = _seconds(value) % DAY if data_type.startswith("time") else _seconds(value) - zero
        return seconds if data_type == "dateTime" else seconds // unit
    if data_type in CALENDAR:
        raise ValueError(value)
    try:
        return single(float(value)) if data_type == "float" else float(value)
    except (TypeError, OverflowError):
        raise ValueError(value) from None


def encode(value: Any, data_type: str, symbols: Symbols) -> float:
    if value is None:
        return MISSING
    if data_type in SYMBOLIC:
        return symbols.code(to_text(value) if data_type == "string" else tuple(value))
    return to_number(value, data_type)


def decoder(data_type: str) -> Decoder:
    """The reverse of `encode`, for a number that is not missing."""
    return _DECODERS.get(data_type, lambda _, number: int(number))


_DECODERS: dict[str, Decoder] = {
    **dict.fromkeys(("double", "float"), lambda _, number: number),
    **dict.fromkeys(SYMBOLIC, Symbols.symbol),
    "boolean": lambda _, number: number != 0,
    "date": lambda _, number: (_EPOCH + timedelta(days=number)).date(),
    "time": lambda _, number: (_EPOCH + timedelta(seconds=number)).time(),
    "dateTime": lambda _, number: _EPOCH + timedelta(seconds=number),
}


def _seconds(moment: date | time) -> float:
    if isinstance(moment, time):
        moment = datetime.combine(_EPOCH, moment)
    elif not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
