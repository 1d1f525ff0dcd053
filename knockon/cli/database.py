from pathlib import Path

import click


@click.group()
def command() -> None:
    """Move a server's state to PostgreSQL."""


@command.command()
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The state folder of a stopped `knockon serve`, or an unpacked backup.",
    show_default="~/.local/state/knockon/server",
)
@click.option(
    "--database",
    metavar="URL",
    required=True,
    envvar="KNOCKON_DATABASE",
    help="An empty one: postgresql://USER@HOST/NAME.",
)
def copy(state: Path | None, database: str) -> None:
    """Copy all of a server's state from SQLite to PostgreSQL. The folder keeps what it holds."""
    from knockon.core.folders import default_state
    from knockon.server.databases import copy_to_postgres

    rows = copy_to_postgres(state or default_state("server"), database)
    click.echo(
        f"Copied {sum(rows.values()):,} rows. From now on, start `knockon serve` with this --database."
    )
