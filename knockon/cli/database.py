import click

from knockon.cli._options import state_option


@click.group()
def command() -> None:
    """Move a server's state to PostgreSQL."""


@command.command()
@state_option("server", "The state folder of a stopped `knockon serve`, or an unpacked backup.")
@click.option(
    "--database",
    metavar="URL",
    required=True,
    envvar="KNOCKON_DATABASE",
    help="An empty one: postgresql://USER@HOST/NAME.",
)
def copy(state: str | None, database: str) -> None:
    """Copy all of a server's state from SQLite to PostgreSQL. The folder keeps what it holds."""
    from knockon.core.folders import state_folder
    from knockon.server.databases import copy_to_postgres

    rows = copy_to_postgres(state_folder("server", state), database)
    click.echo(
        f"Copied {sum(rows.values()):,} rows. From now on, start `knockon serve` with this --database."
    )
