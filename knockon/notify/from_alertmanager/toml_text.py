"""Writes TOML as a person would: nested tables indented, and matchers without escapes."""

import json
from collections.abc import Iterator
from typing import TypeGuard

from knockon.notify.from_alertmanager.config import Table


def without_empty(table: Table) -> Table:
    return {
        key: list(map(without_empty, value)) if _holds_tables(value) else value
        for key, value in table.items()
        if value or value is False
    }


def _holds_tables(value: object) -> TypeGuard[list[Table]]:
    return isinstance(value, list) and any(isinstance(each, dict) for each in value)


def toml_lines(table: Table, path: str) -> Iterator[str]:
    indent = "  " * max(path.count(".") - 1, 0)
    for key, value in table.items():
        if not _holds_tables(value):
            yield f"{indent}{key} = {_toml_value(value)}"
    for key, value in table.items():
        for inner in value if _holds_tables(value) else ():
            yield f"\n{'  ' * path.count('.')}[[{path}.{key}]]"
            yield from toml_lines(inner, f"{path}.{key}")


def _toml_value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_toml_value, value))}]"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
