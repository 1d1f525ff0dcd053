from pathlib import Path

import click


@click.command()
@click.argument("role", type=click.Choice(["agent", "admin", "serve"]), required=False)
@click.option("--config", type=click.Path(dir_okay=False, path_type=Path), help="The daemon's settings.")
@click.option("--broker", metavar="URL", help="As for the daemon.")
@click.option("--store", metavar="PATH", help="As for the daemon.")
@click.option("--state", metavar="DIR", help="As for the daemon.")
@click.option("--server", metavar="URL", help="A super node, to check this clock against its own.")
def command(role: str | None, config: Path | None, server: str | None, **options: str | None) -> None:
    """Check a daemon's configuration, broker, store and clock, and exit 1 if one fails.

    Without a role, it takes the one that the settings suit.
    """
    from knockon.cli._checks import check_all, role_and_settings
    from knockon.core.errors import KnockonError

    role, settings = role_and_settings(role, config, options)
    click.echo(f"ok       configuration: {config or 'the defaults'}, for `knockon {role}`")
    failures = 0
    for verdict, name, finding in check_all(settings, server):
        click.echo(f"{verdict:8} {name}: {finding}")
        failures += verdict == "FAILED"
    if failures:
        raise KnockonError(f"{failures} of the checks failed")
