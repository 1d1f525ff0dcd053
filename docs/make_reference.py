"""Writes docs/reference.md from the code: `python docs/make_reference.py`."""

from collections.abc import Iterator
from pathlib import Path

import click
import msgspec
from msgspec import inspect

from knockon.agent.settings import AgentSettings
from knockon.aggregator.settings import AdminSettings
from knockon.cli import main
from knockon.core.times import Duration
from knockon.server.settings import ServerSettings
from knockon.server.web.api.table import ROUTES

PAGE = Path(__file__).with_name("reference.md")


def reference() -> str:
    context = click.Context(main)
    commands = ((name, main.get_command(context, name)) for name in main.list_commands(context))
    lines = [
        "# Reference",
        "",
        "Made from the code by `python docs/make_reference.py`.",
        "",
        "## Commands",
        "",
        "`knockon COMMAND --help` lists the options.",
        "",
        *(f"- `{name}`: {command.get_short_help_str(200)}" for name, command in commands),
        "",
        "## Settings",
        "",
        "Each table's keys, with their defaults. The linked sample explains them.",
    ]
    shared = tuple(set(AdminSettings.__struct_fields__) - {"listen"})
    for name, shape, inherited in (
        ("agent", AgentSettings, ()),
        ("admin", AdminSettings, ()),
        ("server", ServerSettings, shared),
    ):
        lines += ["", f"### [{name}.toml](../configs/{name}.toml)", ""]
        lines += ["It also takes the keys of `admin.toml`.", ""] if inherited else []
        lines += _tables(inspect.type_info(shape), "", inherited, set())
    lines += [
        "",
        "## Routes",
        "",
        "Under `/api/v1/` unless they begin with a slash, by the least role that may call them.",
    ]
    lines += ["`GET /api/v1/openapi.json` describes each.", ""]
    for need in dict.fromkeys(route.need for route in ROUTES):
        methods = {}
        for route in ROUTES:
            if route.need == need:
                methods.setdefault(route.path, []).append(route.method)
        lines.append(
            f"- **{need}**: "
            + ", ".join(f"`{'/'.join(its)} {path}`" for path, its in sorted(methods.items()))
        )
    return "\n".join(lines) + "\n"


def _tables(
    table: inspect.StructType, path: str, left_out: tuple[str, ...], seen: set[type]
) -> Iterator[str]:
    seen.add(table.cls)
    keys, inner = [], []
    for field in table.fields:
        structs = [each for each in _members(field.type) if isinstance(each, inspect.StructType)]
        fresh = [each for each in structs if each.cls not in seen]
        if field.name not in left_out:
            inner += [(each, f"{path}.{field.encode_name}".lstrip(".")) for each in fresh]
            keys += [] if fresh else [f"`{field.encode_name}{_default(field)}`"]
    tag = f' with `{table.tag_field}="{table.tag}"`' if table.tag else ""
    yield f"- {f'`[{path}]`' if path else 'top'}{tag}: {', '.join(keys)}"
    for each, name in inner:
        yield from _tables(each, name, (), seen)


def _members(node: inspect.Type) -> list[inspect.Type]:
    inner = [getattr(node, name) for name in ("type", "item_type") if hasattr(node, name)]
    return [each for member in getattr(node, "types", inner) for each in _members(member)] or [node]


def _default(field: inspect.Field) -> str:
    """Nothing for one that is empty, or that depends on the machine."""
    if isinstance(value := field.default, Duration):
        return f'="{_duration(value)}"' if value else ""
    if value is msgspec.NODEFAULT or value in (None, (), ""):
        return ""
    return "=" + msgspec.json.encode(value, order="sorted").decode()


def _duration(seconds: float) -> str:
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size:g}{unit}" for unit, size in units if not seconds % size), f"{seconds:g}s")


if __name__ == "__main__":
    PAGE.write_text(reference())
