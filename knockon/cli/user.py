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
def link(name: str, administrator: bool, state: Path | None) -> None:
    """Print a one-time link with which a user sets a new password."""
    from knockon.server.access.recovery import password_link

    path = password_link(state, name, administrator)
    click.echo("Within a day, open this path at the dashboard's address:", err=True)
    click.echo(path)
