"""PMML's built-in functions on text. They run in Python, once for each distinct argument."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from knockon.pmml.compiling.conversions import call_on_known, convert
from knockon.pmml.compiling.program import Value
from knockon.pmml.reading.document import Element

MAX_TEXT = 1_000_000
MAX_MATCH_SECONDS = 1.0

_HALF_UP = Context(prec=500, rounding=ROUND_HALF_UP)
_NUMBER_FORMAT = re.compile(r"%%|%([-+ 0,]*)(\d{0,3})(?:\.(\d{1,2}))?([difeEgG])|%")
_GROUP_REFERENCE = re.compile(r"\\(.)|\$(\d)|\$\{(\w+)\}|\$(\$)", re.DOTALL)


@functools.lru_cache(maxsize=1024)
def compile_pattern(pattern: str, ignore_case: bool = False) -> Any:
    # Unlike `re`, this library knows the classes that Java and PCRE have, and can give up on a match.
    import regex

    if math.prod(max(int(count[:9]), 1) for count in re.findall(r"\{(\d+)", pattern)) > MAX_TEXT:
        raise ValueError("it repeats too often")  # Each repeat is written out in memory.
    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    except (regex.error, RecursionError) as error:
        raise ValueError(str(error)) from None


def checked_pattern(pattern: str, source: Element, ignore_case: bool = False) -> Any:
    try:
        return compile_pattern(pattern, ignore_case)
    except ValueError as error:
        source.refuse(f"has the bad regular expression {pattern!r}: {error}")


def substitute(pattern: Any, replacement: str, text: str) -> str:
    """Replace every match. In the replacement, $1 is the first group."""
    room = MAX_TEXT

    def expand(match: Any) -> str:
        nonlocal room

        def part(found: re.Match[str]) -> str:
            group = found[2] or found[3]
            return found[1] or found[4] or match[int(group) if group.isdecimal() else group] or ""

        expanded = _GROUP_REFERENCE.sub(part, replacement)
        if (room := room - len(expanded)) < 0:  # Stop before the whole is built.
            raise ValueError("too long")
        return expanded

    result: str = pattern.sub(expand, text, timeout=MAX_MATCH_SECONDS)
    if len(result) > MAX_TEXT:
        raise ValueError("too long")
    return result


def _concat(*parts: str | None) -> str:
    known = [part for part in parts if part is not None]
    if sum(map(len, known)) > MAX_TEXT:
        raise ValueError("too long")
    return "".join(known)


def _substring(text: str, start: int, length: int) -> str:
    if start < 1 or length < 0:
        raise ValueError("out of range")
    return text[start - 1 : start - 1 + length]


def _format_number(number: float, pattern: str) -> str:
    """As C's printf, but with halves rounded up, as Java does it.

    >>> _format_number(2.5, "%3d"), _format_number(0.125, "%.2f%%")
    ('  2', '0.13%')
    """

    def fill(found: re.Match[str]) -> str:
        flags, width, digits, kind = found.groups()
        if found[0] == "%%":
            return "%"
        if not kind:
            raise ValueError("unknown format")
        sign = "+" if "+" in flags else " " * (" " in flags)
        padding = f"<{sign}" if "-" in flags else sign + "0" * ("0" in flags)
        layout = padding + width + "," * ("," in flags)
        if kind in "di":
            return format(int(number), f"{layout}d")
        if kind == "f":
            rounded = Decimal(repr(number)).quantize(Decimal(10) ** -int(digits or 6), context=_HALF_UP)
            return format(rounded, f"{layout}f")
        return format(number, f"{layout}.{digits or 6}{kind}")

    return _NUMBER_FORMAT.sub(fill, pattern)


@dataclass(frozen=True)
class TextFunction:
    function: Callable[..., Any]
    parameters: tuple[str, ...]  # their types; the last may repeat
    result: str = "string"
    takes_pattern: bool = False

    def apply(self, values: Sequence[Value], source: Element) -> Value:
        types = [*self.parameters, *[self.parameters[-1]] * len(values)]
        arguments = [
            convert(value, data_type, source) for value, data_type in zip(values, types, strict=False)
        ]
        if any(argument.data_type == "list" for argument in arguments):
            source.refuse("cannot be applied to a list")
        if self.takes_pattern and arguments[1].literal is not None:
            checked_pattern(arguments[1].literal, source)
        if self.function is _concat:  # It alone skips missing arguments.
            return values[0].program.call(_concat, arguments, self.result)
        return call_on_known(self.function, arguments, self.result)


FUNCTIONS = {
    "uppercase": TextFunction(str.upper, ("string",)),
    "lowercase": TextFunction(str.lower, ("string",)),
    "trimBlanks": TextFunction(str.strip, ("string",)),
    "stringLength": TextFunction(len, ("string",), "integer"),
    "substring": TextFunction(_substring, ("string", "integer", "integer")),
    "concat": TextFunction(_concat, ("string",)),
    "formatNumber": TextFunction(_format_number, ("double", "string")),
    "formatDatetime": TextFunction(datetime.strftime, ("dateTime", "string")),
    "matches": TextFunction(
        lambda text, pattern: bool(compile_pattern(pattern).search(text, timeout=MAX_MATCH_SECONDS)),
        ("string", "string"),
        "boolean",
        takes_pattern=True,
    ),
    "replace": TextFunction(
        lambda text, pattern, replacement: substitute(compile_pattern(pattern), replacement, text),
        ("string", "string", "string"),
        takes_pattern=True,
    ),
}
MAY_FAIL = ("substring", "concat", "formatNumber", "formatDatetime", "matches", "replace")
