"""A column of cells as times, names or numbers. What cannot be read becomes null.

Arrow converts a column in one of the common spellings. For the rest, Python reads each distinct cell.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, tzinfo
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.labels import severity_of
from knockon.sources.shapes import TIME
from knockon.sources.spellings import NANOS_PER_UNIT_BELOW, DateOrder, has_year_last, parse_time

EARLIEST_S, LATEST_S = -2208988800, 32503680000  # the years 1900 and 3000
MISSING = ("", "-", "?", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n")

_DECIMAL_COMMA = r"^ *[-+]?(\d+|\d{1,3}([.\pZ]\d{3})+),\d+([eE][-+]?\d+)? *$"
_POINT_OR_THOUSAND = r"^ *[-+]?[1-9]\d{0,2}\.\d{3} *$"
_WITH_COMMA = re.compile(r"\s*[-+]?\d[\d.\s]*,\d[\d.,]*\s*")
_SPACED = re.compile(r"[-+]?[1-9]\d{0,2}(\s\d{3})+(\.\d+)?")
_ROUNDED = r"^\d[.,]\d{1,5}E\+(09|1\d)$"  # an epoch number of which six digits are left
# 202701020304 and 20270102030405 are dates, not 1976 and the 27th century in milliseconds.
_COMPACT_DATES = ((19 * 10**10, 21 * 10**10), (19 * 10**12, 21 * 10**12))


def as_text(cells: pa.Array) -> pa.Array:
    return cells.cast(pa.string())


def is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return is_text(kind.value_type)
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())


def is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def is_missing(cells: pa.Array) -> pa.Array:
    if not is_text(cells.type):
        return cells.is_null(nan_is_null=True)
    words = pc.utf8_lower(pc.utf8_trim_whitespace(as_text(cells).fill_null("")))
    return pc.is_in(words, pa.array(MISSING))


def all_of(masks: Iterable[pa.Array]) -> pa.Array:
    return reduce(pc.and_, masks)


def as_times(cells: pa.Array, zone: tzinfo, date_order: Callable[[], DateOrder | None]) -> pa.Array:
    """`date_order` is asked only when a date needs it, as it takes a pass over the file."""
    if pa.types.is_timestamp(cells.type) and (cells.type.tz or zone == UTC):
        return cells.cast(TIME, safe=False)
    if is_number(cells.type) and (times := _from_epoch(cells)) is not None:
        return times
    text = as_text(cells)
    for kind in (pa.int64(), pa.float64()):
        if (numbers := _cast(text, kind)) is not None and (times := _from_epoch(numbers)) is not None:
            return times
    if (times := _cast(text, TIME)) is not None:
        return times
    if (local := _cast(text, pa.timestamp("us"))) is not None:
        with suppress(pa.ArrowInvalid):  # a clock change, or a zone that Arrow doesn't know
            return pc.assume_timezone(local, str(zone)).cast(TIME)
    return _each(
        text, TIME, lambda cell: parse_time(cell, zone, date_order() if has_year_last(cell) else None)
    )


def plausible(times: pa.Array) -> pa.Array:
    """Null for a time that no record has, and that is more likely a misread number."""
    micros = times.cast(pa.int64())
    inside = pc.and_(pc.greater_equal(micros, EARLIEST_S * 10**6), pc.less(micros, LATEST_S * 10**6))
    return pc.if_else(inside, times, None) if inside.false_count else times


def spreadsheet_harm(text: pa.Array, times: pa.Array) -> str | None:
    """What a spreadsheet did to a column that still reads as epoch numbers, and the remedy."""
    if pc.match_substring_regex(text[:100], _ROUNDED).true_count == min(len(text), 100) > 0:
        return "were rounded by a spreadsheet; format that column to show every digit"
    # Numbers with fractions that, as days since 1900, all lie in 2000 to 2040.
    low, high = (bound.as_py() for bound in pc.min_max(times.cast(pa.int64())).values())
    if low is not None and 36526e6 <= low <= high <= 51136e6 and (low % 10**6 or high % 10**6):
        return "look like a spreadsheet's count of days; format that column as dates"
    return None


def are_clocks(times: pa.Array, dates: pa.Array) -> bool:
    """Whether the times are times of day: 03:04, or 030405 beside the date 20270102."""
    if pa.types.is_nested(dates.type):
        return False
    if pc.match_substring_regex(as_text(times), r"^\s*\d\d?:\d\d").true_count:
        return True
    compact = pc.match_substring_regex(join_clocks(dates, times), r"^(19|20)\d{6} \d{6}$")
    return bool(compact.true_count > compact.false_count)


def join_clocks(dates: pa.Array, clocks: pa.Array) -> pa.Array:
    days = pc.replace_substring_regex(as_text(dates), r"[ T]00?:00(:00(\.0+)?)?$", "")
    return pc.binary_join_element_wise(days, as_text(clocks), " ")


def as_names(cells: pa.Array) -> pa.Array:
    """Dictionary-encoded text, the same however it was padded or its accents were composed."""
    coded = as_text(cells).dictionary_encode()
    names = coded.dictionary
    if pc.any(pc.match_substring_regex(names, r"[^!-~]|^$")).as_py():
        tidy = _each(names, pa.string(), _tidy_name).dictionary_encode()
        return tidy.take(coded.indices)
    return coded


def as_severities(cells: pa.Array) -> pa.Array:
    words = as_text(cells).fill_null("")
    return _each(words, pa.string(), severity_of)


def as_numbers(cells: pa.Array, decimal_comma: bool) -> pa.Array:
    numbers = cells.cast(pa.float64(), safe=False) if is_number(cells.type) else _parse(cells, decimal_comma)
    nan = pc.is_nan(numbers)
    return pc.if_else(nan, None, numbers) if pc.any(nan).as_py() else numbers


def holds_numbers(cells: pa.Array) -> bool | None:
    """Whether at least half of the filled cells look like numbers; None for text with none filled."""
    if not is_text(cells.type):
        return None if pa.types.is_null(cells.type) else is_number(cells.type)
    filled = as_text(cells).filter(pc.invert(is_missing(cells)))[:1000].to_pylist()
    numbers = sum(_number(cell) is not None or bool(_WITH_COMMA.fullmatch(cell)) for cell in filled)
    return 2 * numbers >= len(filled) if filled else None


def with_decimal_points(text: pa.Array) -> pa.Array:
    """The cells of a file that writes 12,5 for 12.5. Those that are no such number stay as they are."""
    plain = pc.replace_substring(pc.replace_substring_regex(text, r"[.\pZ]", ""), ",", ".")
    return pc.if_else(pc.match_substring_regex(text, _DECIMAL_COMMA), plain, text)


def _parse(cells: pa.Array, decimal_comma: bool) -> pa.Array:
    text = as_text(cells)
    if decimal_comma:  # beside 12,5 nobody can tell what 1.234 means
        text = with_decimal_points(pc.if_else(pc.match_substring_regex(text, _POINT_OR_THOUSAND), None, text))
    numbers = _cast(text, pa.float64())
    return _each(text, pa.float64(), _number) if numbers is None else numbers


def _number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float("".join(cell.split()) if _SPACED.fullmatch(cell) else cell)
    except ValueError:
        return None


def _tidy_name(name: str) -> str | None:
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").strip("\0").strip() or None


def _from_epoch(cells: pa.Array) -> pa.Array | None:
    """Times from epoch numbers, if these are all of one unit."""
    numbers = cells if pa.types.is_integer(cells.type) else cells.cast(pa.float64())
    low, high = (bound.as_py() for bound in pc.min_max(numbers).values())
    if low is None:
        return pa.nulls(len(cells), TIME)
    units = [
        [nanos for limit, nanos in NANOS_PER_UNIT_BELOW.items() if abs(at) < limit] for at in (low, high)
    ]
    if not units[0] or units[0] != units[1] or any(high >= a and low < b for a, b in _COMPACT_DATES):
        return None
    values, nanos = numbers.fill_null(0).to_numpy(), units[0][0]
    missing = numbers.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    if pa.types.is_integer(numbers.type):
        micros = values.astype(np.int64) * (nanos // 1000) if nanos >= 1000 else values // 1000
    else:
        micros = np.rint(np.nan_to_num(values) * (nanos / 1000))
    return pa.array(micros.astype(np.int64, copy=False), TIME, mask=missing)


def _cast(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        text[:16].cast(kind)  # Arrow is slow to fail on a long column
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def _each(text: pa.Array, kind: pa.DataType, read: Callable[[str], object]) -> pa.Array:
    coded = text.dictionary_encode()
    return pa.array([read(cell) for cell in coded.dictionary.to_pylist()], kind).take(coded.indices)
