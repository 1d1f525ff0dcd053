from contextlib import closing

import click

from knockon.cli._options import state_option


@click.group()
def command() -> None:
    """Let a locked-out user back in. Run it on the server's machine."""


@command.command()
@click.argument("name")
@click.option("--administrator", is_flag=True, help="First make the user an administrator, new if need be.")
@state_option("server", "The state folder of `knockon serve`.")
@click.option("--database", metavar="URL", envvar="KNOCKON_DATABASE", help="Its PostgreSQL, if it has one.")
def link(name: str, administrator: bool, state: str | None, database: str | None) -> None:
    """Print a one-time link with which a user sets a new password."""
    from knockon.core.folders import state_folder
    from knockon.server.access import ACCESS_SCHEMA, Access
    from knockon.server.databases import open_unfenced

    with closing(open_unfenced(state_folder("server", state), database, ACCESS_SCHEMA)) as tables:
        path = Access(tables).password_link(name, administrator)
    click.echo("Within a day, open this path at the dashboard's address:", err=True)
    click.echo(path)
