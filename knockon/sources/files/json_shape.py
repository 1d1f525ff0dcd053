"""The keys of a JSON file's objects, and the columns that they make."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from knockon.core.errors import InputError
from knockon.sources.columns import refuse_case_twins
from knockon.sources.duck import identifier

MAX_DEPTH = 8  # deeper objects stay JSON text
MAX_KEYS = 10_000  # every row takes room for each, filled or not

Shape = dict[str, Any]
"""For each key, the shape of its object, or "JSON" for any other value."""


def read_shape(structure: str | None, where: str) -> Shape:
    """From what DuckDB's `json_group_structure` gives."""
    try:
        found = _clipped(json.loads(structure or "{}"), MAX_DEPTH)
    except RecursionError:
        raise InputError(f"{where}: its objects are nested too deeply") from None
    shape = found if isinstance(found, dict) else {}
    if len(list(column_names(shape))) > MAX_KEYS:
        raise InputError(f"{where}: its objects have over {MAX_KEYS:,} different keys")
    return shape


def column_names(shape: Shape, prefix: str = "") -> Iterator[str]:
    """With dots between nested keys."""
    for key, inner in shape.items():
        yield from column_names(inner, f"{prefix}{key}.") if isinstance(inner, dict) else [prefix + key]


def text_types(shape: Shape, wanted: Collection[str], where: str, prefix: str = "") -> dict[str, str]:
    """The SQL type of each key that leads to a wanted column."""
    types = {}
    for key, inner in shape.items():
        if isinstance(inner, dict):
            if fields := text_types(inner, wanted, where, f"{prefix}{key}."):
                members = ", ".join(f"{identifier(name)} {kind}" for name, kind in fields.items())
                types[key] = f"STRUCT({members})"
        elif prefix + key in wanted:
            types[key] = "VARCHAR"
    refuse_case_twins((prefix + key for key in types), where)  # DuckDB cannot read both
    return types


def _clipped(shape: Any, depth: int) -> Any:
    """With text in place of what is too deep, or has a key that SQL cannot name."""
    if isinstance(shape, dict) and depth and (depth == MAX_DEPTH or "" not in shape):
        return {key: _clipped(inner, depth - 1) for key, inner in shape.items() if key} or "JSON"
    return "JSON"
