from collections.abc import Collection
from pathlib import Path
from pkgutil import resolve_name

import click
from msgspec import structs

from knockon.cli._daemon import settings_from
from knockon.cli._options import FILE
from knockon.core.errors import KnockonError
from knockon.core.settings import read_toml

_SETTINGS = {
    "agent": "knockon.agent.settings:AgentSettings",
    "admin": "knockon.aggregator.settings:AdminSettings",
    "serve": "knockon.server.settings:ServerSettings",
}


@click.command()
@click.argument("role", type=click.Choice(list(_SETTINGS)), required=False)
@click.option("--config", type=FILE, help="The daemon's settings.")
@click.option("--broker", metavar="URL", help="As for the daemon.")
@click.option("--store", metavar="PATH", help="As for the daemon.")
@click.option("--state", metavar="DIR", help="As for the daemon.")
@click.option("--database", metavar="URL", help="As for `knockon serve`.")
@click.option("--server", metavar="URL", help="A super node, to check this clock against its own.")
def command(role: str | None, config: Path | None, server: str | None, **options: str | None) -> None:
    """Check a daemon's configuration, broker, store, database and clock, and exit 1 if one fails.

    Without a role, it takes the one that the settings suit.
    """
    from knockon.cli._checks import check_all

    given = [name for name, value in options.items() if value]
    role = role or _likeliest_role([*given, *(read_toml(config) if config else ())])
    settings = settings_from(resolve_name(_SETTINGS[role]), config, options)
    click.echo(f"ok       configuration: {config or 'the defaults'}, for `knockon {role}`")
    failures = 0
    for verdict, name, finding in check_all(settings, server):
        click.echo(f"{verdict:8} {name}: {finding}")
        failures += verdict == "FAILED"
    if failures:
        raise KnockonError(f"{failures} of the checks failed")


def _likeliest_role(keys: Collection[str]) -> str:
    if "store" not in keys:
        return "agent"  # whose install may lack the libraries that the others' settings need

    def unknown_keys(role: str) -> int:
        return len({*keys} - {field.encode_name for field in structs.fields(resolve_name(_SETTINGS[role]))})

    return min(_SETTINGS, key=unknown_keys)
