"""The options of every command that reads a SOURCE."""

import functools
from collections.abc import Callable
from typing import Any

import click

from knockon.core.errors import InputError

_OPTIONS = (
    click.option(
        "--columns",
        metavar="ROLE=NAME,...",
        multiple=True,
        help="Columns without the usual names, for time, host, event, end, onset and severity.",
    ),
    click.option("--labels", metavar="NAME,...", help="More columns to keep as labels."),
    click.option("--timezone", metavar="ZONE", default="UTC", help="The zone of times that state none."),
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy"], case_sensitive=False),
        help="Whether 01/02/2027 has the day or the month first.",
    ),
    click.option("--skip-bad-rows", is_flag=True, help="Count unreadable rows and leave them out."),
    click.option("--since", metavar="TIME", help="Read from this time on; 7d means seven days ago."),
    click.option("--until", metavar="TIME", help="Read up to this time."),
)


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and pass them to the command as one `read_options`."""

    @functools.wraps(command)
    def with_read_options(columns: tuple[str, ...], labels: str | None, **arguments: Any) -> None:
        from knockon.sources.options import ReadOptions

        names = ("timezone", "date_order", "skip_bad_rows", "since", "until")
        chosen = None if labels is None else tuple(filter(None, map(str.strip, labels.split(","))))
        options = ReadOptions(_roles(columns), labels=chosen, **{name: arguments.pop(name) for name in names})
        command(read_options=options, **arguments)

    decorated: Callable[..., None] = with_read_options
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def _roles(columns: tuple[str, ...]) -> dict[str, str]:
    roles = {}
    for pair in filter(str.strip, ",".join(columns).split(",")):
        role, _, name = pair.partition("=")
        if not name.strip():
            raise InputError(f"--columns: write {pair!r} as ROLE=NAME, such as time=started")
        roles[role.strip().lower()] = name.strip()
    return roles


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Where the tables of a query come from: `store` or `files`, with `read_options`."""
    store = click.option("--store", metavar="PATH", help="The store that holds the tables.")
    files = click.option(
        "--file", "files", metavar="SOURCE", multiple=True, help="Read this as `events` or `samples` instead."
    )
    return store(files(source_options(command)))
