from contextlib import closing
from pathlib import Path

import click


@click.group()
def command() -> None:
    """Let a locked-out user back in. Run it on the server's machine."""


@command.command()
@click.argument("name")
@click.option("--administrator", is_flag=True, help="First make the user an administrator, new if need be.")
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The state folder of `knockon serve`.",
    show_default="~/.local/state/knockon/server",
)
@click.option("--database", metavar="URL", envvar="KNOCKON_DATABASE", help="Its PostgreSQL, if it has one.")
def link(name: str, administrator: bool, state: Path | None, database: str | None) -> None:
    """Print a one-time link with which a user sets a new password."""
    from knockon.core.folders import default_state
    from knockon.server.access import ACCESS_SCHEMA
    from knockon.server.access.recovery import password_link
    from knockon.server.databases import open_unfenced

    with closing(open_unfenced(state or default_state("server"), database, ACCESS_SCHEMA)) as tables:
        path = password_link(tables, name, administrator)
    click.echo("Within a day, open this path at the dashboard's address:", err=True)
    click.echo(path)
