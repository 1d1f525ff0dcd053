"""Logs. A line that a regular expression matches is a row, and the named groups are its columns."""

import io
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import re2

from knockon.core.errors import InputError
from knockon.sources.exports import log_patterns
from knockon.sources.files.rows import RowSource
from knockon.sources.files.unpack import NOT_UTF8, Unpacked
from knockon.sources.options import ReadOptions

_BLOCK_BYTES = 2 << 20
# An escape, a character class, or else the opening of a group that has no name or is written (?<name>.
_TOKEN = re2.compile(r"\\Q.*?\\E|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\(\?<|\(\??")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_OPENINGS = {"(": "(?:", "(?<": "(?P<"}

log = logging.getLogger(__name__)


def open_rows(file: Unpacked, options: ReadOptions) -> RowSource:
    if options.pattern:
        rows = LogRows(file, {"--pattern": options.pattern}, options.skip_bad_rows)
        if not rows.groups:
            raise InputError(
                r"--pattern needs named groups, such as (?P<time>\S+) (?P<host>\S+) (?P<event>.*)"
            )
    else:
        rows = LogRows(file, log_patterns(file.head(4096).decode(errors="replace")), options.skip_bad_rows)
    rows.schema = pa.schema(map(rows.schema.field, rows.groups))
    return rows


class LogRows(RowSource):
    """Each row has `pattern`, the name of the first one that matches its line, the groups, and the `line`."""

    def __init__(self, file: Unpacked, patterns: Mapping[str, str], lenient: bool) -> None:
        """If `lenient`, it replaces bytes that are not UTF-8."""
        self.name = file.name
        self._file = file
        self._errors = "replace" if lenient else "strict"
        self._patterns = {name: _for_arrow(name, pattern) for name, pattern in patterns.items()}
        numbers = (re2.compile(pattern).groupindex for pattern in self._patterns.values())
        self.groups = list(dict.fromkeys(group for its in numbers for group in sorted(its, key=its.get)))
        self.schema = pa.schema(dict.fromkeys(["pattern", *self.groups, "line"], pa.string()))
        self._has_warned = False

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        lines = matched = 0
        for rows, filled, _ in self._blocks(columns):
            lines, matched = lines + filled, matched + len(rows)
            yield rows
        if lines and not matched and "line" not in columns:  # a flow, which reads it, may have many logs
            raise InputError(f"{self.name}: no line matches the pattern")
        if matched < lines and not self._has_warned:
            self._has_warned = True
            log.warning(f"{self.name}: {lines - matched:,} of {lines:,} lines match no pattern")

    def locate(self, row: int) -> str:
        above = 0
        for rows, _, is_row in self._blocks(["line"]):
            if row < len(rows):
                return f"line {above + pc.indices_nonzero(is_row)[row].as_py() + 1}"
            row, above = row - len(rows), above + len(is_row)
        return super().locate(row)

    def _blocks(self, columns: Sequence[str]) -> Iterator[tuple[pa.Table, int, pa.Array]]:
        """For each block of lines: its rows, how many lines are not blank, and which lines are rows."""
        threads = min(8, os.cpu_count() or 1)
        with self._file.path.open("rb") as file, ThreadPoolExecutor(threads) as pool:
            while blocks := [
                text for _ in range(threads) if (text := file.read(_BLOCK_BYTES) + file.readline())
            ]:
                yield from pool.map(partial(self._matched, columns), blocks)

    def _matched(self, columns: Sequence[str], block: bytes) -> tuple[pa.Table, int, pa.Array]:
        try:
            text = io.TextIOWrapper(io.BytesIO(block), "utf-8", self._errors).read().replace("\xa0", " ")
        except UnicodeDecodeError:
            raise InputError(f"{self.name}: {NOT_UTF8}") from None
        text = _COLOUR.sub("", text).removesuffix("\n")
        lines = pc.ascii_rtrim_whitespace(pc.split_pattern(pa.array([text]), "\n").flatten())
        found: dict[str, list[pa.Array]] = defaultdict(list, line=[lines])
        left = lines
        for name, pattern in self._patterns.items():
            groups = pc.extract_regex(left, pattern)
            if "pattern" in columns:
                found["pattern"].append(pc.if_else(groups.is_valid(), name, None))
            for group, cells in zip(groups.type.names, groups.flatten(), strict=True):
                if cells.null_count < len(cells) or not found[group]:
                    has_gaps = pc.min(pc.binary_length(cells)).as_py() == 0
                    found[group].append(pc.if_else(pc.equal(cells, ""), None, cells) if has_gaps else cells)
            left = pc.if_else(groups.is_valid(), None, left)
        rows, is_row = pa.table({name: pc.coalesce(*found[name]) for name in columns}), left.is_null()
        return rows.filter(is_row) if is_row.false_count else rows, pc.not_equal(lines, "").true_count, is_row


def _for_arrow(name: str, pattern: str) -> str:
    r"""Arrow takes only groups that are named, and in Python's way.

    >>> print(_for_arrow("", r"(a|b)[(]\((?<kind>.)"))
    (?:a|b)[(]\((?P<kind>.)
    """
    named: str = _TOKEN.sub(lambda token: _OPENINGS.get(token[0], token[0]), pattern)
    quiet = re2.Options()
    quiet.log_errors = False
    try:
        re2.compile(pattern, quiet)
    except re2.error as error:
        raise InputError(f"pattern {name!r}: {error.args[0].decode(errors='replace')}") from None
    return named
