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
        message = _with_a_hint(str(error).replace("`$.", "`"), shape)
        raise InputError(f"{where}: {message}") from error


def read_secret(path: Path) -> str:
    try:
        secret = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read the secret: {error}") from error
    if not secret or "\n" in secret:
        raise InputError(f"{path}: it must hold the secret alone, on one line")
    return secret


def decode_value(kind: type, value: Any) -> Any:
    """msgspec's `dec_hook` for the types that it lacks."""
    if kind is Duration:
        return Duration(parse_duration(value))
    if kind is Path:
        return Path(value).expanduser()
    raise NotImplementedError(kind)


def _with_a_hint(message: str, shape: type) -> str:
    if unknown := re.fullmatch(r"Object contains unknown field `(.*?)`(?: - at `(.*)`)?", message):
        key, parent = unknown.groups("")
        tables = [each for each in _types_at(parent, shape) if isinstance(each, inspect.StructType)]
        known = [field.encode_name for table in tables for field in table.fields]
        return f"unknown setting `{f'{parent}.{key}'.lstrip('.')}`; {did_you_mean(key, known)}"
    if invalid := re.fullmatch(r"Invalid (?:enum )?value '(.*)' - at `(.*)`", message):
        word, key = invalid.groups()
        types = _types_at(key, shape)
        known = [
            str(value) for each in types if isinstance(each, inspect.LiteralType) for value in each.values
        ]
        if known:
            return f"`{key}` cannot be {word!r}; {did_you_mean(word, known)}"
    return message


def _types_at(path: str, shape: type) -> list[inspect.Type]:
    """What a path such as `receivers[0].type` may lead to."""
    types = _members(inspect.type_info(shape))
    for key in re.findall(r"(?:^|\.)(\w+)", path):
        tables = [each for each in types if isinstance(each, inspect.StructType)]
        fields = [field for table in tables for field in table.fields if field.encode_name == key]
        types = [member for field in fields for member in _members(field.type)]
        types += [
            inspect.LiteralType((table.tag,)) for table in tables if table.tag_field == key and table.tag
        ]
    return types


def _members(node: inspect.Type) -> list[inspect.Type]:
    """What lies inside unions, lists and constraints."""
    inner = [getattr(node, name) for name in ("type", "item_type", "value_type") if hasattr(node, name)]
    return [each for member in getattr(node, "types", inner) for each in _members(member)] or [node]
