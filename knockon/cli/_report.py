"""The options of a command whose result is a report."""

from collections.abc import Callable
from pathlib import Path

import click

Command = Callable[..., None]


def report_options(page: str) -> Callable[[Command], Command]:
    """Add `output_format` and `html`. `page` says what the HTML file holds."""
    formats = click.Choice(["table", "json"], case_sensitive=False)
    as_format = click.option(
        "--format", "output_format", type=formats, default="table", help="How to print it."
    )
    html = click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help=f"Write {page} here.")
    return lambda command: as_format(html(command))
