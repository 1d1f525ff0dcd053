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

from knockon.core.names import MAX_NAME_LENGTH
from knockon.sources.shapes import TIME
from knockon.sources.spellings import NANOS_PER_UNIT_BELOW, DateOrder, has_year_last, parse_time

EARLIEST_S, LATEST_S = -2208988800, 32503680000  # the years 1900 and 3000
MISSING = ("", "-", "?", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n")

_CODED = pa.dictionary(pa.int32(), pa.string())
_NO_HOST = ("-", "?", "n/a", "N/A", "#N/A", "NULL", "null", "\\N")
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
# With every digit as 0: an id, an address or a number.
_NUMBER_OR_ID = r"(?i)\b(?:0x[0a-f]+|[0a-f]{8}(?:-[0a-f]{4,12}){4}|[a-f]*0[0a-f]{5,})\b|0+(?:[.:,]0+)*"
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
    """Which cells are null, NaN or a word such as `n/a`."""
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
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    for kind in (pa.int64(), pa.float64()):
        if (numbers := _cast(text, kind)) is not None and (times := _from_epoch(numbers)) is not None:
            return times
    if (times := _cast(text, TIME)) is not None:
        return times
    if (local := _cast(text, pa.timestamp("us"))) is not None:
        with suppress(pa.ArrowInvalid):  # a clock change, or a zone that Arrow doesn't know
            return pc.assume_timezone(local, str(zone)).cast(TIME)
    hours, rest = _split_at_the_hour(text)
    times = each(
        hours, pa.int64(), lambda cell: parse_time(cell, zone, date_order() if has_year_last(cell) else None)
    )
    return pc.add(times, rest).cast(TIME)


def _split_at_the_hour(text: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Each time with zeros for its minutes and seconds, and those as microseconds.

    That leaves Python one cell to read for each hour. Other cells stay as they are.
    """
    offsets, data = _bytes_of(text)
    colon = pc.find_substring(text, ":").fill_null(-1).to_numpy()
    at, stops, micros = offsets[:-1] + colon, offsets[1:], np.zeros(len(text), np.int64)

    def byte(ahead: int) -> np.ndarray:
        found: np.ndarray = data.take(at + ahead, mode="clip") * (at + ahead < stops)
        return found

    def take_digits(rows: np.ndarray, ahead: int, units: Iterable[int], most: int = 9) -> np.ndarray:
        """Move digits to `micros`, in each row for as long as they go on."""
        for place, unit in enumerate(units, ahead):
            digit = byte(place) - np.uint8(ord("0"))
            if not (rows := rows & (digit <= (most if place == ahead else 9))).any():
                break
            micros[:] += (digit * rows).astype(np.int64) * unit
            data[at[rows] + place] = ord("0")
        return rows

    at += 3 * ((byte(3) == ord(":")) & (byte(6) == ord(":")))  # 02/Jan/2027:15:04:05
    in_a_zone = np.isin(byte(-3), list(b"+-")) | np.isin(byte(-2), list(b"+-"))
    rows = take_digits((colon > 3) & ~in_a_zone, 1, (600 * 10**6, 60 * 10**6), most=5)
    rows = take_digits(rows & (byte(3) == ord(":")), 4, (10**7, 10**6), most=5)
    take_digits(rows & np.isin(byte(6), list(b".,")), 7, (10**5, 10**4, 10**3, 100, 10, 1, 0, 0, 0))
    return _with_bytes(text, data), micros


def _bytes_of(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each cell starts, and a copy of their bytes."""
    offsets = np.frombuffer(text.buffers()[1], np.int32, len(text) + 1, 4 * text.offset)
    return offsets, np.append(np.frombuffer(text.buffers()[2] or b"", np.uint8, offsets[-1]), np.uint8(0))


def _with_bytes(text: pa.Array, data: np.ndarray) -> pa.Array:
    buffers = [*text.buffers()[:2], pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(text), buffers, offset=text.offset)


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
    """Whether the times are times of day: 03:04, or 030405 beside the date 20270102 or 270102."""
    if pa.types.is_nested(dates.type):
        return False
    if pc.match_substring_regex(as_text(times), r"^\s*\d\d?:\d\d").true_count:
        return True
    compact = pc.match_substring_regex(join_clocks(dates, times), r"^(19|20)?\d{6} ([01]\d|2[0-3])\d{4}$")
    return bool(compact.true_count > compact.false_count)


def join_clocks(dates: pa.Array, clocks: pa.Array) -> pa.Array:
    """Each date with its time of day, as text."""
    days = pc.replace_substring_regex(as_text(dates), r"[ T]00?:00(:00(\.0+)?)?$", "")
    clocks = as_text(clocks)
    if pc.all(
        pc.match_substring_regex(days[:20], r"^\d{5,8}$")
    ).as_py():  # as numbers, they lose leading zeros
        days = pc.utf8_lpad(days, 6, "0")
        if pc.max(pc.binary_length(clocks)).as_py() in (5, 6):
            clocks = pc.if_else(pc.ascii_is_decimal(clocks), pc.utf8_lpad(clocks, 6, "0"), clocks)
    return pc.binary_join_element_wise(days, clocks, " ")


def as_names(cells: pa.Array) -> pa.Array:
    """Dictionary-encoded text, the same however it was padded or its accents were composed."""
    coded = cells if cells.type == _CODED else as_text(cells).dictionary_encode()
    names = coded.dictionary
    if pc.any(pc.match_substring_regex(names, r"[^ -~]|^$|^ | $")).as_py():
        tidy = each(names, pa.string(), _tidy_name).dictionary_encode()
        return tidy.take(coded.indices)
    return coded


def as_hosts(cells: pa.Array) -> pa.Array:
    """As `as_names`, with null for a mark such as `?` that stands for no name."""
    coded = as_names(cells)
    if not (marks := pc.is_in(coded.dictionary, pa.array(_NO_HOST))).true_count:
        return coded
    return pc.if_else(marks, None, coded.dictionary).dictionary_encode().take(coded.indices)


def without_numbers(text: pa.Array) -> pa.Array:
    """Each message's first line, with # for its numbers and ids.

    >>> without_numbers(pa.array(["job 7f3a9c01 took 1.5 s\\nat line 3"])).to_pylist()
    ['job # took # s']
    """
    data = np.frombuffer(_bytes_of(text)[1].tobytes().translate(_DIGITS_AS_ZERO), np.uint8)
    coded = _with_bytes(text, data).dictionary_encode()  # few are left for the slower patterns
    lines = pc.replace_substring_regex(pc.utf8_ltrim_whitespace(coded.dictionary), r"(?s)[\r\n].*", "")
    masked = cut(pc.replace_substring_regex(lines, _NUMBER_OR_ID, "#"), MAX_NAME_LENGTH)
    return masked.dictionary_encode().take(coded.indices)


def cut(text: pa.Array, length: int) -> pa.Array:
    """Each cell cut to this many characters."""
    longest = pc.max(pc.binary_length(text)).as_py() or 0
    return pc.utf8_slice_codeunits(text, 0, length) if longest > length else text


def as_flags(cells: pa.Array) -> pa.Array:
    if cells.type == pa.bool_():
        return cells
    return each(as_text(cells), pa.bool_(), lambda cell: cell.strip().lower() in ("true", "yes", "1"))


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
    return each(text, pa.float64(), _number) if numbers is None else numbers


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


def each(text: pa.Array, kind: pa.DataType, read: Callable[[str], object]) -> pa.Array:
    """`read` applied once to each distinct cell."""
    coded = text.dictionary_encode()
    return pa.array([read(cell) for cell in coded.dictionary.to_pylist()], kind).take(coded.indices)
