"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from knockon.core.errors import InputError
from knockon.core.times import parse_duration

Command = Callable[..., None]


class _DurationType(click.ParamType[float]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_duration(value)
        except InputError as error:
            self.fail(str(error), param, ctx)


DURATION = _DurationType()
FILE = click.Path(dir_okay=False, path_type=Path)

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"], case_sensitive=False),
    default="table",
    help="How to print the result.",
)
cluster_option = click.option(
    "--cluster", metavar="ADDRESS", help="Run on this Dask scheduler; 'local' starts workers here."
)
config_option = click.option("--config", type=FILE, help="Settings in TOML; options win over it.")
topology_option = click.option(
    "--topology", "topology_file", metavar="FILE", help="Pairs of names, headed `name,depends_on`."
)


def state_option(role: str, purpose: str) -> Callable[[Command], Command]:
    return click.option("--state", metavar="DIR", help=purpose, show_default=f"~/.local/state/knockon/{role}")


def broker_options(command: Command) -> Command:
    """Of the daemons that embed a broker unless they are given one."""
    url = click.option(
        "--broker", metavar="URL", help="mqtt://HOST:PORT or mqtts://.", show_default="an embedded one"
    )
    port = click.option(
        "--mqtt-port", type=int, help="The embedded broker's port, on loopback.", show_default="1883"
    )
    return url(port(command))


def report_options(page: str) -> Callable[[Command], Command]:
    """Add `output_format` and `html`. `page` says what the HTML file holds."""
    formats = click.Choice(["table", "json"], case_sensitive=False)
    as_format = click.option(
        "--format", "output_format", type=formats, default="table", help="How to print it."
    )
    html = click.option("--html", type=FILE, help=f"Write {page} here.")
    return lambda command: as_format(html(command))
