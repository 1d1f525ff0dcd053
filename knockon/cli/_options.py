"""Options that several commands share."""

from typing import Any

import click

from knockon.core.errors import InputError
from knockon.core.times import parse_duration


class _DurationType(click.ParamType[float]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_duration(value)
        except InputError as error:
            self.fail(str(error), param, ctx)


DURATION = _DurationType()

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
