"""Where a JSON file goes wrong. DuckDB knows only a byte in a buffer, so Python's parser looks again."""

import json
import re
from collections.abc import Iterator
from typing import Any

from knockon.core.errors import InputError
from knockon.sources.files.unpack import NOT_UTF8, Unpacked

_NEXT = re.compile(r"\S")


def find_fault(file: Unpacked, by_line: bool, otherwise: str) -> InputError:
    """The error for its first bad line, or with the message `otherwise` if Python finds none."""
    for number, text in file.lines() if by_line else [(1, file.path.read_bytes())]:
        try:
            values = [json.loads(text.rstrip().decode())] if by_line else list(_values(text.decode()))
        except json.JSONDecodeError as error:
            return InputError(f"{file.name}, line {number + error.lineno - 1}: not JSON: {error.msg}")
        except UnicodeDecodeError:
            return InputError(f"{file.name}, line {number}: {NOT_UTF8}")
        except (ValueError, RecursionError) as error:
            return InputError(f"{file.name}, line {number}: not JSON: {error}")
        records = values[0] if len(values) == 1 and isinstance(values[0], list) and not by_line else values
        if not records:
            return InputError(f"{file.name}: the list is empty")
        if not all(isinstance(record, dict) for record in records):
            return InputError(f"{file.name}, line {number}: expected an object for each row")
    return InputError(f"{file.name}: {otherwise}")


def _values(text: str) -> Iterator[Any]:
    """One after another, as jq prints them."""
    decoder, end = json.JSONDecoder(), 0
    while start := _NEXT.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value
