"""The options of every command that reads a SOURCE."""

import dataclasses
import functools
import sys
from typing import Any

import click

from knockon.cli._options import Command
from knockon.core.imports import RefuseModules
from knockon.sources.options import ReadOptions

_OPTIONS = (
    click.option(
        "--columns",
        metavar="ROLE=NAME,...",
        multiple=True,
        help="The columns for time, host, event, severity, end, onset and status. ROLE= means none.",
    ),
    click.option("--labels", metavar="NAME,...", help="More columns to keep as labels."),
    click.option(
        "--severity-map",
        metavar="WORD=SEVERITY,...",
        multiple=True,
        help="What a tool's words mean: critical, warning, info or change.",
    ),
    click.option("--pattern", metavar="REGEX", help="Read a log; named groups are its columns."),
    click.option("--encoding", metavar="NAME", help="Of a file that is not UTF-8, such as utf-16."),
    click.option("--timezone", metavar="ZONE", default="UTC", help="The zone of times that state none."),
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
        help="The order of day, month and year in a date such as 01/02/27.",
    ),
    click.option("--year", type=int, help="The year of the first row, where times have none."),
    click.option("--skip-bad-rows", is_flag=True, help="Count unreadable rows and leave them out."),
    click.option("--since", metavar="TIME", help="Read from this time on; 7d means seven days ago."),
    click.option("--until", metavar="TIME", help="Read up to this time."),
)


def source_options(command: Command) -> Command:
    """Add the options, and pass them to the command as one `read_options`."""

    @functools.wraps(command)
    def with_read_options(**arguments: Any) -> None:
        _keep_pyarrow_from_pandas()
        given = {field.name: arguments.pop(field.name) for field in dataclasses.fields(ReadOptions)}
        for name in ("columns", "severity_map"):
            given[name] = ",".join(given[name])
        command(read_options=ReadOptions.typed(**given), **arguments)

    decorated: Command = with_read_options
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def table_options(command: Command) -> Command:
    """Where the tables of a query come from: `store` or `files`, with `read_options`."""
    store = click.option("--store", metavar="PATH", help="The store that holds the tables.")
    files = click.option(
        "--file", "files", metavar="SOURCE", multiple=True, help="Read this as `events` or `samples` instead."
    )
    return store(files(source_options(command)))


def _keep_pyarrow_from_pandas() -> None:
    """pyarrow tries once to import pandas, which takes 0.2 s. A user's own code may still import it."""
    if "pyarrow" not in sys.modules:
        import pyarrow as pa

        sys.meta_path.insert(0, refusal := RefuseModules("pandas"))
        pa.array([])
        sys.meta_path.remove(refusal)
