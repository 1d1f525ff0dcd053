"""Raw log lines as rows, by named patterns."""

import logging
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.sources.duck import connect, identifier, literal, rows_of
from knockon.sources.files.unpack import Unpacked

_BLOCK_BYTES = 16 << 20

log = logging.getLogger(__name__)


def read_log(path: str, patterns: dict[str, str]) -> Iterator[pa.Table]:
    """A row for each line that a pattern matches: the first such pattern's name, its groups, and the line."""
    database, structure = connect(), _structure(patterns)
    file = Unpacked(Path(path))
    total = matched = 0
    with file.path.open(encoding="utf-8-sig", errors="replace") as text:
        while True:  # the last block is empty, so that an empty log has its columns too
            lines = pc.utf8_rtrim(pa.array(text.readlines(_BLOCK_BYTES), pa.string()), "\n")
            rows = rows_of(database.from_arrow(pa.table({"line": lines})), "lines", structure)
            total += pc.not_equal(pc.utf8_trim_whitespace(lines), "").true_count
            matched += len(rows)
            yield rows
            if not len(lines):
                break
    if matched < total:
        log.warning(f"{path}: {total - matched:,} of {total:,} lines match no pattern")


def _structure(patterns: dict[str, str]) -> str:
    import regex  # only to find the groups; `re` lacks some of RE2's syntax

    groups: dict[str, list[str]] = {}
    extracts = []
    for index, (name, pattern) in enumerate(patterns.items()):
        try:
            compiled = regex.compile(pattern)
        except regex.error as error:
            raise InputError(f"pattern {name!r}: {error}") from error
        for group, number in compiled.groupindex.items():
            groups.setdefault(group, []).append(f"WHEN {literal(name)} THEN groups{index}.g{number}")
        if compiled.groupindex:
            fields = [f"g{number + 1}" for number in range(compiled.groups)]
            extract = f"regexp_extract(line, {literal(pattern)}, {fields})"
            extracts.append(f"CASE WHEN pattern = {literal(name)} THEN {extract} END AS groups{index}")
    tests = (
        f"WHEN regexp_matches(line, {literal(text)}) THEN {literal(name)}" for name, text in patterns.items()
    )
    matched = f"SELECT line, CASE {' '.join(tests)} END AS pattern FROM lines"
    values = (
        f"nullif(CASE pattern {' '.join(whens)} END, '') AS {identifier(name)}"
        for name, whens in groups.items()
    )
    return (
        f"SELECT {', '.join(['pattern', *values, 'line'])} "
        f"FROM (SELECT {', '.join(['*', *extracts])} FROM ({matched}) WHERE pattern IS NOT NULL)"
    )
