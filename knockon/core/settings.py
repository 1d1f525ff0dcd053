"""TOML settings, read into msgspec structs."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from knockon.core.errors import InputError, did_you_mean
from knockon.core.times import Duration, parse_duration

T = TypeVar("T")


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every table of settings, so that a mistyped key is an error."""


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error


def load_settings(path: str | Path | None, shape: type[T]) -> T:
    """The settings in a file or, with no file, the defaults."""
    return convert_settings(read_toml(path) if path else {}, shape, where=str(path))


def convert_settings(table: Any, shape: type[T], where: str) -> T:
    try:
        return msgspec.convert(table, shape, dec_hook=decode_value)
    except msgspec.ValidationError as error:
        message = str(error).replace("`$.", "`")
        if unknown := re.fullmatch(r"Object contains unknown field `(.*?)`(?: - at `(.*)`)?", message):
            key, parent = unknown.groups("")
            known = _keys(inspect.type_info(shape), re.findall(r"(?:^|\.)(\w+)", parent))
            message = f"unknown setting `{f'{parent}.{key}'.lstrip('.')}`; {did_you_mean(key, known)}"
        raise InputError(f"{where}: {message}") from error


def decode_value(kind: type, value: Any) -> Any:
    """msgspec's `dec_hook` for the types that it lacks."""
    if kind is Duration:
        return Duration(parse_duration(value))
    if kind is Path:
        return Path(value).expanduser()
    raise NotImplementedError(kind)


def _keys(node: inspect.Type, path: list[str]) -> set[str]:
    """The keys allowed in the table that `path` leads to."""
    if not isinstance(node, inspect.StructType):
        inner = [getattr(node, name) for name in ("type", "item_type", "value_type") if hasattr(node, name)]
        return {key for member in getattr(node, "types", inner) for key in _keys(member, path)}
    if not path:
        return {field.encode_name for field in node.fields}
    return {
        key for field in node.fields if field.encode_name == path[0] for key in _keys(field.type, path[1:])
    }
