"""A daemon's settings, from its file and its command line."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from knockon.core.settings import convert_settings, read_toml

T = TypeVar("T")


def settings_from(shape: type[T], config: Path | None, options: Mapping[str, object]) -> T:
    table = read_toml(config) if config else {}
    given = {name: value for name, value in options.items() if value is not None}
    convert_settings(given, shape, where="the command line")  # first, so that the file is not blamed for it
    return convert_settings(table | given, shape, where=str(config))
